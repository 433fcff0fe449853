import { apiFor } from "../../functions/api/api.ts";
import { memoryHome } from "../../runtime/embedded/home/home.ts";
import { createHandlerContext, startRunner } from "../../runtime/embedded/pipeline.ts";
import { untilSignal } from "../../runtime/process.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { Showcase } from "../../sandbox/showcase.ts";
import { realTimeline } from "../../sandbox/timeline.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { withParsedInput } from "../../shared/model/api/operations.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { EXIT } from "../exit.ts";
import { loopbackEndpoint, startLocalDashboard } from "../local-dashboard.ts";
import { say } from "../output/messages.ts";
import { outsideOf } from "./demo.ts";

const TURN_MS = 5 * SECOND;
/** How long the visitor has, before the simulated colleague steps in. */
const PATIENCE_MS = 1.5 * MINUTE;

function report(error: unknown): void {
  say(`error: ${messageOf(error)}`);
}

/** Keeps the fleet rolling when nobody else does: approves what waits, and after the end publishes the next release. */
function colleagueOf(api: Api, showcase: Showcase): () => Promise<void> {
  let waiting: { for: string | undefined; since: number } = { for: undefined, since: 0 };
  return async () => {
    const { upgrade, rollout, stages, ended } = await api.status({ upgrade: "kubernetes", summary: true });
    const stage = stages.find(({ reason }) => reason === "ApprovalNeeded")?.name;
    const cause = ended ? `the end of ${rollout}` : stage;
    if (cause !== waiting.for) waiting = { for: cause, since: Date.now() };
    if (cause === undefined || Date.now() - waiting.since < PATIENCE_MS) return;
    waiting.for = undefined;
    if (ended) await api.apply({ resources: showcase.release() });
    else if (stage) await api.approve({ upgrade, rollout, stage });
  };
}

export async function demoUi({ listen = "0" }: { listen?: string }): Promise<number> {
  const endpoint = loopbackEndpoint(listen);
  const stopping = untilSignal();
  const fleet = new SandboxFleet(realTimeline());
  const showcase = new Showcase(fleet);
  say(
    `This fleet of ${showcase.clusters.length} clusters is simulated. The pipeline that upgrades it is the real one.`,
    "No cluster of yours is contacted, and nothing is written to disk.",
    "",
  );
  const outside = outsideOf(fleet);
  const home = memoryHome(outside.clock);
  const context = createHandlerContext(home, outside);
  const own = apiFor(context, "simulation");
  for (const cluster of showcase.clusters) await own.importCluster(cluster);
  await own.apply({ resources: showcase.release() });
  const front = await startLocalDashboard({ api: withParsedInput(apiFor(context, "visitor")) }, endpoint);
  const runner = startRunner(home, outside, { onError: report });
  const colleague = colleagueOf(own, showcase);
  const turns = setInterval(() => colleague().catch(report), TURN_MS);
  await stopping;
  clearInterval(turns);
  front.close();
  await runner.stop(0);
  await home.close();
  return EXIT.done;
}
