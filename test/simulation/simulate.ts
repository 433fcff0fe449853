import { apiFor } from "../../functions/api/api.ts";
import { QUEUES } from "../../shared/model/messages.ts";
import { CLOCK_SPREAD_MS, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { Agents } from "./agents/agents.ts";
import { stageAgents } from "./agents/story.ts";
import { spoil } from "./bad-release.ts";
import type { Ending, Violation } from "./checker/contract.ts";
import { type Counts, HARMLESS } from "./faults.ts";
import type { Home } from "./home.ts";
import { sealedOff } from "./sealed-off.ts";
import { lookIn, stageStory } from "./story.ts";
import type { TraceLine } from "./trace.ts";
import { START, World } from "./world.ts";

/** Each worker's clock is at most this far from the true time. */
const CLOCK_SKEW_MS = CLOCK_SPREAD_MS / 2;
/** Longer than the longest wait between two looks at a blocked cluster, with a sweep on top. */
const SETTLING_MS = 7 * MINUTE;
const LULL_MS = 5 * MINUTE;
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

function lastStirAt({ clusters, lastEventAt, healedAt, agents, flapping }: World): number {
  // A drain with no timeout asks again for as long as a budget refuses. The count of messages judges how often.
  const changes = (entry): boolean => entry.by !== "ttl" && entry.type !== "evictionRefused";
  const stirs = clusters.map(({ name, history }) => {
    const flaps = ({ type, node }): boolean => type.startsWith("node") && flapping.has(`${name}/${node}`);
    return history.findLast((entry) => changes(entry) && !flaps(entry))?.at ?? START;
  });
  return Math.max(lastEventAt, healedAt, agents?.troubledUntil ?? START, ...stirs);
}

async function endingOf(home: Home, messages: number): Promise<Ending> {
  const dead = (await Promise.all(QUEUES.map((queue) => home.queue.deadLetters(queue, 1000)))).flat();
  return {
    pipeline: home.name,
    api: apiFor(home.calmContext(), "checker"),
    // Five faults in a row make a dead letter of a sound message, which the sweep makes up for.
    deadLetters: dead.filter(({ sentAt }) => sentAt > home.world.healedAt).length,
    blameless: !home.world.agents && Object.keys(home.world.faults.struck).every((name) => HARMLESS.includes(name)),
    lull: { ms: LULL_MS, messages },
  };
}

async function play(world: World, only: Options["only"]): Promise<Violation[]> {
  const { scheduler, timeline, checker, dice } = world;
  const found = (): Violation[] => world.violations.filter(({ promise }) => promise === (only ?? promise));
  // A call through an agent takes many steps.
  const mostSteps = (world.agents ? 5 : 1) * MAX_STEPS;
  const harm = world.plot.badRelease && spoil(world, world.plot.badRelease);
  const goOn = (): boolean => {
    harm?.();
    world.violations.push(...checker.afterStep());
    return scheduler.steps < mostSteps && (world.violations.length === 0 || found().length === 0);
  };
  const stormMs = dice.pick(world.plot.canaryDies ? [240] : [30, 60, 60, 120, 240]) * SECOND;
  const { users, wishes } = stageStory(world, stormMs);
  if (world.agents) stageAgents(world.agents, users, stormMs);
  await scheduler.runUntil(START + stormMs, goOn);
  if (goOn()) world.heal();

  while (goOn() && timeline.now() < START + LONGEST_MS) {
    const stirredAt = lastStirAt(world);
    await scheduler.runUntil(stirredAt + SETTLING_MS, goOn);
    if (lastStirAt(world) > stirredAt) continue;
    const before = users.map(({ home }) => home.handled);
    await scheduler.runUntil(timeline.now() + LULL_MS, goOn);
    if (lastStirAt(world) > stirredAt || !goOn()) continue;
    for (const user of users) await lookIn(user, wishes);
    const endings = users.map(({ home }, index) => endingOf(home, home.handled - before[index]));
    world.violations.push(...(await checker.atEnd(await Promise.all(endings))));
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
  const violations = await sealedOff(world.timeline, () => play(world, options.only));
  const ends = world.clusters.flatMap(({ history }) => history.filter(({ type }) => type === "podEnded"));
  return {
    seed,
    violations,
    trace: world.trace?.lines() ?? [],
    faults: world.faults.struck,
    reasons: world.reasons,
    steps: world.scheduler.steps,
    upgrades: ends.filter(({ step, exitCode }) => step === "upgrade" && exitCode === 0).length,
  };
}
