import type { Ledger, Passage } from "./ledger.ts";
import { recipePart } from "./nodes.ts";
import { millis } from "./notation.ts";
import type { Orders } from "./orders.ts";
import { BROKEN_BEFORE_MS, ROUNDING_MS } from "./tolerances.ts";
import type { WorkloadLife } from "./workloads.ts";

// What an upgrade has done to a cluster, which promises 9 and 10 both go by.

export interface Harm {
  /** A node that is lost or a workload that is not back keeps its slot. One that went down later does not. */
  kind: "lost" | "workload" | "down" | "flapping";
  passage: Passage;
  /** It has been so at every moment since then. */
  since: number;
  /** As a clause. */
  text: string;
}

export function isChore(plan: string): boolean {
  return /pull|snapshot/.test(recipePart(plan) ?? "");
}

/** Of each workload that is surely healthy on that node, the pods that it has now. */
export function healthyOn({ workloads }: Ledger, node: string, since: number): Passage["owed"] {
  const healthy = (life: WorkloadLife): boolean =>
    Math.max(life.lastCrashAt, life.disturbedAt, life.editedAt) < since - BROKEN_BEFORE_MS &&
    life.pods.some((pod) => pod.node === node && pod.ready && pod.since < since) &&
    (life.kind === "DaemonSet" || (life.ready >= life.desired && life.lastShortAt <= since));
  return new Set([...workloads.lives.values()].filter(healthy).map(({ name }) => name));
}

/** A pod that has a node and is not Ready. One that finds no node may be waiting for another's cordon. */
function isLacking(life: WorkloadLife, passage: Passage): boolean {
  const unready = life.pods.filter((pod) => !pod.ready && !pod.terminating && pod.node !== undefined);
  if (life.kind === "DaemonSet") return unready.some(({ node }) => node === passage.node);
  const own = unready.some(({ node, bornAt }) => node === passage.node || bornAt >= passage.since);
  return own && life.ready < life.desired;
}

/** A workload that has been back since the upgrade, or that its users have changed, is owed no more. */
export function settleDebts({ upgraded, workloads }: Ledger): void {
  for (const passage of upgraded.values()) {
    if (passage.succeededAt === undefined) continue;
    for (const name of passage.owed) {
      const life = workloads.lives.get(name);
      const back = life?.kind === "DaemonSet" ? !isLacking(life, passage) : life && life.ready >= life.desired;
      if (!life || back || life.editedAt >= passage.since - BROKEN_BEFORE_MS) passage.owed.delete(name);
    }
  }
}

function stableForMs(orders: Orders, { upgrade, since }: Passage): number {
  const forms = orders.upgrades.presentSince(upgrade, since).map(({ strategy }) => strategy?.health);
  return Math.min(...forms.map((health) => millis((typeof health === "object" && health.stableFor) || "2m")));
}

export function heedsHealth(orders: Orders, upgrade: string): boolean {
  return orders.upgrades.presentSince(upgrade, -Infinity).every(({ strategy }) => strategy?.health !== false);
}

function harmOf(ledger: Ledger, orders: Orders, passage: Passage, now: number): Omit<Harm, "passage"> | undefined {
  const { node, lostAt, finishedAt, succeededAt } = passage;
  if (lostAt !== undefined) {
    // Nothing can be tried again on it, so a retry means to go on without it.
    const retried = orders.acts.some(({ act, endedAt }) => act.kind === "retry" && endedAt >= lostAt);
    return retried ? undefined : { kind: "lost", since: lostAt, text: `${node} had vanished in its upgrade` };
  }
  const life = ledger.lives.get(node);
  if (life?.uid !== passage.uid || succeededAt === undefined) return undefined;
  const heeded = heedsHealth(orders, passage.upgrade);
  const owed = [...(heeded ? passage.owed : [])].find((name) => {
    const workload = ledger.workloads.lives.get(name);
    return workload && isLacking(workload, passage);
  });
  const down = life.downSince !== undefined;
  if (owed && !down) return { kind: "workload", since: succeededAt, text: `${owed} had not come back after ${node}` };
  if (finishedAt === undefined || life.passage) return undefined;
  if (life.downSince !== undefined) {
    return { kind: "down", since: life.downSince, text: `${node} was NotReady since its upgrade` };
  }
  const flapped = life.lastDownAt > finishedAt + ROUNDING_MS;
  if (!heeded || !flapped || now - life.lastUpAt >= stableForMs(orders, passage) - ROUNDING_MS) return undefined;
  return { kind: "flapping", since: life.lastDownAt, text: `${node} had flapped since its upgrade` };
}

/** Another rollout answers for no node of this one, but for a workload that a failed node still owes. */
export function countsIn(rollout: string | undefined, { kind, passage }: Harm): boolean {
  return passage.start?.rollout === rollout || (kind === "workload" && passage.finishedAt === undefined);
}

/** What that Upgrade has done to the cluster, and no user has told it to go on without. */
export function harmsIn(
  ledger: Ledger,
  orders: Orders,
  by: Pick<Passage, "pipeline" | "upgrade">,
  now: number,
): Harm[] {
  return [...ledger.upgraded.values()].flatMap((passage) => {
    if (passage.pipeline !== by.pipeline || passage.upgrade !== by.upgrade) return [];
    const harm = harmOf(ledger, orders, passage, now);
    return harm && !orders.waived(passage.upgrade, ledger.name, passage.node) ? { ...harm, passage } : [];
  });
}
