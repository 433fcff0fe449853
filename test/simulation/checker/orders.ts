import type { Reply, UserAct } from "./contract.ts";
import type { Calendars } from "./hours.ts";
import { cannotJudge, selects } from "./notation.ts";
import type { Clock, ClusterSpec, Labels, Plan, Resource, Stage, UpgradeSpec } from "./product.d.ts";
import { Registers } from "./registers.ts";

type Settle = (reply: Reply) => void;

const EVERYTHING = "*";

export function stagesOf(spec: UpgradeSpec): Stage[] {
  return spec.stages ?? [{ name: "all" }];
}

export function stageOf(spec: UpgradeSpec, labels: Labels | undefined): Stage | undefined {
  if (!labels || !selects(spec.clusters, labels)) return undefined;
  return stagesOf(spec).find(({ clusters }) => selects(clusters, labels));
}

/** What the users of one home have asked of it, and when. */
export class Orders {
  readonly plans: Registers<Plan>;
  readonly upgrades: Registers<UpgradeSpec>;
  readonly clusterLabels: Registers<Labels>;
  readonly clusterSpecs: Registers<ClusterSpec>;
  readonly #imports: Registers<true>;
  readonly #pauses: Registers<true>;
  readonly #clock: Clock;
  /** Oldest first. A call that is under way counts as `unknown`. */
  readonly acts: { act: UserAct; begunAt: number; endedAt: number; reply: Reply }[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
    this.plans = new Registers(clock);
    this.upgrades = new Registers(clock);
    this.clusterLabels = new Registers(clock);
    this.clusterSpecs = new Registers(clock);
    this.#imports = new Registers(clock);
    this.#pauses = new Registers(clock);
  }

  begin(act: UserAct): Settle {
    const entry: Orders["acts"][number] = { act, begunAt: this.#clock.now(), endedAt: Infinity, reply: "unknown" };
    this.acts.push(entry);
    const writes = this.#writesOf(act);
    return (reply) => {
      Object.assign(entry, { reply, endedAt: this.#clock.now() });
      if (reply === "refused") this.acts.splice(this.acts.indexOf(entry), 1);
      for (const settle of writes) settle(reply);
    };
  }

  /** Whether a pause may have held at some moment since then, and whether one must have at every moment. */
  paused(upgrade: string, cluster: string, since: number): { possibly: boolean; surely: boolean } {
    const switches = [
      this.#pauses.since(upgrade, since),
      this.#pauses.since(EVERYTHING, since),
      this.clusterSpecs.since(cluster, since).map((spec) => spec?.paused),
    ];
    return {
      possibly: switches.some((values) => values.some(Boolean)),
      surely: switches.some((values) => values.every(Boolean)),
    };
  }

  /** The pauses and the abort that have returned, and that no later call can have taken back. */
  stops(upgrade: string): Orders["acts"] {
    const lastOf = (...kinds: UserAct["kind"][]) =>
      this.acts.findLast(({ act }) => {
        const about = "upgrade" in act ? act.upgrade : "name" in act ? act.name : upgrade;
        return kinds.includes(act.kind) && about === upgrade;
      }) ?? [];
    return [lastOf("pause", "resume", "delete"), lastOf("pauseAll", "resumeAll"), lastOf("abort", "retry")]
      .flat()
      .filter(({ act, reply }) => reply === "acknowledged" && /^(pause|abort)/.test(act.kind));
  }

  /** A user may have told the Upgrade to go on without that node, or has had the cluster forgotten. */
  waived(upgrade: string, cluster: string, node: string): boolean {
    return this.acts.some(({ act }) => {
      if (act.kind === "delete") return act.name === cluster;
      return act.kind === "skip" && act.upgrade === upgrade && act.cluster === cluster && (act.node ?? node) === node;
    });
  }

  /** It was there before the Upgrade, and has never been relabelled, deleted or skipped. */
  isSettled(cluster: string, upgrade: string): boolean {
    const imported = this.acts.findIndex(
      ({ act, reply }) => act.kind === "import" && act.cluster === cluster && reply === "acknowledged",
    );
    const rings = new Set(this.clusterLabels.presentSince(cluster, -Infinity).map((each) => JSON.stringify(each)));
    const early = imported >= 0 && imported < this.acts.findIndex(({ act }) => act.kind === "apply");
    return early && rings.size === 1 && !this.waived(upgrade, cluster, "");
  }

  /** Those that may have a Cluster document and no import. */
  onlyDeclared(since: number): string[] {
    const declared = this.clusterSpecs.names().filter((name) => this.clusterSpecs.presentSince(name, since).length > 0);
    return declared.filter((name) => this.#imports.since(name, since).includes(undefined));
  }

  calendars(upgrade: string, cluster: string, plans: Plan[], since: number): Calendars[] {
    const windows = plans.length > 0 ? plans.map(({ spec }) => spec.window) : [undefined];
    const clusters = this.clusterSpecs.presentSince(cluster, since);
    return this.upgrades
      .presentSince(upgrade, since)
      .flatMap((upgrade) => clusters.flatMap((cluster) => windows.map((plan) => ({ upgrade, cluster, plan }))));
  }

  #writesOf(act: UserAct): Settle[] {
    switch (act.kind) {
      case "import":
        return this.#import(act.cluster, act.labels);
      case "apply":
        return act.resources.flatMap((resource) => this.#apply(resource));
      case "delete": {
        const { plans, upgrades, clusterLabels, clusterSpecs } = this;
        const held = {
          plans: [plans],
          upgrades: [upgrades, this.#pauses],
          clusters: [clusterLabels, clusterSpecs, this.#imports],
        };
        return held[act.what].map((registers) => registers.write(act.name, undefined));
      }
      case "pause":
      case "resume":
        return [this.#pauses.write(act.upgrade, act.kind === "pause" || undefined)];
      case "pauseAll":
      case "resumeAll":
        return [this.#pauses.write(EVERYTHING, act.kind === "pauseAll" || undefined)];
      default:
        return [];
    }
  }

  /** Importing again adds to a cluster's labels, and keeps its settings. */
  #import(name: string, labels: Labels = {}): Settle[] {
    return [
      this.#imports.write(name, true),
      ...rewrite(this.clusterLabels, name, (old) => ({ ...old, ...labels, "fleetroll/name": name })),
      ...rewrite(this.clusterSpecs, name, (old) => old ?? {}),
    ];
  }

  #apply(resource: Resource): Settle[] {
    const { name, labels, annotations } = resource.metadata;
    switch (resource.kind) {
      case "Plan":
        if (resource.spec.secrets || annotations?.["upgrade.cattle.io/digest"])
          cannotJudge("a Plan's Secrets or digest");
        return [this.plans.write(name, resource)];
      case "Upgrade":
        return [this.upgrades.write(name, resource.spec)];
      case "Cluster":
        return [
          ...(labels ? [this.clusterLabels.write(name, { ...labels, "fleetroll/name": name })] : []),
          this.clusterSpecs.write(name, resource.spec),
        ];
      case "Secret":
        return [];
    }
  }
}

/** Each value that it may have now gets a successor, and only the first of those ends the old ones. */
function rewrite<T>(registers: Registers<T>, name: string, change: (old: T | undefined) => T): Settle[] {
  return registers.since(name, Infinity).map((old, place) => {
    const settle = registers.write(name, change(old));
    return (reply) => settle(place > 0 && reply === "acknowledged" ? "unknown" : reply);
  });
}
