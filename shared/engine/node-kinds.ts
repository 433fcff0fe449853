import { groupBy } from "../data/collections.ts";
import { type NodeKinds, TRAITS, type Trait } from "../model/node-kinds.ts";
import { isKubernetesUpgrade } from "../model/plan.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { InventoryNode } from "../model/records/node-inventory.ts";
import { compareToTarget, minorName, parseVersion } from "../model/version.ts";
import type { ClusterContext } from "./context.ts";
import { matches } from "./selectors.ts";

/** A cluster's record is written at every step of every node, so it must stay small. */
const MAX_VALUES_PER_TRAIT = 16;
const MAX_VALUE_LENGTH = 80;

/** `6.8` of `6.8.0-45-generic`. */
function seriesOf(version: string | undefined): string | undefined {
  return /\d+\.\d+/.exec(version ?? "")?.[0] ?? version;
}

/** Patch levels are left out: they differ all over a fleet, and would bury what matters. */
function traitsOf({ inventory }: ClusterRecord, node: InventoryNode): Record<Trait, string | undefined> {
  const [runtime, runtimeVersion] = node.runtime?.split("://") ?? [];
  const version = parseVersion(node.version);
  return {
    distribution: inventory?.distribution,
    os: node.os?.replace(/(\d+\.\d+)(\.\d+)+/, "$1"),
    kernel: seriesOf(node.kernel),
    architecture: node.architecture,
    runtime: runtimeVersion ? `${runtime} ${seriesOf(runtimeVersion)}` : runtime,
    minor: version && minorName(version),
  };
}

export function countKinds(cluster: ClusterRecord, nodes: InventoryNode[]): NodeKinds {
  const all = nodes.map((node) => traitsOf(cluster, node));
  return TRAITS.flatMap((trait) => {
    const values = all.flatMap((traits) => traits[trait]?.slice(0, MAX_VALUE_LENGTH) || []);
    const counted = [...groupBy(values, (value) => value)].sort(([, a], [, b]) => b.length - a.length);
    return counted
      .slice(0, MAX_VALUES_PER_TRAIT)
      .map(([value, { length }]): NodeKinds[number] => [trait, value, length]);
  });
}

/**
 * The kinds that these nodes had `before` the upgrade, which may have changed their minor, kernel, OS and runtime. Where
 * a node's value is new and the cluster had several, there is no telling.
 */
export function kindsBefore(cluster: ClusterRecord, nodes: InventoryNode[], before: NodeKinds): NodeKinds {
  const kinds = countKinds(cluster, nodes).flatMap(([trait, value, amount]): NodeKinds => {
    const had = before.filter(([each]) => each === trait).map(([, old]) => old);
    const was = had.includes(value) ? value : had.length === 1 && had[0];
    return was ? [[trait, was, amount]] : [];
  });
  return before.flatMap(([trait, value]): NodeKinds => {
    const amount = amountOf(kinds, trait, value);
    return amount > 0 ? [[trait, value, amount]] : [];
  });
}

export function amountOf(kinds: NodeKinds, trait: Trait, value: string): number {
  return kinds.reduce((total, kind) => (kind[0] === trait && kind[1] === value ? total + kind[2] : total), 0);
}

/** For a cluster that has not been planned: the nodes that a target is for, and that do not run it yet. */
export function nodesToUpgrade(
  { rollout, revisions, cluster }: Pick<ClusterContext, "rollout" | "revisions" | "cluster">,
  nodes: InventoryNode[],
): InventoryNode[] {
  return nodes.filter((node) =>
    rollout.plans.some(({ distribution, revision, version }) => {
      const behind = !["same", "newer"].includes(compareToTarget(node.version, version));
      if (distribution)
        return (
          behind && distribution === cluster.inventory?.distribution && node.labels["kubernetes.io/os"] !== "windows"
        );
      const plan = revisions.get(revision)?.plan;
      return plan && matches(plan.spec.nodeSelector, node.labels) && (behind || !isKubernetesUpgrade(plan));
    }),
  );
}
