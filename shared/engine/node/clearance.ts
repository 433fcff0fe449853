import type { Condition } from "../../model/reasons.ts";
import { standing } from "../../model/version.ts";
import { recentNodesUnhealthy } from "../health/cluster-health.ts";
import { damageSoFar } from "../health/flapping.ts";
import { changeOf, hazardOf, tooManyAtOnce } from "./hazards.ts";
import { interrupt } from "./interruptions.ts";
import { blockedBy, giveBack, holdOn, type NodeContext, type StepResult, soon } from "./step-result.ts";
import { cordons } from "./steps.ts";

/** What speaks against going on with a node that is still untouched. A server in its own upgrade is worth awaiting. */
async function dangerTo({ reader, task, node, work }: NodeContext): Promise<{ why?: Condition; awaited?: string }> {
  const restarting = work.active.filter(({ run }) => run.touched).map((other) => other.node);
  const [damage, hazard] = await Promise.all([
    damageSoFar(work),
    hazardOf(reader, node, changeOf(task.run, task.version), restarting),
  ]);
  if (damage) return { why: damage };
  if (await tooManyAtOnce(reader, node, work.active)) {
    return {
      why: { reason: "Queued", message: "The cluster has fewer servers to spare now, so fewer may be down at once." },
    };
  }
  return hazard && restarting.includes(hazard.node) ? { awaited: hazard.node } : { why: hazard };
}

/** A pod may take a while to crash after its own node has passed. */
async function lateHarm({ task, work }: NodeContext): Promise<Condition | undefined> {
  return task.run.step === "upgrade" ? (await recentNodesUnhealthy(work, "node-bound"))?.why : undefined;
}

/** What to do instead, when a node that is still untouched may not be cordoned or get its upgrade Job now. */
export async function insteadOfDisturbing(turn: NodeContext): Promise<StepResult | undefined> {
  const { task, node, gate, now } = turn;
  if (gate.kind === "closed") return giveBack(task, gate.why, now);
  if (gate.kind === "hold") return holdOn(task, now);
  if (task.run.kubernetes && standing(node.kubeletVersion, task.version) !== "older") {
    const message = `Node ${node.name} has come to run ${node.kubeletVersion} by other means.`;
    return giveBack(task, { reason: "AlreadyNewer", message }, now);
  }
  const [{ why, awaited }, late] = await Promise.all([dangerTo(turn), lateHarm(turn)]);
  const harm = why ?? late;
  if (harm) return interrupt(turn, harm);
  if (awaited === undefined) return undefined;
  const message = `Node ${node.name} waits for server ${awaited} to come back from its own upgrade.`;
  return blockedBy(task, { reason: "NodeNotReady", message }, { requeueAt: soon(turn) });
}

/** A drain may take long, and what allowed it may cease to hold. */
export async function insteadOfGoingOn(turn: NodeContext): Promise<StepResult | undefined> {
  const { why } = await dangerTo(turn);
  return why && interrupt(turn, why);
}

/** An upgrade pod that cannot start may do so at any moment, so it is taken back once that would do harm. */
export async function insteadOfAwaitingPod(turn: NodeContext): Promise<StepResult | undefined> {
  const { task, node, plan, now } = turn;
  const { step, touched, job } = task.run;
  // What a NotReady node last said of its pod may be out of date.
  if (step !== "upgrade" || touched || !job?.stuck || !node.ready) return undefined;
  if (plan && cordons(plan) && !node.unschedulable) {
    return giveBack(task, { reason: "Queued", message: `Somebody has uncordoned node ${node.name}.` }, now);
  }
  return await insteadOfGoingOn(turn);
}
