import type { Calendars } from "./calendar.ts";
import type { Reply, UserCommand } from "./contract.ts";
import { selects, unsupported } from "./notation.ts";
import type { Calendar, Clock, ClusterSpec, Labels, Plan, Resource, Stage, UpgradeSpec } from "./product.d.ts";
import { IN_FLIGHT_MS } from "./tolerances.ts";

interface Entry<T> {
  value: T | undefined;
  from: number;
  until: number;
}

/**
 * Named values that users overwrite. During a call, and after one that got no answer, the stored value may be the old
 * or the new one, so a read returns every possibility. Undefined means absent.
 */
export class VersionedValues<T> {
  readonly #clock: Clock;
  readonly #entries = new Map<string, Entry<T>[]>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  write(name: string, value: T | undefined): (reply: Reply) => void {
    const entries = this.#entries.get(name) ?? [{ value: undefined, from: -Infinity, until: Infinity }];
    const written = { value, from: this.#clock.now(), until: Infinity };
    const earlier = [...entries];
    entries.push(written);
    this.#entries.set(name, entries);
    return (reply) => {
      if (reply === "refused") entries.splice(entries.indexOf(written), 1);
      if (reply !== "acknowledged") return;
      for (const entry of earlier) entry.until = Math.min(entry.until, this.#clock.now());
    };
  }

  /** Every value that it may have had from that time until now. */
  since(name: string, time: number): (T | undefined)[] {
    const entries = this.#entries.get(name);
    return entries ? entries.filter(({ until }) => until >= time).map(({ value }) => value) : [undefined];
  }

  presentSince(name: string, time: number): T[] {
    return this.since(name, time).filter((value) => value !== undefined);
  }

  writtenAt(name: string): number {
    return this.#entries.get(name)?.at(-1)?.from ?? -Infinity;
  }

  names(): string[] {
    return [...this.#entries.keys()];
  }
}

type Settle = (reply: Reply) => void;

type RollbackEntry = CommandLog["entries"][number] & { command: { kind: "rollback" } };

const EVERYTHING = "*";

export function stagesOf(spec: UpgradeSpec): Stage[] {
  return spec.stages ?? [{ name: "all" }];
}

export function stageOf(spec: UpgradeSpec, labels: Labels | undefined): Stage | undefined {
  if (!labels || !selects(spec.clusters, labels)) return undefined;
  return stagesOf(spec).find(({ clusters }) => selects(clusters, labels));
}

/** The commands that one home's users have run, and when. */
export class CommandLog {
  readonly plans: VersionedValues<Plan>;
  readonly upgrades: VersionedValues<UpgradeSpec>;
  readonly clusterLabels: VersionedValues<Labels>;
  readonly clusterSpecs: VersionedValues<ClusterSpec>;
  /** Until when each cluster is held. */
  readonly holds: VersionedValues<number>;
  readonly #calendars: VersionedValues<Calendar["spec"]>;
  readonly #imports: VersionedValues<true>;
  readonly #pauses: VersionedValues<true>;
  readonly #clock: Clock;
  /** Oldest first. A call that is under way counts as `unknown`. */
  readonly entries: { command: UserCommand; begunAt: number; endedAt: number; reply: Reply }[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
    this.plans = new VersionedValues(clock);
    this.upgrades = new VersionedValues(clock);
    this.clusterLabels = new VersionedValues(clock);
    this.clusterSpecs = new VersionedValues(clock);
    this.holds = new VersionedValues(clock);
    this.#calendars = new VersionedValues(clock);
    this.#imports = new VersionedValues(clock);
    this.#pauses = new VersionedValues(clock);
  }

  begin(command: UserCommand): Settle {
    const entry: CommandLog["entries"][number] = {
      command,
      begunAt: this.#clock.now(),
      endedAt: Infinity,
      reply: "unknown",
    };
    this.entries.push(entry);
    const writes = this.#writesOf(command);
    return (reply) => {
      Object.assign(entry, { reply, endedAt: this.#clock.now() });
      if (reply === "refused") this.entries.splice(this.entries.indexOf(entry), 1);
      for (const settle of writes) settle(reply);
    };
  }

  /** Whether it may have been paused at some moment since then, and whether it must have been at every moment. */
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

  /** The pauses, holds, aborts and rollbacks that have returned, and that no later command can have undone. */
  stops(upgrade: string, cluster: string): CommandLog["entries"] {
    const hold = this.entries.findLast(({ command }) => command.kind === "hold" && command.cluster === cluster);
    const isHeld = this.holds.since(cluster, Infinity).every((until = 0) => until > this.#clock.now() + IN_FLIGHT_MS);
    const lastOf = (...kinds: UserCommand["kind"][]) =>
      this.entries.findLast(({ command }) => {
        const about = "upgrade" in command ? command.upgrade : "name" in command ? command.name : upgrade;
        return kinds.includes(command.kind) && about === upgrade;
      }) ?? [];
    return [lastOf("pause", "resume", "delete"), lastOf("pauseAll", "resumeAll"), lastOf("abort", "rollback", "retry")]
      .flat()
      .concat(isHeld ? hold : [])
      .filter(({ command, reply }) => reply === "acknowledged" && /^(pause|hold|abort|rollback)/.test(command.kind));
  }

  /** The rollbacks that may have been ordered, oldest first. With a cluster and a node, those that cover it. */
  rollbacks(upgrade: string, cluster?: string, node?: string): RollbackEntry[] {
    const covers = (named?: string, wanted?: string): boolean => !named || !wanted || named === wanted;
    return this.entries.filter((entry): entry is RollbackEntry => {
      const { command } = entry;
      if (command.kind !== "rollback" || command.upgrade !== upgrade) return false;
      return covers(command.cluster, cluster) && covers(command.node, node);
    });
  }

  /** The commands that may have expedited the cluster. */
  expedites(upgrade: string, cluster: string): Extract<UserCommand, { kind: "expedite" }>[] {
    return this.entries.flatMap(({ command }) =>
      command.kind === "expedite" && command.upgrade === upgrade && command.cluster === cluster ? command : [],
    );
  }

  /** Whether a retry may have been stored since then. */
  mayHaveRetried(upgrade: string, since: number): boolean {
    return this.entries.some(
      ({ command, endedAt }) => endedAt >= since && command.kind === "retry" && command.upgrade === upgrade,
    );
  }

  /** Whether a user may have skipped that node or its cluster, or deleted the cluster. */
  wasSkipped(upgrade: string, cluster: string, node: string): boolean {
    return this.entries.some(({ command }) => {
      if (command.kind === "delete") return command.name === cluster;
      return (
        command.kind === "skip" &&
        command.upgrade === upgrade &&
        command.cluster === cluster &&
        (command.node ?? node) === node
      );
    });
  }

  /** The cluster was imported before the Upgrade, and has never been relabelled, deleted or skipped. */
  isSettled(cluster: string, upgrade: string): boolean {
    const imported = this.entries.findIndex(
      ({ command, reply }) => command.kind === "import" && command.cluster === cluster && reply === "acknowledged",
    );
    const rings = new Set(this.clusterLabels.presentSince(cluster, -Infinity).map((each) => JSON.stringify(each)));
    const early = imported >= 0 && imported < this.entries.findIndex(({ command }) => command.kind === "apply");
    return early && rings.size === 1 && !this.wasSkipped(upgrade, cluster, "");
  }

  /** The clusters that may have a Cluster document without having been imported. */
  onlyDeclared(since: number): string[] {
    const declared = this.clusterSpecs.names().filter((name) => this.clusterSpecs.presentSince(name, since).length > 0);
    return declared.filter((name) => this.#imports.since(name, since).includes(undefined));
  }

  calendars(upgrade: string, cluster: string, plans: Plan[], since: number): Calendars[] {
    const windows = plans.length > 0 ? plans.map(({ spec }) => spec.window) : [undefined];
    const clusters = this.clusterSpecs.presentSince(cluster, since);
    const own = this.upgrades
      .presentSince(upgrade, since)
      .flatMap((upgrade) => clusters.flatMap((cluster) => windows.map((plan) => ({ upgrade, cluster, plan }))));
    return this.#calendarsSelecting(cluster, since).flatMap((selecting) => own.map((each) => ({ ...each, selecting })));
  }

  /** Every set of Calendars that may have selected the cluster. */
  #calendarsSelecting(cluster: string, since: number): Calendar["spec"][][] {
    let sets: Calendar["spec"][][] = [[]];
    for (const name of this.#calendars.names())
      sets = sets.flatMap((set) => this.#calendars.since(name, since).map((spec) => (spec ? [...set, spec] : set)));
    return this.clusterLabels
      .since(cluster, since)
      .flatMap((labels = {}) => sets.map((set) => set.filter(({ clusters }) => selects(clusters, labels))));
  }

  #writesOf(command: UserCommand): Settle[] {
    switch (command.kind) {
      case "import":
        return this.#import(command.cluster, command.labels);
      case "apply":
        return command.resources.flatMap((resource) => this.#apply(resource));
      case "delete": {
        const { plans, upgrades, clusterLabels, clusterSpecs } = this;
        const held = {
          plans: [plans],
          upgrades: [upgrades, this.#pauses],
          calendars: [this.#calendars],
          clusters: [clusterLabels, clusterSpecs, this.#imports, this.holds],
        };
        return held[command.what].map((values) => values.write(command.name, undefined));
      }
      case "hold":
        return [this.holds.write(command.cluster, Date.parse(command.until))];
      case "unhold":
        return [this.holds.write(command.cluster, undefined)];
      case "label":
        return rewrite(this.clusterLabels, command.cluster, (old) => ({ ...old, ...command.set }));
      case "pause":
      case "resume":
        return [this.#pauses.write(command.upgrade, command.kind === "pause" || undefined)];
      case "pauseAll":
      case "resumeAll":
        return [this.#pauses.write(EVERYTHING, command.kind === "pauseAll" || undefined)];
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
          unsupported("a Plan's Secrets or digest");
        return [this.plans.write(name, resource)];
      case "Upgrade":
        return [this.upgrades.write(name, resource.spec)];
      case "Cluster":
        return [
          ...(labels ? [this.clusterLabels.write(name, { ...labels, "fleetroll/name": name })] : []),
          this.clusterSpecs.write(name, resource.spec),
        ];
      case "Calendar":
        return [this.#calendars.write(name, resource.spec)];
      case "Secret":
        return [];
    }
  }
}

/**
 * Applies the change to each possible current value. Only the first write ends the old values, so that all results stay
 * possible.
 */
function rewrite<T>(values: VersionedValues<T>, name: string, change: (old: T | undefined) => T): Settle[] {
  return values.since(name, Infinity).map((old, label) => {
    const settle = values.write(name, change(old));
    return (reply) => settle(label > 0 && reply === "acknowledged" ? "unknown" : reply);
  });
}
