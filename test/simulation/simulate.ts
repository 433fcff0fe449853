import { apiFor } from "../../functions/api/api.ts";
import { QUEUES } from "../../shared/model/messages.ts";
import { CLOCK_SPREAD_MS, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { Agents } from "./agents/agents.ts";
import { scheduleAgents } from "./agents/faults.ts";
import type { FinalState, Violation } from "./checker/contract.ts";
import { releaseInjector } from "./faults/bad-releases.ts";
import { type Counts, HARMLESS } from "./faults/call-faults.ts";
import type { Home } from "./home.ts";
import { checkStatus, scheduleScenario } from "./scenario.ts";
import { withVirtualTime } from "./scheduler.ts";
import type { TraceLine } from "./trace.ts";
import { START, World } from "./world.ts";

/** Each worker's clock is at most this far from the true time. */
const CLOCK_SKEW_MS = CLOCK_SPREAD_MS / 2;
/** Longer than the longest wait between two looks at a blocked cluster, with a sweep on top. */
const SETTLING_MS = 7 * MINUTE;
const IDLE_MS = 5 * MINUTE;
const LONGEST_MS = 4 * HOUR;
const MAX_STEPS = 400_000;

export interface Options {
  trace?: boolean;
  /** Goes on past the violations of other promises, and leaves them out. */
  only?: Violation["promise"];
  clockSkewMs?: number;
  /** Most clusters are reached through agents. */
  agents?: boolean;
}

export interface Result {
  seed: number;
  violations: Violation[];
  /** Empty unless it was asked for. */
  trace: TraceLine[];
  faults: Counts;
  reasons: Counts;
  steps: number;
  /** The upgrade containers that ran to a good end. */
  upgrades: number;
}

function lastActivityAt({ clusters, lastEventAt, faultsStoppedAt, agents, flapping }: World): number {
  // A drain with no timeout asks again for as long as a budget refuses. The count of messages judges how often.
  const changes = (entry): boolean => entry.by !== "ttl" && entry.type !== "evictionRefused";
  const activity = clusters.map(({ name, history }) => {
    const flaps = ({ type, node }): boolean => type.startsWith("node") && flapping.has(`${name}/${node}`);
    return history.findLast((entry) => changes(entry) && !flaps(entry))?.at ?? START;
  });
  return Math.max(lastEventAt, faultsStoppedAt, agents?.disruptedUntil ?? START, ...activity);
}

async function finalStateOf(home: Home, messages: number): Promise<FinalState> {
  const dead = (await Promise.all(QUEUES.map((queue) => home.queue.deadLetters(queue, 1000)))).flat();
  return {
    pipeline: home.name,
    api: apiFor(home.faultFreeContext(), "checker"),
    // Five faults in a row make a dead letter of a sound message, which the sweep makes up for.
    deadLetters: dead.filter(({ sentAt }) => sentAt > home.world.faultsStoppedAt).length,
    faultless: !home.world.agents && Object.keys(home.world.faults.injected).every((name) => HARMLESS.includes(name)),
    idlePeriod: { ms: IDLE_MS, messages },
  };
}

async function play(world: World, only: Options["only"]): Promise<Violation[]> {
  const { scheduler, timeline, checker, random } = world;
  const found = (): Violation[] => world.violations.filter(({ promise }) => promise === (only ?? promise));
  // A call through an agent takes many steps.
  const maxSteps = (world.agents ? 5 : 1) * MAX_STEPS;
  const harm = world.profile.badRelease && releaseInjector(world, world.profile.badRelease);
  const goOn = (): boolean => {
    harm?.();
    world.violations.push(...checker.afterStep());
    return scheduler.steps < maxSteps && (world.violations.length === 0 || found().length === 0);
  };
  const faultsMs = random.pick(world.profile.canaryDies ? [240] : [30, 60, 60, 120, 240]) * SECOND;
  const { users, inputs } = scheduleScenario(world, faultsMs);
  if (world.agents) scheduleAgents(world.agents, users, faultsMs);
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

/** Runs one seed to its end, or to its first violation. One process runs one at a time. */
export async function simulate(seed: number, options: Options = {}): Promise<Result> {
  const world = new World(seed, options.clockSkewMs ?? CLOCK_SKEW_MS, options.trace ?? false);
  if (options.agents) world.agents = new Agents(world, seed);
  const violations = await withVirtualTime(world.timeline, () => play(world, options.only));
  const ends = world.clusters.flatMap(({ history }) => history.filter(({ type }) => type === "podEnded"));
  return {
    seed,
    violations,
    trace: world.trace?.lines() ?? [],
    faults: world.faults.injected,
    reasons: world.reasons,
    steps: world.scheduler.steps,
    upgrades: ends.filter(({ step, exitCode }) => step === "upgrade" && exitCode === 0).length,
  };
}
