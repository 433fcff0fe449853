import { apiFor } from "../../functions/api/api.ts";
import { EXIT } from "../../shared/engine/jobs/node-scripts.ts";
import { QUEUES } from "../../shared/model/messages.ts";
import { CLOCK_SPREAD_MS, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { Agents } from "./agents/agents.ts";
import { scheduleAgents } from "./agents/faults.ts";
import type { FinalState, Violation } from "./checker/contract.ts";
import { releaseInjector } from "./faults/bad-releases.ts";
import { type Counts, HARMLESS } from "./faults/call-faults.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import type { Theme } from "./generate-fleet.ts";
import type { Home } from "./home.ts";
import { checkStatus, scheduleScenario } from "./scenario.ts";
import { withVirtualTime } from "./scheduler.ts";
import type { TraceLine } from "./trace.ts";
import type { User } from "./user.ts";
import { START, World } from "./world.ts";

/** Each worker's clock is at most this far from the true time. */
const CLOCK_SKEW_MS = CLOCK_SPREAD_MS / 2;
/** Longer than the longest wait between two checks of a blocked cluster, plus a sweep. */
const SETTLING_MS = 7 * MINUTE;
/** How long nothing must happen before the final state is checked. */
export const IDLE_MS = 5 * MINUTE;
const LONGEST_MS = 4 * HOUR;
const MAX_STEPS = 400_000;

export interface Options {
  trace?: boolean;
  /** Ignores all other violations, and runs on past them. */
  only?: (violation: Violation) => boolean;
  sabotage?: Sabotage;
  /** Adds to the generated scenario before it starts. `upgrade` is the name of its first Upgrade. */
  given?: (world: World, users: User[], upgrade: string) => void;
  maxSteps?: number;
  clockSkewMs?: number;
  /** Most clusters are reached through agents. */
  agents?: boolean;
  theme?: Theme;
}

export interface Result {
  seed: number;
  violations: Violation[];
  /** Empty unless requested. */
  trace: TraceLine[];
  faults: Counts;
  reasons: Counts;
  steps: number;
  /** How many upgrade containers succeeded. */
  upgrades: number;
  /** How many nodes went back by themselves, and how many containers of a rollback succeeded. */
  reverts: number;
  rollbacks: number;
  /** How often the updates of an `os` were installed, and how often it asked for a reboot. */
  patches: number;
  reboots: number;
}

function lastActivityAt({ clusters, lastEventAt, faultsStoppedAt, agents, flapping }: World): number {
  // A drain with no timeout retries for as long as a budget refuses. The message count checks how often.
  const changes = (entry): boolean => entry.by !== "ttl" && entry.type !== "evictionRefused";
  const activity = clusters.map(({ name, history }) => {
    const flaps = ({ type, node }): boolean => type.startsWith("node") && flapping.has(`${name}/${node}`);
    return history.findLast((entry) => changes(entry) && !flaps(entry))?.at ?? START;
  });
  return Math.max(lastEventAt, faultsStoppedAt, agents?.disruptedUntil ?? START, ...activity);
}

export async function finalStateOf(home: Home, messages: number): Promise<FinalState> {
  const dead = (await Promise.all(QUEUES.map((queue) => home.queue.deadLetters(queue, 1000)))).flat();
  return {
    pipeline: home.name,
    api: apiFor(home.faultFreeContext(), "checker"),
    // Five faults in a row turn a good message into a dead letter. The sweep makes up for that one.
    deadLetters: dead.filter(({ sentAt }) => sentAt > (home.world.faultsStoppedAt ?? 0)).length,
    silences: home.hookServers.silences(),
    alerts: [...home.alerts.values()],
    faultless: !home.world.agents && Object.keys(home.world.faults.injected).every((name) => HARMLESS.includes(name)),
    idlePeriod: { ms: IDLE_MS, messages },
  };
}

async function play(world: World, options: Options): Promise<Violation[]> {
  const { scheduler, timeline, checker, random } = world;
  const found = (): Violation[] => (options.only ? world.violations.filter(options.only) : world.violations);
  // A call through an agent takes many steps.
  const maxSteps = (world.agents ? 5 : 1) * (options.maxSteps ?? MAX_STEPS);
  let injectRelease: (() => void) | undefined;
  const goOn = (): boolean => {
    injectRelease?.();
    world.violations.push(...checker.afterStep());
    return scheduler.steps < maxSteps && (world.violations.length === 0 || found().length === 0);
  };
  const lengths = world.profile.theme ? [120, 240, 360] : [30, 60, 60, 120, 240];
  const faultsMs = random.pick(world.profile.canaryDies ? [240] : lengths) * SECOND;
  const { users, inputs } = scheduleScenario(world, faultsMs);
  if (world.agents) scheduleAgents(world.agents, users, faultsMs);
  options.given?.(world, users, inputs.documents.find(({ kind }) => kind === "Upgrade").metadata.name);
  if (world.profile.badRelease) injectRelease = releaseInjector(world, world.profile.badRelease);
  await scheduler.runUntil(START + faultsMs, goOn);
  if (goOn()) world.stopFaults();

  while (goOn() && timeline.now() < START + LONGEST_MS) {
    const activeAt = lastActivityAt(world);
    await scheduler.runUntil(activeAt + SETTLING_MS, goOn);
    if (lastActivityAt(world) > activeAt) continue;
    const before = users.map(({ home }) => home.handled);
    await scheduler.runUntil(timeline.now() + IDLE_MS, goOn);
    if (lastActivityAt(world) > activeAt || !goOn()) continue;
    for (const user of users) await checkStatus(user, inputs);
    const finalStates = users.map(({ home }, index) => finalStateOf(home, home.handled - before[index]));
    world.violations.push(...(await checker.atEnd(await Promise.all(finalStates))));
    return found();
  }
  if (found().length > 0) return found();
  const message = `It had not come to rest after ${scheduler.steps} steps and ${Math.round((timeline.now() - START) / MINUTE)} minutes.`;
  world.violations.push({ promise: "Quiet", message });
  return found();
}

/** Runs one seed to its end, or to its first violation. A process can run only one at a time. */
export async function simulate(seed: number, options: Options = {}): Promise<Result> {
  const { clockSkewMs = CLOCK_SKEW_MS, trace, sabotage, theme } = options;
  const world = new World(seed, { clockSkewMs, trace, sabotage, theme });
  if (options.agents) world.agents = new Agents(world, seed);
  const violations = await withVirtualTime(world.timeline, () => play(world, options));
  const history = world.clusters.flatMap((cluster) => cluster.history);
  const ends = history.filter(({ type }) => type === "podEnded");
  const succeeded = ends.filter(({ step, exitCode }) => step === "upgrade" && exitCode === 0);
  const isOs = ({ plan }): boolean => plan.startsWith("os-updates-");
  return {
    seed,
    violations,
    trace: world.trace?.lines() ?? [],
    faults: world.faults.injected,
    reasons: world.reasons,
    steps: world.scheduler.steps,
    upgrades: succeeded.length,
    reverts: history.filter(({ type }) => type === "reverted").length,
    rollbacks: succeeded.filter(({ plan }) => plan.includes("-rollback-")).length,
    patches: ends
      .filter(isOs)
      .filter(({ step, exitCode }) => step === "prepare" && [0, EXIT.rebootDue].includes(exitCode)).length,
    reboots: succeeded.filter(isOs).length,
  };
}
