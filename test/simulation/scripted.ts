import { apiFor } from "../../functions/api/api.ts";
import type { ClusterSetup } from "../../sandbox/cluster.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { confined } from "../support/confined.ts";
import { Agents } from "./agents/agents.ts";
import type { Violation } from "./checker/contract.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import { applyCommand, importCommand } from "./faults/user-faults.ts";
import { Home } from "./home.ts";
import { type LambdaOptions, runEmbedded, runOnLambda } from "./runtimes.ts";
import { withVirtualTime } from "./scheduler.ts";
import { finalStateOf, IDLE_MS } from "./simulate.ts";
import { User } from "./user.ts";
import { World } from "./world.ts";

// The simulation with a test's own clusters and script instead of generated ones. The faults and the checker are the same.

interface ScriptSetup {
  runtime: "on Lambda" | "embedded";
  clusters: Omit<ClusterSetup, "timeline">[];
  /** Decides the order of calls, and where faults occur. Default: 1. */
  seed?: number;
  /** Every cluster is reached through an agent. */
  agents?: boolean;
  sabotage?: Sabotage;
  /** Fills `world.trace`, to debug a script. */
  trace?: boolean;
  lambda?: LambdaOptions;
}

/** One pipeline, with every cluster imported. */
function addPipeline(world: World, { runtime, lambda }: ScriptSetup, name: string) {
  const home = new Home(world, name);
  const user = new User(home);
  // On Lambda each handler may do only what its IAM policy would allow.
  const restrict = (context, type) => confined(context, type, (denial) => world.sawError(name, denial));
  const process = runtime === "embedded" ? runEmbedded(home) : runOnLambda(home, { restrict, ...lambda });
  const deployments = world.agents ? world.clusters.map((cluster) => world.agents.addDeployment(home, cluster)) : [];
  for (const deployment of deployments) deployment.addReplica();
  for (const cluster of world.fleetClusters) void user.runUntilAnswered(importCommand(cluster));
  const api: Api = apiFor(home.faultFreeContext(), "user");
  return {
    ...{ home, user, api, process, deployments },
    /** Commands return at once, and run in order as the simulation goes on. */
    apply: (...documents): void => void user.runUntilAnswered(applyCommand(...documents)),
    command: (kind: "pause" | "resume" | "retry", upgrade: string): void =>
      void user.runUntilAnswered({ kind, upgrade }),
    status: (upgrade: string) => api.status({ upgrade }),
  };
}

type Pipeline = ReturnType<typeof addPipeline>;

function controlsOf(world: World, setup: ScriptSetup, pipelines: Pipeline[]) {
  const { scheduler, timeline, checker, violations } = world;
  const run = (ms: number, done = (): boolean => false): Promise<void> =>
    scheduler.runUntil(timeline.now() + ms, () => {
      violations.push(...checker.afterStep());
      return !done();
    });
  return {
    ...pipelines[0],
    world,
    clusters: world.clusters,
    addPipeline(name: string): Pipeline {
      pipelines.push(addPipeline(world, setup, name));
      return pipelines.at(-1);
    },
    runFor: (ms: number) => run(ms),
    async runUntil(done: () => boolean): Promise<void> {
      await run(HOUR, done);
      if (!done()) throw new Error(`This had not come true after an hour: ${done}`);
    },
    async runUntilEnded(upgrade: string, { status } = pipelines[0]) {
      for (let minutes = 0; minutes < 120; minutes++) {
        await run(MINUTE);
        if ((await status(upgrade)).ended) return status(upgrade);
      }
      throw new Error(`It never ended: ${(await status(upgrade)).message}`);
    },
  };
}

export type Controls = ReturnType<typeof controlsOf>;

/** Runs the script, then five idle minutes. Returns what the checker found, during the script and at the end. */
export async function runScripted(
  setup: ScriptSetup,
  script: (controls: Controls) => Promise<void>,
): Promise<Violation[]> {
  const { seed = 1, sabotage, trace } = setup;
  const world = new World(seed, {
    clockSkewMs: 0,
    trace,
    sabotage,
    generate: (_random, fleet) => setup.clusters.map((each) => ({ cluster: fleet.add(each), labels: {} })),
  });
  if (setup.agents) world.agents = new Agents(world, seed);
  await withVirtualTime(world.timeline, async () => {
    const pipelines = [addPipeline(world, setup, "a")];
    const controls = controlsOf(world, setup, pipelines);
    await controls.runFor(5 * SECOND);
    await script(controls);
    const before = pipelines.map(({ home }) => home.handled);
    await controls.runFor(IDLE_MS);
    const states = pipelines.map(({ home }, index) => finalStateOf(home, home.handled - before[index]));
    // A script may break things without recording a fault.
    const finalStates = (await Promise.all(states)).map((state) => ({ ...state, faultless: false }));
    world.violations.push(...(await world.checker.atEnd(finalStates)));
  });
  return world.violations;
}
