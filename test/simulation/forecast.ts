import { apiFor } from "../../functions/api/api.ts";
import type { SandboxFleet } from "../../sandbox/fleet.ts";
import type { Forecast } from "../../shared/model/api/forecast.ts";
import { isKubeletPart } from "../../shared/model/recipe.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { ROLLOUT, TASK } from "../../shared/state/record-types.ts";
import { DAY, HOUR, isoTime, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { calendar, cluster, plan, recipeUpgrade, SERVERS, upgrade, WORKERS } from "../support/documents.ts";
import { applyCommand, importCommand } from "./faults/user-faults.ts";
import { BUILDS, type Distribution, type FleetCluster, nodeOf } from "./generate-fleet.ts";
import { Home } from "./home.ts";
import type { Random } from "./random.ts";
import { runEmbedded, runOnLambda } from "./runtimes.ts";
import { withVirtualTime } from "./scheduler.ts";
import { User } from "./user.ts";
import { START, World } from "./world.ts";

// Compares a forecast with the rollout that the real handlers then carry out, with no faults. The fleets are larger and
// their nodes slower than in the other seeds, so that a rollout meets several windows.

const ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Sydney"];
const KINDS = ["recipe", "recipe", "plans", "patch", "os"] as const;
const LONGEST_MS = 30 * DAY;
const TOLERANCE = 0.05;

function generateFleet(random: Random, fleet: SandboxFleet, kind: (typeof KINDS)[number]): FleetCluster[] {
  const jobMs = random.between(3 * 60, 12 * 60) * SECOND;
  const distributions: Distribution[] = kind === "plans" ? ["k3s"] : ["k3s", "k3s", "rke2", "kubeadm"];
  const usual = random.pick(distributions);
  const others = { pull: random.between(5, 40), snapshot: random.between(5, 20), prepare: random.between(2, 10) };
  return Array.from({ length: random.between(3, 14) }, (_, index) => {
    const distribution = random.chance(0.15) ? random.pick(distributions) : usual;
    const behind = random.pick(kind === "recipe" ? [0, 1, 1, 1, 2] : [0, 1]);
    const patch = index > 0 && behind === 0 && random.chance(0.2) ? 3 : 1;
    const ring = index === 0 ? "canary" : random.pick(["canary", "early", "early", "late", "late", "late"]);
    const version = `v1.${33 - behind}.${patch}${BUILDS[distribution]}`;
    const own = { distribution, version, lease: true, labels: { ring }, applications: [] };
    const servers = ["s1", "s2", "s3"].slice(0, random.pick([1, 1, 1, 3]));
    const nodes = [...servers, ...["w1", "w2", "w3", "w4"].slice(0, random.pick([0, 0, 1, 2, 4]))];
    const made = fleet.add({
      ...{ name: `c${String(index + 1).padStart(2, "0")}`, jobMs },
      nodes: nodes.map((name) => nodeOf(own, name)),
      kubeadm: distribution === "kubeadm" ? { version } : undefined,
    });
    for (const [step, seconds] of Object.entries(others)) made.script({ step, runMs: seconds * SECOND });
    if (kind === "os") made.script({ reboot: { forMs: MINUTE, from: "end" } });
    // A kubeadm server's upgrade is two Jobs.
    for (const minor of kind === "recipe" && distribution === "kubeadm" ? [32, 33] : [])
      for (const role of ["apply", "control-plane", "servers"])
        made.script({ plan: `kubeadm-1-${minor}-${role}`, runMs: jobMs / 2 });
    if (nodes.length > 2 && random.chance(0.5))
      made.addWorkload({ name: "shop", nodes: nodes.slice(-2), startMs: 2 * SECOND });
    return { ...own, cluster: made };
  });
}

function randomWindows(random: Random): object[] {
  const days = random.maybe(0.15, ["mon", "wed", "thu"]);
  const start = `${random.pick(["01", "02", "22", "23"])}:${random.pick(["00", "30"])}`;
  return [{ days, start, duration: `${random.between(2, 6)}h` }];
}

function generateDocuments({ random, fleetClusters }: World, kind: (typeof KINDS)[number]): object[] {
  const stage = (name: string, first = false): object => ({
    name,
    clusters: name === "late" ? undefined : { matchLabels: { ring: name } },
    optional: !first,
    concurrency: random.pick([1, 1, 2, 3, "50%"]),
    soak: random.maybe(0.4, random.pick(["20m", "1h", "4h"])),
    approval: random.maybe(first ? 0.05 : 0.3, true),
  });
  const stages = random.pick([
    [stage("late", true)],
    [stage("canary", true), stage("late")],
    [stage("canary", true), stage("early"), stage("late")],
  ]);
  const from = START + random.between(0, 6 * 60) * MINUTE;
  const freezes = random.maybe(0.25, [
    { from: isoTime(from), to: isoTime(from + random.between(1, 30) * HOUR), scope: random.maybe(0.3, "minor") },
  ]);
  const windowsOf = random.pick(["none", "none", "upgrade", "calendar", "clusters"]);
  const workers = random.pick([1, 1, 2, 4]);
  const spec = { stages, freezes, windows: windowsOf === "upgrade" ? randomWindows(random) : undefined };
  const built = { ...spec, strategy: { workers: { concurrency: workers } } };
  const k3s = { version: "v1.33.3+k3s1", jobActiveDeadlineSecs: 1800 };
  const patch = { version: "build-1", upgrade: { image: "example.com/patch" }, jobActiveDeadlineSecs: 1800, drain: {} };
  const ofKind = {
    recipe: [recipeUpgrade({ version: "v1.33.3", via: ["v1.32.5"] }, built)],
    plans: [
      plan("servers", { ...k3s, nodeSelector: SERVERS }),
      plan("workers", { ...k3s, nodeSelector: WORKERS, concurrency: workers, drain: {} }),
      upgrade("up", ["servers", "workers"], spec),
    ],
    patch: [plan("patch", { ...patch, concurrency: workers }), upgrade("up", ["patch"], spec)],
    os: [upgrade("up", undefined, { ...built, os: { reboot: "always" } })],
  };
  const clusters = fleetClusters.map(({ cluster: { name }, labels }) => {
    const windows = windowsOf === "clusters" && random.chance(0.8) ? randomWindows(random) : undefined;
    return cluster(name, { timeZone: random.pick(ZONES), windows }, labels);
  });
  const selector = random.pick([{}, { matchLabels: { ring: "late" } }]);
  const calendars =
    windowsOf === "calendar" ? [calendar("nights", { clusters: selector, windows: randomWindows(random) })] : [];
  return [...ofKind[kind], ...clusters, ...calendars];
}

/** The same seed always sets up the same fleet, with its Upgrade applied. */
async function withRollout<T>(
  seed: number,
  use: (rollout: Awaited<ReturnType<typeof begin>>) => Promise<T>,
): Promise<T> {
  const kind = KINDS[seed % KINDS.length];
  const world = new World(seed, { clockSkewMs: 0, generate: (random, fleet) => generateFleet(random, fleet, kind) });
  // Nothing here is about the promises, and their checker is most of the cost.
  world.checker = new Proxy({}, { get: () => () => () => {} });
  return withVirtualTime(world.timeline, async () => use(await begin(world, kind)));
}

async function begin(world: World, kind: (typeof KINDS)[number]) {
  const { random, scheduler, timeline, fleetClusters } = world;
  const documents = generateDocuments(world, kind);
  const approvalMs = random.pick([0, 0, 30 * MINUTE, 3 * HOUR]);
  const holds = fleetClusters.flatMap(({ cluster }) =>
    random.chance(0.05) ? { cluster: cluster.name, until: isoTime(START + random.between(1, 20) * HOUR) } : [],
  );
  const home = new Home(world, "a");
  const user = new User(home);
  (random.chance(0.5) ? runEmbedded : runOnLambda)(home);
  const commands = [
    ...fleetClusters.map(importCommand),
    ...holds.map((hold) => ({ kind: "hold", ...hold })),
    applyCommand(...documents),
  ];
  let applied = false;
  void Promise.all(commands.map((command) => user.run(command))).then((replies) => {
    if (replies.some((reply) => reply !== "acknowledged")) world.sawError("The set-up", replies.join());
    applied = true;
  });
  await scheduler.runUntil(START + MINUTE, () => !applied);
  const context = home.faultFreeContext();
  const api = apiFor(context, "user");
  const stored = () => context.table.get(ROLLOUT, keys.rollout("up", 1));
  const asked = new Set<string>();

  /** Approves each stage `approvalMs` after it has asked. Forecasts a little after each event, with nothing given. */
  async function runToEnd() {
    const forecasts: { nodesDone: number; forecast: Forecast }[] = [];
    let [rollout, forecastAt] = [await stored(), Infinity];
    while (timeline.now() < START + LONGEST_MS && rollout?.phase !== "Succeeded" && rollout?.phase !== "Failed") {
      for (const { name } of rollout?.stages.filter((stage) => stage.asked && !asked.has(stage.name)) ?? []) {
        asked.add(name);
        scheduler.after(approvalMs, () => void user.run({ kind: "approve", upgrade: "up", stage: name }));
      }
      world.lastEventAt = 0;
      await scheduler.runUntil(Math.min(forecastAt, timeline.now() + HOUR), () => world.lastEventAt === 0);
      await scheduler.runUntil(timeline.now(), () => true);
      if (timeline.now() >= forecastAt) {
        forecasts.push({ nodesDone: nodesDone(), forecast: await forecast() });
        forecastAt = Infinity;
      } else if (nodesDone() > (forecasts.at(-1)?.nodesDone ?? 0))
        forecastAt = Math.min(forecastAt, timeline.now() + MINUTE);
      rollout = await stored();
    }
    return { rollout, halfWay: forecasts.find((each) => each.nodesDone >= nodesDone() / 2)?.forecast };
  }

  function nodesDone(): number {
    const history = world.clusters.flatMap((each) => each.history);
    return history.filter(({ type, by }) => type === "uncordon" && by === "fleetroll").length;
  }

  /** The time that all tasks took, for each time that a node was upgraded. */
  async function trueNodeMs(): Promise<number | undefined> {
    const all = await Promise.all(world.clusters.map(({ name }) => context.table.all(TASK, ranges.allTasks(name))));
    const ran = all.flat().filter(({ timeline }) => timeline);
    const totalMs = ran.reduce((sum, { timeline }) => {
      const run = timeline.slice(timeline.findLastIndex(([phase]) => phase === "Pending") + 1);
      return sum + run.at(-1)[1] - run[0][1];
    }, 0);
    return Math.round(totalMs / ran.filter(({ part }) => !part || isKubeletPart(part)).length) || undefined;
  }

  function forecast(nodeMs?: number) {
    return api.forecast({ upgrade: "up", nodeTime: nodeMs && `${nodeMs}ms`, approvalTime: `${approvalMs}ms` });
  }
  return { world, kind, runToEnd, trueNodeMs, forecast };
}

interface Comparison {
  seed: number;
  kind: string;
  /** How long the rollout took. */
  ms: number;
  /** Each forecast's error, as a share of that. */
  atStart: number;
  /** Absent if the rollout had ended by then. */
  halfWay?: number;
  forecasts: { atStart: Forecast; halfWay?: Forecast };
  problem?: string;
}

/**
 * Runs the seed, and forecasts it once half of its nodes are done. That gives the rollout's end and the true node time,
 * with which the same seed is then forecast at its start.
 */
export async function compareForecast(seed: number): Promise<Comparison> {
  const { kind, rollout, halfWay, nodeMs, violations } = await withRollout(seed, async (run) => ({
    ...(await run.runToEnd()),
    ...{ kind: run.kind, nodeMs: await run.trueNodeMs(), violations: run.world.violations },
  }));
  const atStart = await withRollout(seed, (run) => run.forecast(nodeMs));
  const ms = rollout.since - START;
  const unfinished = rollout.phase === "Succeeded" ? undefined : `It is ${rollout.phase}: ${rollout.why?.message}`;
  const problem = violations[0]?.message ?? unfinished;
  const errorOf = ({ end }: Forecast): number => (Date.parse(end ?? "") - rollout.since) / ms;
  const forecasts = { atStart, halfWay };
  return { seed, kind, ms, atStart: errorOf(atStart), halfWay: halfWay && errorOf(halfWay), problem, forecasts };
}

export function isWithinTolerance({ atStart, halfWay = 0, problem }: Comparison): boolean {
  return !problem && Math.abs(atStart) <= TOLERANCE && Math.abs(halfWay) <= TOLERANCE;
}

/** For `npm run simulate -- --forecast`. Prints each miss, and returns how many there were. */
export async function reportForecasts(seeds: number[]): Promise<number> {
  const all: Comparison[] = [];
  const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;
  for (const seed of seeds) {
    const each = await compareForecast(seed);
    all.push({ ...each, forecasts: undefined });
    if (!isWithinTolerance(each) || seeds.length === 1) console.log(JSON.stringify(each, null, 2));
  }
  for (const when of ["atStart", "halfWay"] as const) {
    const errors = all
      .flatMap((each) => each[when] ?? [])
      .map((error) => (Number.isNaN(error) ? Infinity : Math.abs(error)));
    errors.sort((a, b) => a - b);
    const at = (share: number): string => percent(errors[Math.ceil(share * errors.length) - 1]);
    const within = errors.filter((error) => error <= TOLERANCE).length;
    console.log(
      `${when}: ${within} of ${errors.length} within 5%; median ${at(0.5)}, 99th percentile ${at(0.99)}, worst ${at(1)}.`,
    );
  }
  return all.filter((each) => !isWithinTolerance(each)).length;
}
