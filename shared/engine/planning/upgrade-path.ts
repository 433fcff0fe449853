import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { findMissingSecret, hashWithSecrets, readSecrets } from "../cluster/prerequisites.ts";
import { type PlanningContext, revisionOf } from "../context.ts";
import { classifyPrepare } from "../jobs/plan-steps.ts";
import { type RemainingWork, type ResolvedPlan, remainingWork } from "../remaining-work.ts";
import { matches } from "../selectors.ts";
import { nodesAtOnce } from "../strategy.ts";

// An upgrade path is the list of waves that one cluster goes through. This file makes it from a user's own Plans.
// For a built-in upgrade, recipe-hops.ts chooses the versions to install, and recipe-waves.ts makes the waves of each.

export interface PathPlan extends ResolvedPlan {
  revision: Revision;
  /** Replaces the Plan's own. A built-in Plan's depends on the size of the cluster. */
  concurrency?: number;
  workOn(node: NodeView): RemainingWork;
}

/** One Plan on the servers, or on the workers. A cluster has nodes in progress in one wave at a time. */
export interface Wave {
  of: PathPlan;
  servers: boolean;
}

/** The Plans that a cluster goes through, in order. */
export interface UpgradePath {
  waves: Wave[];
  warnings: string[];
  /** Why the path cannot work. It fails the cluster before any node starts. */
  error?: Condition;
}

export interface NoPath {
  verdict: Verdict;
  /** The rollout lacks a version, which `resolve-channel` may be able to supply. */
  unresolved?: boolean;
}

/** Keeps the given order wherever `mustPrecede` allows. In a cycle, the given order decides. */
function topologicalSort<T>(items: T[], mustPrecede: (a: T, b: T) => boolean): T[] {
  const left = [...items];
  const sorted: T[] = [];
  while (left.length > 0) {
    const free = left.findIndex((item) => !left.some((other) => other !== item && mustPrecede(other, item)));
    sorted.push(...left.splice(Math.max(0, free), 1));
  }
  return sorted;
}

/** Servers go before workers, and a Plan goes after the one that its `prepare` waits for. */
export function sortIntoWaves(plans: PathPlan[]): Wave[] {
  const names = plans.map(({ plan }) => plan.metadata.name);
  const waitsFor = (later: PathPlan, earlier: PathPlan): boolean => {
    const prepare = classifyPrepare(later.plan, names);
    return prepare.kind === "after" && prepare.plan === earlier.plan.metadata.name;
  };
  const sorted = topologicalSort(plans, (a, b) => waitsFor(b, a));
  const waves = [true, false].flatMap((servers) => sorted.map((of) => ({ of, servers })));
  return topologicalSort(waves, (a, b) => {
    // No `prepare` can put a worker's kubelet ahead of a server's.
    const bothKubernetes = isKubernetesUpgrade(a.of.plan) && isKubernetesUpgrade(b.of.plan);
    if (a.servers !== b.servers && (a.of === b.of || bothKubernetes)) return a.servers;
    if (a.servers === b.servers) return sorted.indexOf(a.of) < sorted.indexOf(b.of);
    return waitsFor(b.of, a.of);
  });
}

export function toPathPlan(
  { now, upgrade, rollout, nodes }: Pick<PlanningContext, "now" | "upgrade" | "rollout" | "nodes">,
  revision: Revision,
  { version, hash }: Pick<ResolvedPlan, "version" | "hash">,
): PathPlan {
  const { plan } = revision;
  const resolved = { plan, version, tick: rollout.tick, hash, now };
  const concurrency = plan.os && nodesAtOnce(upgrade.resource.spec, plan.os.servers, nodes);
  return { ...resolved, revision, concurrency, workOn: (node) => remainingWork(node, resolved) };
}

export async function buildPlansPath(context: PlanningContext): Promise<UpgradePath | NoPath> {
  const { reader, nodes, rollout } = context;
  const plans = await Promise.all(
    rollout.plans.map(async ({ version, revision: digest }): Promise<PathPlan & { missing?: Condition }> => {
      const revision = revisionOf(context, digest);
      const { plan } = revision;
      const secrets = await readSecrets(reader, revision);
      const selects = nodes.some(({ labels }) => matches(plan.spec.nodeSelector, labels));
      const missing = selects ? findMissingSecret(revision, secrets) : undefined;
      const hash = hashWithSecrets(revision, version, secrets);
      return { ...toPathPlan(context, revision, { version, hash }), missing };
    }),
  );
  const why = plans.find(({ missing }) => missing)?.missing;
  return why ? { verdict: { standing: "blocked", why } } : { waves: sortIntoWaves(plans), warnings: [] };
}
