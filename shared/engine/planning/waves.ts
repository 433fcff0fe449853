import { ETCD_LABEL } from "../../model/labels.ts";
import { failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import { classifyPrepare } from "../jobs/plan-steps.ts";
import { runsApiServer } from "../roles.ts";

/** One Plan on the servers, or on the workers. A cluster has nodes in progress in one wave at a time. */
export interface Wave<P> {
  of: P;
  servers: boolean;
}

/** Keeps the given order wherever `mustPrecede` allows. In a cycle, the given order decides. */
function inOrder<T>(items: T[], mustPrecede: (a: T, b: T) => boolean): T[] {
  const left = [...items];
  const ordered: T[] = [];
  while (left.length > 0) {
    const free = left.findIndex((item) => !left.some((other) => other !== item && mustPrecede(other, item)));
    ordered.push(...left.splice(Math.max(0, free), 1));
  }
  return ordered;
}

export function wavesOf<P extends { plan: Plan }>(plans: P[]): Wave<P>[] {
  const names = plans.map(({ plan }) => plan.metadata.name);
  const awaits = (later: P, earlier: P): boolean => {
    const prepare = classifyPrepare(later.plan, names);
    return prepare.kind === "after" && prepare.plan === earlier.plan.metadata.name;
  };
  const ordered = inOrder(plans, (a, b) => awaits(b, a));
  const waves = [true, false].flatMap((servers) => ordered.map((of) => ({ of, servers })));
  return inOrder(waves, (a, b) => {
    // No `prepare` puts a worker's kubelet ahead of a server.
    const bothKubernetes = isKubernetesUpgrade(a.of.plan) && isKubernetesUpgrade(b.of.plan);
    if (a.servers !== b.servers && (a.of === b.of || bothKubernetes)) return a.servers;
    if (a.servers === b.servers) return ordered.indexOf(a.of) < ordered.indexOf(b.of);
    return awaits(b.of, a.of);
  });
}

/** Within a wave: a node that is already out of service, then etcd members, then the rest; each by name. */
export function rankOf(wave: number, node: NodeView): string {
  const unfinished = stepMarkOf(node) ?? failureMarksOf(node)[0];
  const place = unfinished ? 0 : !(ETCD_LABEL in node.labels) ? 3 : runsApiServer(node) ? 2 : 1;
  return `${String(wave).padStart(4, "0")}.${place}`;
}
