import { type DoneMark, doneMarkOf, doneMarksOf, failureMarksOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import { isChore } from "../../model/recipe.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { targetOf } from "../../text/wording.ts";
import { isoTime } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import type { ReconcileContext } from "../context.ts";
import { healthOf } from "../strategy.ts";

/** Each node in progress asks about every node that has lately become Ready, and parsing their marks is the cost. */
const changedByView = new WeakMap<NodeView, boolean>();

/** Both times are from the node's own condition, so no two clocks are compared. */
function changedSinceUpgrade(node: NodeView): boolean {
  const known = changedByView.get(node);
  if (known !== undefined) return known;
  const marks = doneMarksOf(node);
  const verified = marks.map(({ readySince, at }) => readySince ?? Date.parse(at));
  const changed = marks.length > 0 && (node.readySince ?? 0) > Math.max(...verified);
  changedByView.set(node, changed);
  return changed;
}

/** For a node that shows no time: the cluster's own reason remembers that it was down. */
function seenBackAt({ why, since }: ClusterRollout, node: NodeView, now: number): number | undefined {
  if (why?.node !== node.name) return undefined;
  return why.reason === "NodeNotReady" ? now : why.reason === "NodeFlapping" ? since : undefined;
}

function flapping(clusterRollout: ClusterRollout, node: NodeView, state: string): ClusterCondition {
  const skip = `fleetroll skip ${targetOf({ ...clusterRollout, node: node.name })}`;
  const message = `Node ${node.name} was Ready after its upgrade, and has gone NotReady again. ${state} To go on without it: ${skip}`;
  return { reason: "NodeFlapping", message, node: node.name };
}

function notReady(clusterRollout: ClusterRollout, node: NodeView): ClusterCondition {
  const skip = `fleetroll skip ${targetOf({ ...clusterRollout, node: node.name })}`;
  const message = `Node ${node.name} is NotReady since its upgrade, so no other node starts. Bring it back, or: ${skip}`;
  return { reason: "NodeNotReady", message, node: node.name };
}

/** The first of the `upgraded` nodes that is NotReady, or that was and has not been Ready for `stableFor` since. */
async function unsteadyNode(
  work: ReconcileContext,
  upgraded: (node: NodeView) => boolean,
): Promise<ClusterCondition | undefined> {
  const { clusterRollout, now } = work;
  const stableForMs = healthOf(work.upgrade.resource.spec)?.stableForMs ?? 0;
  const since = now - stableForMs;
  const found = await work.reader.read(
    stableForMs > 0 ? { kind: "nodes", which: "unsteady", since } : { kind: "nodes", which: "not-ready" },
  );
  const nodes = found.filter((node) => (!node.ready || changedSinceUpgrade(node)) && upgraded(node));
  const stay = `It has to stay Ready for ${formatDuration(stableForMs)}`;

  const down = nodes.find(({ ready }) => !ready);
  if (down) {
    const again =
      clusterRollout.why?.reason === "NodeFlapping" &&
      clusterRollout.why.node === down.name &&
      (down.readySince ?? 0) > since;
    return again ? flapping(clusterRollout, down, `${stay}, and is NotReady now.`) : notReady(clusterRollout, down);
  }
  const [flapped] = nodes;
  if (flapped)
    return flapping(clusterRollout, flapped, `${stay}, until ${isoTime((flapped.readySince ?? now) + stableForMs)}.`);

  const named =
    stableForMs > 0 && (clusterRollout.why?.reason === "NodeNotReady" || clusterRollout.why?.reason === "NodeFlapping")
      ? clusterRollout.why.node
      : undefined;
  const node = named === undefined ? null : await work.reader.read({ kind: "node", name: named });
  const backAt =
    node && upgraded(node) && !changedSinceUpgrade(node) ? seenBackAt(clusterRollout, node, now) : undefined;
  if (!node || backAt === undefined || backAt <= since) return undefined;
  return flapping(clusterRollout, node, `${stay}, until ${isoTime(backAt + stableForMs)}.`);
}

/** A node that went down after its upgrade may be the first of many. */
export async function damageSoFar(work: ReconcileContext): Promise<ClusterCondition | undefined> {
  const { rollout, clusterRollout, active } = work;
  const byRecipe = ({ part, version }: DoneMark): boolean =>
    part !== undefined &&
    !isChore(part) &&
    rollout.plans.some((target) => target.distribution && [target.version, ...(target.stops ?? [])].includes(version));
  // A failure counts whichever Plan it was: the same image may be back under another name.
  const upgraded = (node: NodeView): boolean =>
    failureMarksOf(node).some(({ touched }) => touched) ||
    doneMarksOf(node).some(byRecipe) ||
    rollout.plans.some(({ name, version, revision }) => {
      const done = doneMarkOf(node, name);
      if (done?.version !== version || done.tick !== rollout.tick) return false;
      // Outside Kubernetes upgrades, one version may stand for many hashes, and the node may have had an earlier one.
      const plan = work.revisions.get(revision)?.plan;
      const hash = [...work.next, ...active].find((task) => task.plan === name)?.hash;
      return !plan || isKubernetesUpgrade(plan) || hash === undefined || hash === done.hash;
    });
  const counts = ({ name }: NodeView): boolean =>
    !active.some((task) => task.node === name) && !clusterRollout.skippedNodes?.includes(name);
  return await unsteadyNode(work, (node) => counts(node) && upgraded(node));
}
