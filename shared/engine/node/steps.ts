import type { NodeView } from "../../model/observations.ts";
import type { OsSettings } from "../../model/os.ts";
import type { NodePhase } from "../../model/phases.ts";
import type { Plan } from "../../model/plan.ts";
import { isKubeletPart, isPreparatoryPart, isPull } from "../../model/recipe.ts";
import type { ActiveTask, Step } from "../../model/records/node-task.ts";
import { plansOf, type UpgradeSpec } from "../../model/upgrade.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { stepStarted } from "../conditions/node.ts";
import { noBootId } from "../conditions/os.ts";
import { endedForRollback } from "../conditions/rollback.ts";
import { type ReconcileContext, revisionOf } from "../context.ts";
import type { Gate } from "../gate.ts";
import { classifyPrepare } from "../jobs/plan-steps.ts";
import { revertOf } from "../strategy.ts";
import { limitWebhookWait, type NodeDecision, toDecision } from "./actions.ts";
import { type NodeContext, nextPoll, type TaskContext, withRun } from "./context.ts";
import { awaitVolumes, cordonNode, evictPods } from "./drain.ts";
import { runJob, runUpgradeJob } from "./job.ts";
import { mustReboot } from "./prepare.ts";
import { findRemovalTaint, handleDeletedNode, releaseNode, startRelease, toReleasedTask } from "./release.ts";
import { blocked, done, type ForwardStep, failed, type StepResult, skipped, type Waiting } from "./results.ts";
import { observeRevert } from "./revert.ts";
import {
  awaitNewBoot,
  awaitNodeReady,
  awaitPostCompleteDelay,
  awaitReboot,
  expireJobs,
  isLabelled,
  runChecks,
  toSucceededTask,
  uncordonAndLabel,
} from "./verify.ts";
import { awaitWorkloads } from "./workloads.ts";

// A node's steps, in order. `stepNode` runs on every reconcile, and takes the node as far as it can go without waiting.
// The cluster chooses the node and its first step, in cluster/start-nodes.ts.
// The step is stored on the task. Its substeps are not: they run from the first each time, until one is not done.

type Substep = (context: NodeContext) => StepResult | Promise<StepResult>;

const STEPS: Record<ForwardStep, { phase: NodePhase; substeps: Substep[] }> = {
  // These three run while the node is still in service.
  pull: { phase: "Preparing", substeps: [(context) => runJob(context, "pull")] },
  snapshot: { phase: "Preparing", substeps: [(context) => runJob(context, "snapshot")] },
  prepare: { phase: "Preparing", substeps: [(context) => runJob(context, "prepare")] },

  drain: { phase: "Draining", substeps: [cordonNode, evictPods, awaitVolumes] },
  // A Plan that cordons without a drain does so here, just before the Job is created.
  upgrade: { phase: "Upgrading", substeps: [runUpgradeJob] },
  verify: {
    phase: "Verifying",
    substeps: [awaitPostCompleteDelay, awaitNodeReady, awaitNewBoot, awaitReboot, awaitWorkloads, uncordonAndLabel],
  },
  // The node is back in service, but counts as in progress until the Upgrade's checks pass.
  check: { phase: "Verifying", substeps: [expireJobs, runChecks] },
};

/** A Plan needs only some of these. `check` always follows. */
const ORDER = ["pull", "snapshot", "prepare", "drain", "upgrade", "verify"] as const;
type PlanStep = (typeof ORDER)[number];

/** The steps that a Plan needs. `inspect` asks for a pull even without pre-pulling, since a pull inspects its node. */
export function listSteps(plan: Plan, spec: UpgradeSpec, inspect = false): PlanStep[] {
  const { recipe, os } = plan;
  if (os) return listOsSteps(os);
  const part = recipe?.part;
  const { prePull = part !== undefined } = spec.strategy ?? {};
  const needed: Record<PlanStep, boolean> = {
    // A recipe pre-pulls with a Plan of its own.
    pull: isPull(part) || (prePull ? !part : inspect),
    snapshot: part === "snapshot",
    prepare: recipe
      ? recipe.rollback === true || (isKubeletPart(part) && revertOf(spec) !== undefined)
      : classifyPrepare(plan, plansOf(spec)).kind === "job",
    drain: plan.spec.drain !== undefined,
    upgrade: !isPreparatoryPart(part),
    verify: true,
  };
  return ORDER.filter((step) => needed[step]);
}

/** The updates are downloaded by `pull` and installed by `prepare`, which also finds out if `upgrade` must reboot. */
function listOsSteps({ updates, reboot }: OsSettings): PlanStep[] {
  return [
    ...(updates === "none" ? [] : (["pull"] as const)),
    ...(updates === "none" && reboot === "always" ? [] : (["prepare"] as const)),
    ...(reboot === "never" ? [] : (["drain", "upgrade"] as const)),
    "verify",
  ];
}

/** Advances one node in progress. Its actions must be sent by `sendBy`, while the cluster's Lease still holds. */
export async function stepNode(
  cluster: ReconcileContext,
  task: ActiveTask,
  gate: Gate,
  sendBy: number,
): Promise<NodeDecision> {
  const plan = task.run.revision === undefined ? undefined : revisionOf(cluster, task.run.revision).plan;
  const context: TaskContext = { ...cluster, task, plan, gate };
  const result = await unlessForbidden(runSteps(context), (forbidden) =>
    blocked(task, forbidden, { requeueAt: nextPoll(context) }),
  );
  return "kind" in result ? toDecision(context, result, sendBy) : result;
}

/** Runs steps until one has to wait, or the run is over. */
async function runSteps(context: TaskContext): Promise<Waiting | NodeDecision> {
  const node = await readNode(context);
  let task = node ? withRun(context.task, { removalTaint: findRemovalTaint(node) }) : context.task;
  while (true) {
    if (node) task = observeRevert({ ...context, task, node });
    const { step, ending } = task.run;
    let result = await runStep({ ...context, task }, node);
    if (node && result.kind === "waiting") result = await limitWebhookWait({ ...context, node }, result);
    switch (result.kind) {
      case "waiting":
        return result;
      case "done":
        if (ending) return { task: toReleasedTask(result.task, ending, node) };
        if (step === "check") return { task: toSucceededTask(result.task), clusterFailure: result.clusterFailure };
        task = enterStep(result.task, nextStep(context, result.task), context.now);
        break;
      case "failed":
      case "stopped":
        task = startRelease(result, context.now);
        break;
      case "again":
        task = result.step ? enterStep(result.task, result.step, context.now) : result.task;
    }
  }
}

async function runStep(context: TaskContext, node: NodeView | null): Promise<StepResult> {
  let { task } = context;
  const { step, ending } = task.run;
  // A run that failed or was stopped leaves the order above: `release` removes its Job, its marks and its cordon.
  if (ending) return await releaseNode(context, ending, node);
  if (!node) return await handleDeletedNode(context);
  if (step === "release") throw new Error(`Node ${task.node} is being released without an ending`);
  if (step === "verify" && isLabelled(node, task)) return done(task);
  if (holdsUpRollback(context, node)) return skipped(task, endedForRollback(node.name));
  if (step === "drain" && task.run.os && node.bootId === undefined) return failed(task, noBootId(node.name));
  // A pull or a snapshot changes nothing that could be verified.
  const substeps = step === "verify" && isPreparatoryPart(task.run.part) ? [uncordonAndLabel] : STEPS[step].substeps;

  let result = done(task);
  for (const substep of substeps) {
    result = await substep({ ...context, task, node });
    if (result.kind !== "done") break;
    task = result.task;
  }
  return result;
}

/** The release's own node is down or is being verified, which a bad release can drag out until its timeouts. */
function holdsUpRollback({ rollout, task: { run } }: TaskContext, node: NodeView): boolean {
  if (!rollout.rollback || run.rollback || !run.touched) return false;
  return run.step === "verify" || (run.step === "upgrade" && !node.ready);
}

function nextStep({ plan, upgrade }: TaskContext, task: ActiveTask): ForwardStep {
  const { step, part, os } = task.run;
  if (step === "verify") return "check";
  if (isPreparatoryPart(part) || (os && step === "prepare" && !mustReboot(task))) return "verify";
  // A run with no Plan has a closed gate, so any step but `verify` will send it back to Pending.
  const steps = plan ? listSteps(plan, upgrade.resource.spec) : ORDER.filter((each) => each !== "snapshot");
  const order: readonly Step[] = ORDER;
  return steps.find((each) => order.indexOf(each) > order.indexOf(step)) ?? "verify";
}

function enterStep(task: ActiveTask, step: ForwardStep, now: number): ActiveTask {
  const reset = { step, stepAt: now, attempt: 1, spent: 0, job: undefined, pods: undefined, refusal: undefined };
  // A node whose updates are installed is whole, so it can still be released before its reboot.
  const touched = task.run.touched && !(task.run.os && step === "drain");
  return {
    ...withRun(task, { ...reset, touched }),
    phase: phaseAt(step),
    why: stepStarted(task.node, step),
    blocked: undefined,
  };
}

export function phaseAt(step: ForwardStep): NodePhase {
  return STEPS[step].phase;
}

/** Null once the Node is deleted. A new Node of the same name is another node. */
async function readNode({ reader, task }: TaskContext): Promise<NodeView | null> {
  const cached = await reader.read({ kind: "node", name: task.node });
  const node = cached?.uid === task.uid ? cached : await reader.read({ kind: "node", name: task.node, fresh: true });
  return node?.uid === task.uid ? node : null;
}
