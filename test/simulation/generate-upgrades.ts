import { EXIT } from "../../shared/engine/jobs/node-scripts.ts";
import { minorOf } from "../../shared/model/release.ts";
import { isoTime, SECOND } from "../../shared/time/clock.ts";
import { SERVERS, WORKERS } from "../support/documents.ts";
import { BUILDS, type Distribution, TARGET_MINOR } from "./generate-fleet.ts";
import { randomHooks } from "./hooks.ts";
import type { Random } from "./random.ts";
import { START, type World } from "./world.ts";

// Every run starts on Monday 4 January 2027, at noon in UTC.

/** A window that closes in the first minute or so, and another that usually opens soon after. */
export function randomWindows(random: Random): object[] {
  const closing = { start: "11:00", duration: `${3600 + random.between(0, 70)}s`, timeZone: "UTC" };
  const opening = random.pick([
    { start: "12:02", duration: "6h", timeZone: "UTC" },
    { days: ["mon"], start: "13:03", duration: "6h", timeZone: "Europe/Berlin" },
    { days: ["sat"], start: "22:00", duration: "6h" },
  ]);
  return [closing, opening];
}

export function randomFreeze(random: Random, now: number): object {
  const from = now + random.between(0, 40) * SECOND;
  return { name: "sales", from: isoTime(from), to: isoTime(from + random.between(5, 150) * SECOND) };
}

function randomSchedule(random: Random, mayRepeat: boolean): object {
  if (random.chance(0.3)) return { at: random.pick(["2027-01-04T12:00:20Z", "2027-01-04T12:01:00Z"]) };
  return { cron: random.pick(["1 12 * * *", "1,3 12 * * *", "0 2 * * sat"]), repeat: mayRepeat && random.chance(0.6) };
}

export interface Document {
  apiVersion: string;
  kind: string;
  metadata: { name: string; labels?: Record<string, string> };
  spec: Record<string, unknown>;
}

/** The documents that the user applies, and the channels that they name. */
export interface Inputs {
  documents: Document[];
  channels: string[];
}

function channelOf(source: Distribution | "os", name = "stable"): string {
  return `https://releases.sandbox.invalid/${source}/${name}`;
}

/** Another version of the same kind: mostly a later patch, and now and then an earlier one or the next minor. */
export function versionAfter(random: Random, version: string): string {
  const [, minor, patch, build] = /^v1\.(\d+)\.(\d+)(.*)$/.exec(version) ?? [];
  if (minor === undefined) return `build-${Number(version.slice("build-".length)) + 1}`;
  if (minor === String(TARGET_MINOR) && random.chance(0.2)) return `v1.${TARGET_MINOR + 1}.0${build}`;
  return `v1.${minor}.${Math.max(0, Number(patch) + random.pick([1, 1, 1, -1]))}${build}`;
}

export function randomDrain(random: Random): object {
  return {
    timeout: random.pick(["20s", "20s", "2m", "2m", undefined]),
    force: random.maybe(0.5, true),
    deleteEmptydirData: random.maybe(0.5, true),
  };
}

export function randomStages({ random, profile, fleetClusters }: World): object[] {
  const limits = (): object => ({
    concurrency: random.pick([1, 1, 2, "50%", "100%"]),
    maxFailures: random.maybe(0.4, 1),
    maxUnreachable: random.maybe(0.3, 1),
    soak: random.maybe(0.25, random.pick(["10s", "90s"])),
    approval: random.maybe(0.15, true),
  });
  if (!profile.hasCanary && random.chance(0.6)) return [{ name: "all", ...limits() }];
  // An empty stage that is not optional is worth seeing now and then, but gets a rollout nowhere.
  const optional = random.maybe(
    fleetClusters.some(({ labels }) => labels.ring === "canary") ? 0.15 : profile.theme ? 1 : 0.8,
    true,
  );
  const canary = { name: "canary", clusters: { matchLabels: { ring: "canary" } }, optional, ...limits() };
  const rest = {
    name: "rest",
    ...limits(),
    ...(profile.hasCanary && { approval: random.maybe(profile.canaryDies ? 1 : 0.25, true) }),
  };
  return random.chance(0.05) ? [canary] : [canary, rest];
}

function randomPlan(random: Random, name: string, nodeSelector: object, rest: object): Document {
  const disturbance = random.pick([
    {},
    { cordon: true },
    { cordon: true },
    { drain: randomDrain(random) },
    { drain: randomDrain(random) },
  ]);
  const spec = {
    concurrency: random.chance(0.01) ? 0 : random.pick([1, 1, 2, 2, 3, 5]),
    nodeSelector: random.chance(0.03) ? { matchLabels: { nothing: "has-this" } } : nodeSelector,
    ...disturbance,
    prepare: random.maybe(0.1, { image: "busybox", command: ["true"] }),
    window: random.maybe(0.04, { days: ["mon"], startTime: "11:00", endTime: "12:01", timeZone: "UTC" }),
    postCompleteDelay: random.maybe(0.1, "5s"),
    jobActiveDeadlineSecs: random.pick([45, 90, 180]),
    serviceAccountName: random.maybe(0.1, "upgrader"),
    ...rest,
  };
  return { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata: { name }, spec };
}

function randomUpgrade(world: World, name: string, what: object, strategy: object = {}): Document {
  const { random, profile } = world;
  const health = { timeout: random.pick(["1m", "2m"]), stableFor: random.maybe(0.5, "30s") };
  const spec = {
    clusters: random.chance(0.06) ? { matchLabels: { ring: "production" } } : {},
    ...what,
    poll: random.pick(["1m", "5m", "5m"]),
    minReleaseAge: random.maybe(0.05, "30s"),
    schedule: random.maybe(profile.theme === "going-back" ? 0.03 : 0.08, randomSchedule(random, name === "os")),
    windows: random.maybe(0.15, randomWindows(random)),
    freezes: random.maybe(0.1, [randomFreeze(random, START)]),
    stages: random.maybe(profile.hasCanary ? 1 : 0.7, randomStages(world)),
    checks: random.maybe(0.12, [{ name: "shop", http: { url: "https://shop.sandbox.invalid/ok" }, timeout: "40s" }]),
    ...(world.hasHooks && { hooks: randomHooks(world) }),
    notify: random.maybe(0.15, [
      { webhook: "https://hooks.sandbox.invalid/upgrades", events: ["Started", "Failed", "Succeeded", "Resolved"] },
      { alertmanager: { url: "https://pager.sandbox.invalid" } },
    ]),
    strategy: {
      retries: random.pick([0, 1, 2, 4]),
      verifyTimeout: random.pick(["30s", "60s", "2m"]),
      prePull: random.chance(0.12),
      health: random.chance(0.04) ? false : random.maybe(0.7, health),
      restartSingletons: random.maybe(0.25, true),
      ...strategy,
    },
  };
  return { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name }, spec };
}

function openChannel(world: World, inputs: Inputs, source: Distribution | "os"): string {
  const url = channelOf(source);
  world.setChannel(url, source === "os" ? "build-1" : `v1.${TARGET_MINOR}.3${BUILDS[source]}`);
  inputs.channels.push(url);
  for (let minor = TARGET_MINOR - 2; source !== "os" && minor <= TARGET_MINOR; minor++) {
    world.setChannel(channelOf(source, `v1.${minor}`), `v1.${minor}.5${BUILDS[source]}`);
  }
  return url;
}

function addPlanUpgrade(world: World, inputs: Inputs, source: Distribution | "os"): void {
  const { random } = world;
  const name = source === "os" ? "os" : "kube";
  const version = source === "os" ? "build-1" : `v1.${TARGET_MINOR}.3${BUILDS[source]}`;
  const target = random.chance(0.35) ? { channel: openChannel(world, inputs, source) } : { version };
  const rest = { ...target, upgrade: { image: source === "os" ? "example.com/patch" : `rancher/${source}-upgrade` } };
  const pair = { servers: SERVERS, workers: WORKERS };
  const shapes = [{ all: {} }, { all: {} }, pair, pair, pair, { workers: WORKERS, servers: SERVERS }];
  const selectors = random.chance(0.06) ? { workers: WORKERS } : random.pick(shapes);
  const plans = Object.entries(selectors).map(([part, selector]) =>
    randomPlan(random, `${name}-${part}`, selector, rest),
  );
  inputs.documents.push(...plans, randomUpgrade(world, name, { plans: plans.map(({ metadata }) => metadata.name) }));
}

function addRecipeUpgrade(world: World, inputs: Inputs, distributions: Distribution[]): void {
  const { random } = world;
  const target = random.chance(0.4)
    ? { channel: Object.fromEntries(distributions.map((each) => [each, openChannel(world, inputs, each)])) }
    : { version: `v1.${TARGET_MINOR}.3`, via: [`v1.${TARGET_MINOR - 2}.5`, `v1.${TARGET_MINOR - 1}.5`] };
  const kubernetes = { ...target, snapshot: random.chance(0.3), ...(world.profile.theme && randomRevert(random)) };
  inputs.documents.push(randomUpgrade(world, "kube", { kubernetes }, randomPaces(random)));
}

function randomPaces(random: Random): object {
  const pace = (): object => ({
    concurrency: random.pick([1, 2, 3, "50%"]),
    drain: random.pick([false, randomDrain(random)]),
  });
  return { servers: pace(), workers: pace() };
}

/** A Job's deadline may come before or after its node's timer. */
function randomRevert(random: Random): object {
  const timer = { after: random.pick(["1m", "2m", "5m"]), restoreSnapshot: random.maybe(0.4, true) };
  return {
    revert: random.pick([false, undefined, timer, timer, timer]),
    jobTimeout: random.pick(["90s", "4m", "12m"]),
  };
}

/** Some nodes find that their updates need a reboot. */
function addOsUpgrade(world: World, inputs: Inputs): void {
  const { random } = world;
  const os = random.pick([{}, {}, {}, { reboot: "always" }, { reboot: "never" }, { updates: "none" }]);
  inputs.documents.push(
    randomUpgrade(world, "os", { os: { ...os, jobTimeout: "4m" } }, { ...randomPaces(random), verifyTimeout: "3m" }),
  );
  for (const cluster of world.clusters) {
    for (const { name } of cluster.nodes().filter(() => random.chance(0.6))) {
      const plan = `os-updates-${name.startsWith("s") ? "servers" : "workers"}`;
      cluster.script({ node: name, plan, step: "prepare", exitCode: EXIT.rebootDue });
    }
  }
}

/** A Kubernetes upgrade, by Plans or by the recipes, or patches of the OS, or both on the same clusters. */
export function generateUpgrades(world: World): Inputs {
  const { random, fleetClusters } = world;
  const inputs: Inputs = { documents: [], channels: [] };
  const distributions = [...new Set(fleetClusters.map(({ distribution }) => distribution))];
  const [first] = distributions;
  const { theme } = world.profile;
  if (theme === "os") addOsUpgrade(world, inputs);
  if (theme === "going-back" || (theme === "os" && random.chance(0.15))) addRecipeUpgrade(world, inputs, distributions);
  if (theme === "os" || theme === "going-back") return inputs;
  const kinds = random.pick([["kube"], ["kube"], ["kube"], ["kube"], ["kube"], ["os"], ["os"], ["kube", "os"]]);
  if (kinds.includes("os")) addPlanUpgrade(world, inputs, "os");
  if (!kinds.includes("kube")) return inputs;
  // Plans refuse to skip a minor, which is worth seeing now and then, but gets a rollout nowhere.
  const byPlans = random.chance(fleetClusters.some(({ version }) => minorOf(version) < TARGET_MINOR - 1) ? 0.25 : 0.75);
  if (distributions.length === 1 && first !== "kubeadm" && byPlans) addPlanUpgrade(world, inputs, first);
  else addRecipeUpgrade(world, inputs, distributions);
  return inputs;
}
