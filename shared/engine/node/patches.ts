import type { Action } from "../../model/actions.ts";
import { type Labels, planLabel } from "../../model/labels.ts";
import {
  BASELINE_MARK,
  baselineMarkOf,
  baselineMarkText,
  CHANGE_MARK,
  CORDON_MARK,
  cordonIsOurs,
  type DoneMark,
  doneMarkKey,
  doneMarksOf,
  type FailureMark,
  failureMarkKey,
  failureMarkOf,
  failureMarksOf,
  STEP_MARK,
  type StepMark,
} from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isChore, isPull, parseRecipePlanName } from "../../model/recipe.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { VERSION } from "../../product.ts";
import { isoTime } from "../../time/clock.ts";
import { autoscalerEdits } from "./autoscalers.ts";

// Every change to a node. Each is one patch, conditional on the node as it was read, and is left out if it would
// change nothing.

interface Wanted {
  unschedulable?: boolean;
  labels?: Record<string, string | null>;
  annotations: Record<string, string | null>;
}

function patch(node: NodeView, wanted: Wanted): Action[] {
  const labels = Object.entries(wanted.labels ?? {}).filter(([key, value]) => (node.labels[key] ?? null) !== value);
  const marks = Object.entries(wanted.annotations).filter(([key, value]) => (node.annotations[key] ?? null) !== value);
  const unschedulable = wanted.unschedulable === node.unschedulable ? undefined : wanted.unschedulable;
  if (labels.length === 0 && marks.length === 0 && unschedulable === undefined) return [];
  return [
    {
      kind: "patchNode",
      name: node.name,
      resourceVersion: node.resourceVersion,
      unschedulable,
      labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
      annotations: {
        ...Object.fromEntries(marks),
        ...(marks.some(([key]) => key === STEP_MARK) && autoscalerEdits(node, wanted.annotations[STEP_MARK] !== null)),
      },
    },
  ];
}

function workOf({
  run,
  plan,
  version,
  hash,
}: ActiveTask): Pick<StepMark, "run" | "plan" | "version" | "hash" | "part" | "restore"> {
  return { run: run.id, plan, version, hash, part: run.part, restore: run.restore };
}

/** A run with no baseline removes one that was never verified, which a takeover would mistake for its own. */
function baselineMark(node: NodeView, { run, hash }: ActiveTask): Wanted["annotations"] {
  if (run.baseline) return { [BASELINE_MARK]: baselineMarkText({ ...run.baseline, hash }) };
  return isChore(run.part) || baselineMarkOf(node)?.verifiedAt !== undefined ? {} : { [BASELINE_MARK]: null };
}

function stepMarks(node: NodeView, task: ActiveTask): Wanted["annotations"] {
  const { step, attempt, kubernetes, settleMs, tick, bootId, staticPods } = task.run;
  const { from } = task;
  const mark: StepMark = { ...workOf(task), step, attempt, from, kubernetes, settleMs, tick, bootId, staticPods };
  return { [STEP_MARK]: JSON.stringify(mark), ...baselineMark(node, task) };
}

/** Records the step on the node, and cordons it if asked. */
export function markStep(node: NodeView, task: ActiveTask, cordon: boolean): Action[] {
  const annotations = stepMarks(node, task);
  if (cordon && !node.unschedulable) {
    return patch(node, { unschedulable: true, annotations: { ...annotations, [CORDON_MARK]: task.run.id } });
  }
  return patch(node, { annotations: cordonIsOurs(node) ? annotations : { ...annotations, [CORDON_MARK]: null } });
}

function cordonAfter(node: NodeView, keep: boolean): Wanted {
  if (!cordonIsOurs(node)) return { annotations: { [CORDON_MARK]: null } };
  return keep ? { annotations: {} } : { unschedulable: false, annotations: { [CORDON_MARK]: null } };
}

/** Another Plan's failure, which this run's success does not mend. A recipe's Plans are one upgrade under many names. */
export function otherFailure(node: NodeView, { plan, run }: ActiveTask): FailureMark | undefined {
  const mends = (failure: FailureMark): boolean => failure.plan === plan || Boolean(failure.part && run.part);
  return cordonIsOurs(node) ? failureMarksOf(node).find((failure) => failure.touched && !mends(failure)) : undefined;
}

/** The cordon was left by an earlier run. If this run had to set it, a person had put the node back in service. */
function cordonIsInherited(node: NodeView, task: ActiveTask): boolean {
  return cordonIsOurs(node) && node.annotations[CORDON_MARK] !== task.run.id;
}

function heldForOtherPlan(node: NodeView, task: ActiveTask): boolean {
  return otherFailure(node, task) !== undefined && cordonIsInherited(node, task);
}

/** A recipe has Plans for every minor, and their marks would pile up over the years. */
function outdatedBy(node: NodeView, { run, plan }: ActiveTask): string[] {
  const stop = run.part && run.kubernetes ? parseRecipePlanName(plan) : undefined;
  if (!stop) return [];
  return doneMarksOf(node).flatMap((mark) => {
    const own = mark.part && parseRecipePlanName(mark.plan);
    const sameStop = own?.minor === stop.minor && own.patch === stop.patch;
    return own && (own.minor < stop.minor || (sameStop && isPull(mark.part))) ? mark.plan : [];
  });
}

function changeMark({ part, plan, version, fleetroll, at }: DoneMark): Wanted["annotations"] {
  if (!part || isChore(part)) return {};
  const kubeadm = part === "node" ? undefined : version;
  return { [CHANGE_MARK]: JSON.stringify({ fleetroll, kubeadm, plan, version, at }) };
}

function keepsOwnCordon(node: NodeView, task: ActiveTask): boolean {
  // Fetching something, or moving the API server, does not mend a kubelet whose upgrade has failed.
  const beside = task.run.part !== undefined && !task.run.kubernetes;
  return beside || heldForOtherPlan(node, task);
}

/** The node has a cordon that this run will not lift. */
export function staysCordoned(node: NodeView, task: ActiveTask): boolean {
  return node.unschedulable && (!cordonIsOurs(node) || keepsOwnCordon(node, task));
}

/** Uncordons a node that stays in progress, because its workloads have yet to come back. */
export function markBackInService(node: NodeView, task: ActiveTask): Action[] {
  const cordon = cordonAfter(node, keepsOwnCordon(node, task));
  return patch(node, { ...cordon, annotations: { ...cordon.annotations, ...stepMarks(node, task) } });
}

function verifiedBaseline({ run: { baseline }, hash }: ActiveTask, now: number): Wanted["annotations"] {
  if (!baseline) return {};
  return {
    [BASELINE_MARK]: baseline.workloads.length > 0 ? baselineMarkText({ ...baseline, hash, verifiedAt: now }) : null,
  };
}

export function markFinished(node: NodeView, task: ActiveTask, labels: Labels, now: number): Action[] {
  const keep = keepsOwnCordon(node, task);
  const cordon = cordonAfter(node, keep);
  // A node that is verified and back in service has no failure left to be held against it.
  const mended = [task.plan, ...(keep ? [] : failureMarksOf(node).map(({ plan }) => plan))];
  const done: DoneMark = {
    ...workOf(task),
    from: task.from,
    fleetroll: VERSION,
    at: isoTime(now),
    tick: task.run.tick,
    snapshot: task.snapshot,
    inspected: isPull(task.run.part) ? task.run.inspected : undefined,
    readySince: task.run.readySince ?? node.readySince,
  };
  const outdated = outdatedBy(node, task);
  return patch(node, {
    ...cordon,
    labels: { ...Object.fromEntries(outdated.map((plan) => [planLabel(plan), null])), ...labels },
    annotations: {
      ...cordon.annotations,
      ...Object.fromEntries(outdated.map((plan) => [doneMarkKey(plan), null])),
      ...changeMark(done),
      ...verifiedBaseline(task, now),
      ...Object.fromEntries(mended.map((plan) => [failureMarkKey(plan), null])),
      [STEP_MARK]: null,
      [doneMarkKey(task.plan)]: JSON.stringify(done),
    },
  });
}

export function markReleased(node: NodeView, task: ActiveTask): Action[] {
  const { ending, stepAt } = task.run;
  // This run, or a failed one before it, may have left the node's software half changed.
  const stillOut = cordonIsInherited(node, task) || !node.ready;
  const touched = task.run.touched || (stillOut && failureMarkOf(node, task.plan)?.touched === true);
  const cordon = cordonAfter(node, touched || (stillOut && failureMarksOf(node).some((failure) => failure.touched)));
  const annotations: Wanted["annotations"] = { ...cordon.annotations, [STEP_MARK]: null };
  // A failure keeps the baseline for whoever retries it. A node that is given back is left with no mark.
  const failed = ending?.phase === "Failed" || failureMarksOf(node).length > 0;
  if (task.run.baseline && !failed && !touched) annotations[BASELINE_MARK] = null;
  // A node that is skipped after it was changed is as unverified as one that failed.
  if (ending?.phase === "Failed" || (ending?.phase === "Skipped" && task.run.touched)) {
    const { reason, message } = ending;
    const mark: FailureMark = {
      ...workOf(task),
      reason,
      message,
      revision: task.revision,
      touched,
      staticPods: touched ? task.run.staticPods : undefined,
      at: isoTime(stepAt),
    };
    annotations[failureMarkKey(task.plan)] = JSON.stringify(mark);
  }
  return patch(node, { ...cordon, annotations });
}
