import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { notResting } from "../../runtime/lambda/runaways.ts";
import { stateOn } from "../../runtime/lambda/state.ts";
import type { State } from "../../shared/state/transaction.ts";
import { DAY } from "../../shared/time/clock.ts";
import { sweep } from "./handler.ts";

const home = lambdaHome("sweep");
const base = stateOn(home);
const days = home.settings.FLEETROLL_RETENTION_DAYS;

async function sweepAndCount(state: State, { after }: { after?: string }): Promise<void> {
  await sweep(state, await notResting(state), { after, retentionMs: days && days * DAY });
  home.telemetry.count("sweeps");
}

export const handler: QueueFunction = queueFunction(home, "sweep", () => base, sweepAndCount);
