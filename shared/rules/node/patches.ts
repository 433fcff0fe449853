import type { Action } from "../../model/actions.ts";
import { isoTime } from "../../model/clock.ts";
import type { Labels } from "../../model/labels.ts";
import {
  CORDON_MARK,
  cordonIsOurs,
  type DoneMark,
  doneMarkKey,
  FAILURE_MARK,
  type FailureMark,
  failureMarkOf,
  STEP_MARK,
  type StepMark,
} from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { VERSION } from "../../model/product.ts";
import type { ActiveTask } from "../../model/records/task.ts";

// Every change to a node. Each is one patch, conditional on the node as it was read, and is left out if it would
// change nothing.

interface Wanted {
  unschedulable?: boolean;
  labels?: Labels;
  annotations: Record<string, string | null>;
}

function patch(node: NodeView, wanted: Wanted): Action[] {
  const labels = Object.entries(wanted.labels ?? {}).filter(([key, value]) => node.labels[key] !== value);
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
      annotations: Object.fromEntries(marks),
    },
  ];
}

function workOf({ run, plan, version, hash }: ActiveTask): Pick<StepMark, "run" | "plan" | "version" | "hash"> {
  return { run: run.id, plan, version, hash };
}

/** Records the step on the node, and cordons it if asked. */
export function markStep(node: NodeView, task: ActiveTask, cordon: boolean): Action[] {
  const { step, attempt, kubernetes, settleMs, tick } = task.run;
  const mark: StepMark = { ...workOf(task), step, attempt, from: task.from, kubernetes, settleMs, tick };
  const annotations: Wanted["annotations"] = { [STEP_MARK]: JSON.stringify(mark) };
  if (cordon && !node.unschedulable) {
    return patch(node, { unschedulable: true, annotations: { ...annotations, [CORDON_MARK]: task.run.id } });
  }
  return patch(node, { annotations: cordonIsOurs(node) ? annotations : { ...annotations, [CORDON_MARK]: null } });
}

function cordonAfter(node: NodeView, keep: boolean): Wanted {
  if (!cordonIsOurs(node)) return { annotations: { [CORDON_MARK]: null } };
  return keep ? { annotations: {} } : { unschedulable: false, annotations: { [CORDON_MARK]: null } };
}

/** Another Plan's failure, which this Plan's success does not mend. */
export function otherFailure(node: NodeView, plan: string): FailureMark | undefined {
  const failure = failureMarkOf(node);
  return failure?.touched && failure.plan !== plan && cordonIsOurs(node) ? failure : undefined;
}

/** The cordon was left by an earlier run. If this run had to set it, a person had put the node back in service. */
function cordonIsInherited(node: NodeView, task: ActiveTask): boolean {
  return cordonIsOurs(node) && node.annotations[CORDON_MARK] !== task.run.id;
}

function heldForOtherPlan(node: NodeView, task: ActiveTask): boolean {
  return otherFailure(node, task.plan) !== undefined && cordonIsInherited(node, task);
}

export function markFinished(node: NodeView, task: ActiveTask, labels: Labels, now: number): Action[] {
  const keep = heldForOtherPlan(node, task);
  const cordon = cordonAfter(node, keep);
  const done: DoneMark = {
    ...workOf(task),
    from: task.from,
    fleetroll: VERSION,
    at: isoTime(now),
    tick: task.run.tick,
  };
  return patch(node, {
    ...cordon,
    labels,
    annotations: {
      ...cordon.annotations,
      ...(keep ? {} : { [FAILURE_MARK]: null }),
      [STEP_MARK]: null,
      [doneMarkKey(task.plan)]: JSON.stringify(done),
    },
  });
}

/** This run, or a failed one before it, may have left the node's software half changed. */
export function isDamaged(node: NodeView, task: ActiveTask): boolean {
  return task.run.touched || (failureMarkOf(node)?.touched === true && (cordonIsInherited(node, task) || !node.ready));
}

export function markReleased(node: NodeView, task: ActiveTask): Action[] {
  const { ending, stepAt } = task.run;
  const touched = isDamaged(node, task);
  const cordon = cordonAfter(node, touched);
  const annotations: Wanted["annotations"] = { ...cordon.annotations, [STEP_MARK]: null };
  // A failure that changed nothing must not replace the one that the node is cordoned for.
  if (ending?.phase === "Failed" && (task.run.touched || !heldForOtherPlan(node, task))) {
    const { reason, message } = ending;
    const mark: FailureMark = {
      ...workOf(task),
      reason,
      message,
      revision: task.revision,
      touched,
      at: isoTime(stepAt),
    };
    annotations[FAILURE_MARK] = JSON.stringify(mark);
  }
  return patch(node, { ...cordon, annotations });
}
