import { agentFunction } from "../../runtime/lambda/agent-function.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { stateOn } from "../../runtime/lambda/state.ts";
import type { UrlFunction } from "../../runtime/lambda/url-function.ts";
import { kmsClient } from "../../shared/adapters/aws/clients.ts";
import { kmsVault } from "../../shared/adapters/aws/vault.ts";
import { systemClock } from "../../shared/time/clock.ts";

const home = lambdaHome("agent");
const vault = kmsVault(kmsClient(), home.settings.FLEETROLL_KEY, systemClock);

export const handler: UrlFunction = agentFunction(home.telemetry, { ...stateOn(home), vault });
