import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, STEP_MARK } from "../../model/marks.ts";
import type { Condition } from "../../model/reasons.ts";
import { isChore, isPull } from "../../model/recipe.ts";
import type { ActiveTask, NodeTask, Run } from "../../model/records/node-task.ts";
import { standing } from "../../model/version.ts";
import { SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { failingCheck } from "../checks.ts";
import { apiServerVersion, componentsOf } from "../control-plane.ts";
import { finishLabels } from "../jobs/plan-steps.ts";
import { verifyTimeoutMs } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import { expiries } from "./job-state.ts";
import { markFinished, markStep, otherFailure } from "./patches.ts";
import { awaitReboot } from "./reboot.ts";
import { answersForStaticPods, staticPodShortfall } from "./static-pods.ts";
import {
  blockedBy,
  doing,
  fail,
  fairDeadline,
  type NodeContext,
  type StepResult,
  soon,
  toStep,
  withRun,
  withWarning,
} from "./step-result.ts";
import { installedBy } from "./steps.ts";
import { awaitWorkloads } from "./workloads.ts";

const NODE_LEASE_MS = 40 * SECOND;

/** What the node has yet to show. */
async function shortfall({ reader, task, node }: NodeContext, renewed: boolean): Promise<Condition | undefined> {
  if (!node.ready) return { reason: "NodeNotReady", message: "is NotReady" };
  if (!renewed) return { reason: "NodeNotReady", message: "has not renewed its Lease" };
  const { kubernetes, part } = task.run;
  if (!kubernetes && !part) return undefined;
  const components = answersForStaticPods(node, task.run) ? await componentsOf(reader, [node]) : [];
  const [verb, shown] = kubernetes
    ? ["reports", node.kubeletVersion]
    : ["has its API server on", apiServerVersion(node, components)];
  // A newer version is no success either: the image installs something else, and would skip minors on other nodes.
  if (standing(shown, task.version) !== "same")
    return { reason: "VersionMismatch", message: `${verb} ${shown}, not ${task.version}` };
  return await staticPodShortfall(reader, node, task.run, components);
}

function finish({ node, plan, now }: NodeContext, task: ActiveTask): StepResult {
  const labels = plan ? finishLabels(plan, task.version, task.hash) : { [planLabel(task.plan)]: task.hash };
  const { part } = task.run;
  const state = isPull(part) ? `has fetched ${task.version}` : part === "snapshot" ? "has its snapshot" : "is Ready";
  const why: Condition = {
    reason: "Verifying",
    message: `Node ${node.name} ${state}, and is being labelled as finished.`,
  };
  return doing(task, why, { intents: markFinished(node, task, labels, now) });
}

async function finishOnceHealthy(turn: NodeContext): Promise<StepResult> {
  const { task, move } = await awaitWorkloads(turn);
  return move ?? finish(turn, task);
}

/** Both times are the node's own. A renewal that has lapsed since proves nothing about now. */
function renewedSinceJob({ succeededAt, settleMs }: Run, renewTime: string, now: number): boolean {
  const renewedAt = Date.parse(renewTime);
  return succeededAt !== undefined && renewedAt >= succeededAt + SECOND + settleMs && now - renewedAt < NODE_LEASE_MS;
}

/** A round is dated before its reads, which may be slow. So the delay counts from the round after the Job's end was seen. */
function endOfDelay({ task: { run }, work, now }: NodeContext): number | undefined {
  if (run.settleMs === 0) return now;
  const seenBefore = work.active.some((stored) => stored.run.id === run.id && stored.run.step === "verify");
  return run.settledAt ?? (seenBefore ? now + run.settleMs : undefined);
}

export async function verifyNode(turn: NodeContext): Promise<StepResult> {
  const { node, now, work } = turn;
  const { run } = turn.task;
  if (doneMarkOf(node, turn.task.plan)?.run === run.id && !(STEP_MARK in node.annotations)) {
    return toStep(turn.task, "check", now);
  }
  if (isChore(run.part)) return finish(turn, turn.task);
  const intents = markStep(node, turn.task, false);
  const settledAt = endOfDelay(turn);
  if (settledAt === undefined || now < settledAt) {
    const message = `Node ${node.name} is verified after the Plan's postCompleteDelay of ${formatDuration(run.settleMs)}.`;
    const requeueAt = settledAt ?? now + SECOND;
    return doing(withRun(turn.task, { settledAt }), { reason: "Verifying", message }, { intents, requeueAt });
  }

  // Ready lingers for a while after a node has died, so it takes a renewal that came after the Job's end.
  const renewTime = (await turn.reader.read({ kind: "nodeLease", node: node.name }))?.renewTime ?? null;
  const heartbeat = run.heartbeat ?? { at: now, renewTime };
  const renewal = run.renewal?.renewTime === renewTime ? run.renewal : { at: now, renewTime };
  const task = withRun(turn.task, { heartbeat, renewal });
  const missing = await shortfall(
    turn,
    renewTime === null
      ? heartbeat.renewTime === null
      : (renewTime !== heartbeat.renewTime && now - renewal.at < NODE_LEASE_MS) || renewedSinceJob(run, renewTime, now),
  );
  if (!missing) return awaitReboot(turn, task, renewTime) ?? (await finishOnceHealthy({ ...turn, task }));

  const timeoutMs = verifyTimeoutMs(work.upgrade.resource.spec, installedBy(task));
  const deadline = fairDeadline(turn, heartbeat.at + timeoutMs);
  if (now >= deadline) {
    const installer = run.part ? "the Job's log" : "what the Plan's image installs";
    const remedy = missing.reason === "VersionMismatch" ? `${installer}, and at ` : "";
    const message = `Node ${node.name} ${missing.message}, ${formatDuration(timeoutMs)} after its upgrade Job ended. Look at ${remedy}its kubelet's service. If it only needs longer, raise strategy.verifyTimeout.`;
    return fail(task, { reason: missing.reason, message }, now);
  }
  const message = `The upgrade Job has ended, and node ${node.name} ${missing.message} so far.`;
  return doing(
    task,
    { reason: "Verifying", message },
    { intents, requeueAt: earliest(soon(turn, SECOND / 2), deadline) },
  );
}

export function succeeded(task: NodeTask): NodeTask {
  return {
    ...task,
    phase: "Succeeded",
    why: undefined,
    blocked: undefined,
    run: undefined,
    logs: undefined,
    earlierBaseline: undefined,
    ran: true,
  };
}

/** The node is done and back in service, and keeps its slot until the Upgrade's checks pass. */
export async function checkAfterNode(turn: NodeContext): Promise<StepResult> {
  const { task, node, gate, now, work } = turn;
  const intents = expiries(await turn.reader.read({ kind: "jobs", node: node.name }), task);
  if (intents.length > 0) return { task, intents };
  if (isChore(task.run.part)) return { task: succeeded(task) };

  const other = otherFailure(node, task);
  const kept = `Node ${node.name} stays cordoned, because Plan ${other?.plan} failed on it (${other?.reason}).`;
  const done = succeeded(other ? withWarning(task, kept) : task);
  if (gate.kind === "closed" && gate.forGood && gate.why.reason !== "RolloutFailed") return { task: done };
  const failing = await failingCheck(turn.reader, work.upgrade.resource.spec, now - task.run.stepAt, node.name);
  if (!failing) return { task: done };
  const { why } = failing;
  if (failing.timedOut) return { task: done, clusterFailure: why };
  return blockedBy(task, why, { requeueAt: backOff(now, task.run.stepAt, SECOND, 10 * SECOND) });
}
