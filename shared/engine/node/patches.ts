import type { Action } from "../../model/actions.ts";
import { type Labels, planLabel } from "../../model/labels.ts";
import {
  AUTOSCALER_MARK,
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
  type RunMark,
  STEP_MARK,
  type StepMark,
} from "../../model/marks.ts";
import { type NodeView, SCALE_DOWN_ANNOTATIONS } from "../../model/observations.ts";
import { isPreparatoryPart, isPull, parseRecipePlanName } from "../../model/recipe.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { compareToTarget } from "../../model/version.ts";
import { VERSION } from "../../product.ts";
import { isoTime } from "../../time/clock.ts";
import { changesSameAs } from "../way-back.ts";

// Every change that fleetroll makes to a Node. Each is one patch, conditional on the Node's resourceVersion, so a
// cordon and the mark that says whose it is always change together. A patch that would change nothing is left out.

/** Null removes a key. */
type Edits = Record<string, string | null>;

interface NodeEdits {
  unschedulable?: boolean;
  labels?: Edits;
  annotations: Edits;
}

export function markStep(node: NodeView, task: ActiveTask, cordon: boolean): Action[] {
  const annotations = stepEdits(node, task);
  if (cordon && !node.unschedulable)
    return patch(node, { unschedulable: true, annotations: { ...annotations, [CORDON_MARK]: task.run.id } });
  return patch(node, { annotations: cordonIsOurs(node) ? annotations : { ...annotations, [CORDON_MARK]: null } });
}

/** Uncordons a node that stays in progress, because its workloads are not back yet. */
export function markBackInService(node: NodeView, task: ActiveTask): Action[] {
  const cordon = uncordonEdits(node, keepsOwnCordon(node, task));
  return patch(node, { ...cordon, annotations: { ...cordon.annotations, ...stepEdits(node, task) } });
}

/** Uncordons a verified node, and records that it has finished the Plan. */
export function markFinished(node: NodeView, task: ActiveTask, labels: Labels, now: number): Action[] {
  const { run, hash } = task;
  const keep = keepsOwnCordon(node, task);
  const cordon = uncordonEdits(node, keep);
  // A node that is verified and back in service has no failure left.
  const failures = failureMarksOf(node).filter(({ part }) => !keep || (run.rollback && changesSameAs(part, run.part)));
  const fixed = [task.plan, ...failures.map(({ plan }) => plan)];
  const mark: DoneMark = {
    ...identifyRun(task),
    fleetroll: VERSION,
    at: isoTime(now),
    tick: run.tick,
    snapshot: task.snapshot,
    os: task.os,
    inspected: isPull(run.part) ? run.inspected : undefined,
    readySince: run.readySince ?? node.readySince,
  };
  const outdated = findOutdatedPlans(node, task);
  const verified = run.baseline?.workloads.length ? baselineMarkText({ ...run.baseline, hash, verifiedAt: now }) : null;
  return patch(node, {
    ...cordon,
    labels: { ...remove(outdated.map(planLabel)), ...labels },
    annotations: {
      ...cordon.annotations,
      ...remove(outdated.map(doneMarkKey)),
      ...changeEdits(mark),
      ...(run.baseline && { [BASELINE_MARK]: verified }),
      ...remove([...fixed.map(failureMarkKey), STEP_MARK]),
      [doneMarkKey(task.plan)]: JSON.stringify(mark),
    },
  });
}

/** For a run that did not succeed. The cordon stays if this run, or a failed one before it, may have changed the node. */
export function markReleased(node: NodeView, task: ActiveTask): Action[] {
  const { ending, stepAt, baseline, staticPods } = task.run;
  const failures = failureMarksOf(node);
  const stillOut = cordonIsInherited(node, task) || !node.ready;
  const touched = task.run.touched || (stillOut && failureMarkOf(node, task.plan)?.touched === true);
  const cordon = uncordonEdits(node, touched || (stillOut && failures.some((failure) => failure.touched)));
  const annotations: Edits = { ...cordon.annotations, [STEP_MARK]: null };
  // A failure keeps its baseline for the retry. A node that goes back to Pending is left with no mark.
  if (baseline && ending?.phase !== "Failed" && failures.length === 0 && !touched) annotations[BASELINE_MARK] = null;
  // A node that is skipped after it was changed is as unverified as one that failed.
  if (ending?.phase === "Failed" || (ending?.phase === "Skipped" && task.run.touched)) {
    const mark: FailureMark = {
      ...identifyRun(task),
      reason: ending.reason,
      message: ending.message,
      revision: task.revision,
      touched,
      staticPods: touched ? staticPods : undefined,
      at: isoTime(stepAt),
    };
    annotations[failureMarkKey(task.plan)] = JSON.stringify(mark);
  }
  return patch(node, { ...cordon, annotations });
}

// Whose cordon it is

/** The node has a cordon that this run will not lift. */
export function staysCordoned(node: NodeView, task: ActiveTask): boolean {
  return node.unschedulable && (!cordonIsOurs(node) || keepsOwnCordon(node, task));
}

/** Another Plan's failure, which this run's success does not fix. All of a recipe's Plans count as one. */
export function findOtherFailure(node: NodeView, { plan, run }: ActiveTask): FailureMark | undefined {
  const isFixed = (failure: FailureMark): boolean => failure.plan === plan || Boolean(failure.part && run.part);
  return cordonIsOurs(node) ? failureMarksOf(node).find((failure) => failure.touched && !isFixed(failure)) : undefined;
}

/** An earlier run left the cordon. If this run had to set it, a person had put the node back in service. */
function cordonIsInherited(node: NodeView, task: ActiveTask): boolean {
  return cordonIsOurs(node) && node.annotations[CORDON_MARK] !== task.run.id;
}

function keepsOwnCordon(node: NodeView, task: ActiveTask): boolean {
  // A download, or a new API server, does not fix a kubelet whose upgrade has failed.
  if (task.run.part !== undefined && !task.run.kubernetes) return true;
  return findOtherFailure(node, task) !== undefined && cordonIsInherited(node, task);
}

/** Lifts only fleetroll's own cordon. */
function uncordonEdits(node: NodeView, keep: boolean): NodeEdits {
  if (!cordonIsOurs(node)) return { annotations: { [CORDON_MARK]: null } };
  return keep ? { annotations: {} } : { unschedulable: false, annotations: { [CORDON_MARK]: null } };
}

// The marks

function identifyRun({ run, plan, version, hash, from }: ActiveTask): RunMark {
  const { part, restore, rollback, target, origin, saved } = run;
  return { run: run.id, plan, version, hash, from, part, restore, rollback, target, origin, saved };
}

function stepEdits(node: NodeView, task: ActiveTask): Edits {
  const { hash, os } = task;
  const { step, attempt, kubernetes, settleMs, tick, bootId, staticPods, baseline, part, revert: armed } = task.run;
  // What is seen of the node later stays out, or each change would cost a patch.
  const revert = armed && {
    afterMs: armed.afterMs,
    restoreSnapshot: armed.restoreSnapshot,
    readySince: armed.readySince,
  };
  const progress = { step, attempt, kubernetes, settleMs, tick, bootId, staticPods, revert, os };
  const mark: StepMark = { ...identifyRun(task), ...progress };
  const edits = { [STEP_MARK]: JSON.stringify(mark) };
  if (baseline) return { ...edits, [BASELINE_MARK]: baselineMarkText({ ...baseline, hash }) };
  // Remove an earlier run's unverified baseline, which a takeover would mistake for this run's.
  return isPreparatoryPart(part) || baselineMarkOf(node)?.verifiedAt !== undefined
    ? edits
    : { ...edits, [BASELINE_MARK]: null };
}

function changeEdits({ part, plan, version, fleetroll, at }: DoneMark): Edits {
  if (!part || isPreparatoryPart(part)) return {};
  const kubeadm = part === "node" ? undefined : version;
  return { [CHANGE_MARK]: JSON.stringify({ fleetroll, kubeadm, plan, version, at }) };
}

/** A recipe has Plans for every minor, and their marks would pile up over the years. */
function findOutdatedPlans(node: NodeView, task: ActiveTask): string[] {
  const { run, plan } = task;
  if (!run.part) return [];
  const current = run.kubernetes && !run.rollback ? parseRecipePlanName(plan) : undefined;
  return doneMarksOf(node).flatMap((mark) => {
    if (mark.plan !== plan && isUndone(mark, task)) return mark.plan;
    const earlier = current && mark.part && parseRecipePlanName(mark.plan);
    const sameHop = earlier && earlier.minor === current.minor && earlier.patch === current.patch;
    return earlier && (earlier.minor < current.minor || (sameHop && isPull(mark.part))) ? mark.plan : [];
  });
}

/** A rollback undoes the upgrades to newer versions, and the next upgrade undoes the rollback. */
function isUndone(mark: DoneMark, { run, version }: ActiveTask): boolean {
  const same = changesSameAs(mark.part, run.part);
  if (mark.rollback) return same;
  const newer = compareToTarget(mark.version, version) === "newer";
  return run.rollback === true && newer && (same || isPreparatoryPart(mark.part));
}

/**
 * A drained node looks idle, so autoscalers are asked to keep it while it is in progress. fleetroll's own mark lists the
 * annotations that it set, and only those are removed afterwards.
 */
function autoscalerEdits({ annotations, scaleDown }: NodeView, inProgress: boolean): Edits {
  const listed = annotations[AUTOSCALER_MARK]?.split(",");
  if (inProgress) {
    // If the read does not show these annotations, setting them could overwrite a user's own.
    const missing = listed || !scaleDown ? [] : SCALE_DOWN_ANNOTATIONS.filter((key) => !(key in scaleDown));
    if (missing.length === 0) return {};
    return { ...Object.fromEntries(missing.map((key) => [key, "true"])), [AUTOSCALER_MARK]: missing.join(",") };
  }
  if (!listed) return {};
  const own = SCALE_DOWN_ANNOTATIONS.filter((key) => listed.includes(key) && (scaleDown?.[key] ?? "true") === "true");
  return remove([...own, AUTOSCALER_MARK]);
}

function remove(keys: string[]): Edits {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

function patch(node: NodeView, wanted: NodeEdits): Action[] {
  const labels = Object.entries(wanted.labels ?? {}).filter(([key, value]) => (node.labels[key] ?? null) !== value);
  const marks = Object.entries(wanted.annotations).filter(([key, value]) => (node.annotations[key] ?? null) !== value);
  const unschedulable = wanted.unschedulable === node.unschedulable ? undefined : wanted.unschedulable;
  if (labels.length === 0 && marks.length === 0 && unschedulable === undefined) return [];
  const annotations = {
    ...Object.fromEntries(marks),
    ...(marks.some(([key]) => key === STEP_MARK) && autoscalerEdits(node, wanted.annotations[STEP_MARK] !== null)),
  };
  const { name, resourceVersion } = node;
  const changed = labels.length > 0 ? Object.fromEntries(labels) : undefined;
  return [{ kind: "patchNode", name, resourceVersion, unschedulable, labels: changed, annotations }];
}
