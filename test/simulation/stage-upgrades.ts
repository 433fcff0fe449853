import { minorOf } from "../../shared/model/release.ts";
import { SERVERS, WORKERS } from "../support/documents.ts";
import type { Dice } from "./dice.ts";
import { freezeFrom, scheduleOf, windowsOf } from "./stage-calendar.ts";
import { BUILDS, type Distribution, TARGET_MINOR } from "./stage-fleet.ts";
import { START, type World } from "./world.ts";

export interface Document {
  apiVersion: string;
  kind: string;
  metadata: { name: string; labels?: Record<string, string> };
  spec: Record<string, unknown>;
}

/** What the user means to apply, and the channels that it names. */
export interface Wishes {
  documents: Document[];
  channels: string[];
}

function channelOf(source: Distribution | "os", name = "stable"): string {
  return `https://releases.sandbox.invalid/${source}/${name}`;
}

/** Another version of the same kind: mostly a later patch, and now and then an earlier one or the next minor. */
export function versionAfter(dice: Dice, version: string): string {
  const [, minor, patch, build] = /^v1\.(\d+)\.(\d+)(.*)$/.exec(version) ?? [];
  if (minor === undefined) return `build-${Number(version.slice("build-".length)) + 1}`;
  if (minor === String(TARGET_MINOR) && dice.chance(0.2)) return `v1.${TARGET_MINOR + 1}.0${build}`;
  return `v1.${minor}.${Math.max(0, Number(patch) + dice.pick([1, 1, 1, -1]))}${build}`;
}

export function drainOf(dice: Dice): object {
  return {
    timeout: dice.pick(["20s", "20s", "2m", "2m", undefined]),
    force: dice.maybe(0.5, true),
    deleteEmptydirData: dice.maybe(0.5, true),
  };
}

export function stagesOf({ dice, plot, sites }: World): object[] {
  const limits = (): object => ({
    concurrency: dice.pick([1, 1, 2, "50%", "100%"]),
    maxFailures: dice.maybe(0.4, 1),
    maxUnreachable: dice.maybe(0.3, 1),
    soak: dice.maybe(0.25, dice.pick(["10s", "90s"])),
    approval: dice.maybe(0.15, true),
  });
  if (!plot.canaried && dice.chance(0.6)) return [{ name: "all", ...limits() }];
  // An empty stage that is not optional is worth seeing now and then, but gets a rollout nowhere.
  const optional = dice.maybe(sites.some(({ labels }) => labels.ring === "canary") ? 0.15 : 0.8, true);
  const canary = { name: "canary", clusters: { matchLabels: { ring: "canary" } }, optional, ...limits() };
  const rest = {
    name: "rest",
    ...limits(),
    ...(plot.canaried && { approval: dice.maybe(plot.canaryDies ? 1 : 0.25, true) }),
  };
  return dice.chance(0.05) ? [canary] : [canary, rest];
}

function planOf(dice: Dice, name: string, nodeSelector: object, rest: object): Document {
  const disturbance = dice.pick([
    {},
    { cordon: true },
    { cordon: true },
    { drain: drainOf(dice) },
    { drain: drainOf(dice) },
  ]);
  const spec = {
    concurrency: dice.chance(0.01) ? 0 : dice.pick([1, 1, 2, 2, 3, 5]),
    nodeSelector: dice.chance(0.03) ? { matchLabels: { nothing: "has-this" } } : nodeSelector,
    ...disturbance,
    prepare: dice.maybe(0.1, { image: "busybox", command: ["true"] }),
    window: dice.maybe(0.04, { days: ["mon"], startTime: "11:00", endTime: "12:01", timeZone: "UTC" }),
    postCompleteDelay: dice.maybe(0.1, "5s"),
    jobActiveDeadlineSecs: dice.pick([45, 90, 180]),
    serviceAccountName: dice.maybe(0.1, "upgrader"),
    ...rest,
  };
  return { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata: { name }, spec };
}

function upgradeOf(world: World, name: string, what: object, strategy: object = {}): Document {
  const { dice, plot } = world;
  const health = { timeout: dice.pick(["1m", "2m"]), stableFor: dice.maybe(0.5, "30s") };
  const spec = {
    clusters: dice.chance(0.06) ? { matchLabels: { ring: "production" } } : {},
    ...what,
    poll: dice.pick(["1m", "5m", "5m"]),
    minReleaseAge: dice.maybe(0.05, "30s"),
    schedule: dice.maybe(0.08, scheduleOf(dice, name === "os")),
    windows: dice.maybe(0.15, windowsOf(dice)),
    freezes: dice.maybe(0.1, [freezeFrom(dice, START)]),
    stages: dice.maybe(plot.canaried ? 1 : 0.7, stagesOf(world)),
    checks: dice.maybe(0.12, [{ name: "shop", http: { url: "https://shop.sandbox.invalid/ok" }, timeout: "40s" }]),
    notify: dice.maybe(0.15, [
      { webhook: "https://hooks.sandbox.invalid/upgrades", events: ["Started", "Failed", "Succeeded"] },
    ]),
    strategy: {
      retries: dice.pick([0, 1, 2, 4]),
      verifyTimeout: dice.pick(["30s", "60s", "2m"]),
      prePull: dice.chance(0.12),
      health: dice.chance(0.04) ? false : dice.maybe(0.7, health),
      restartSingletons: dice.maybe(0.25, true),
      ...strategy,
    },
  };
  return { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name }, spec };
}

function openChannel(world: World, wishes: Wishes, source: Distribution | "os"): string {
  const url = channelOf(source);
  world.setChannel(url, source === "os" ? "build-1" : `v1.${TARGET_MINOR}.3${BUILDS[source]}`);
  wishes.channels.push(url);
  for (let minor = TARGET_MINOR - 2; source !== "os" && minor <= TARGET_MINOR; minor++) {
    world.setChannel(channelOf(source, `v1.${minor}`), `v1.${minor}.5${BUILDS[source]}`);
  }
  return url;
}

function wishForPlans(world: World, wishes: Wishes, source: Distribution | "os"): void {
  const { dice } = world;
  const name = source === "os" ? "os" : "kube";
  const version = source === "os" ? "build-1" : `v1.${TARGET_MINOR}.3${BUILDS[source]}`;
  const target = dice.chance(0.35) ? { channel: openChannel(world, wishes, source) } : { version };
  const rest = { ...target, upgrade: { image: source === "os" ? "example.com/patch" : `rancher/${source}-upgrade` } };
  const pair = { servers: SERVERS, workers: WORKERS };
  const shapes = [{ all: {} }, { all: {} }, pair, pair, pair, { workers: WORKERS, servers: SERVERS }];
  const selectors = dice.chance(0.06) ? { workers: WORKERS } : dice.pick(shapes);
  const plans = Object.entries(selectors).map(([part, selector]) => planOf(dice, `${name}-${part}`, selector, rest));
  wishes.documents.push(...plans, upgradeOf(world, name, { plans: plans.map(({ metadata }) => metadata.name) }));
}

function wishForRecipes(world: World, wishes: Wishes, distributions: Distribution[]): void {
  const { dice } = world;
  const target = dice.chance(0.4)
    ? { channel: Object.fromEntries(distributions.map((each) => [each, openChannel(world, wishes, each)])) }
    : { version: `v1.${TARGET_MINOR}.3`, via: [`v1.${TARGET_MINOR - 2}.5`, `v1.${TARGET_MINOR - 1}.5`] };
  const pace = (): object => ({ concurrency: dice.pick([1, 2, 3, "50%"]), drain: dice.pick([false, drainOf(dice)]) });
  const kubernetes = { ...target, snapshot: dice.chance(0.3) };
  wishes.documents.push(upgradeOf(world, "kube", { kubernetes }, { servers: pace(), workers: pace() }));
}

/** A Kubernetes upgrade, by Plans or by the recipes, or patches of the OS, or both on the same clusters. */
export function stageUpgrades(world: World): Wishes {
  const { dice, sites } = world;
  const wishes: Wishes = { documents: [], channels: [] };
  const distributions = [...new Set(sites.map(({ distribution }) => distribution))];
  const [first] = distributions;
  const kinds = dice.pick([["kube"], ["kube"], ["kube"], ["kube"], ["kube"], ["os"], ["os"], ["kube", "os"]]);
  if (kinds.includes("os")) wishForPlans(world, wishes, "os");
  if (!kinds.includes("kube")) return wishes;
  // Plans refuse to skip a minor, which is worth seeing now and then, but gets a rollout nowhere.
  const byPlans = dice.chance(sites.some(({ version }) => minorOf(version) < TARGET_MINOR - 1) ? 0.25 : 0.75);
  if (distributions.length === 1 && first !== "kubeadm" && byPlans) wishForPlans(world, wishes, first);
  else wishForRecipes(world, wishes, distributions);
  return wishes;
}
