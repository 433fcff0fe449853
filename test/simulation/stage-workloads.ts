import type { NodeSetup, SandboxCluster } from "../../sandbox/cluster.ts";
import type { WorkloadControls, WorkloadSetup } from "../../sandbox/setup.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { Dice } from "./dice.ts";

/** A workload that its users may still scale, redeploy or delete. */
export type Application = WorkloadControls & Pick<WorkloadSetup, "name" | "kind">;

/** What runs in a cluster: a replicated application, a CNI, a singleton, operators' pods, and what was broken before. */
export function stageWorkloads(dice: Dice, cluster: SandboxCluster, nodes: NodeSetup[], cni: boolean): Application[] {
  const applications: Application[] = [];
  const names = nodes.map(({ name }) => name);
  const anyNodes = (length: number): string[] => Array.from({ length }, () => dice.pick(names));
  const add = (setup: WorkloadSetup): void => {
    const startMs = dice.pick([10, 10, 2 * SECOND, 12 * SECOND]);
    applications.push({ name: setup.name, kind: setup.kind, ...cluster.addWorkload({ startMs, ...setup }) });
  };

  const replicas = dice.pick([0, 2, 2, 3]);
  if (replicas > 0) {
    const kind = dice.pick(["Deployment", "Deployment", "Deployment", "StatefulSet", "Operator"] as const);
    const onePerNode = names.length > 1 && dice.chance(0.25);
    add({ name: "shop", kind, onePerNode, nodes: onePerNode ? names.slice(-replicas) : anyNodes(replicas) });
    if (dice.chance(0.35)) cluster.addBudget({ name: "shop", matchLabels: { app: "shop" }, maxUnavailable: 1 });
  }
  if (cni || dice.chance(0.3)) add({ name: "cni", namespace: "kube-system", kind: "DaemonSet" });
  if (dice.chance(0.2)) add({ name: "blog", nodes: anyNodes(1), recreate: dice.chance(0.2) });
  if (dice.chance(0.12))
    add({ name: "vault", kind: dice.pick(["StatefulSet", "Operator"]), nodes: anyNodes(1), pinned: true });
  if (dice.chance(0.1)) cluster.addOperator({ name: "disks", liftAfterMs: dice.pick([100, SECOND, 8 * SECOND]) });
  if (dice.chance(0.1)) {
    add({ name: "wreck", ...dice.pick([{ kind: "DaemonSet" as const }, { nodes: anyNodes(2) }]) });
    cluster.breakPods({ workload: "wreck" });
  }
  const odd = dice.pick([{ controller: "Job" }, { controller: "none" }, { emptyDir: true }] as const);
  if (dice.chance(0.08)) cluster.addPod({ name: "odd", node: dice.pick(names), ...odd });
  return applications;
}
