import { JOB_STEPS } from "../../model/job-manifest.ts";
import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, type StepMark, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isChore } from "../../model/recipe.ts";
import type { ActiveTask, TaskChange } from "../../model/records/node-task.ts";
import { MINUTE } from "../../time/clock.ts";
import { type ReconcileContext, revisionOf } from "../context.ts";
import { unverifiedBaseline } from "../health/baseline.ts";
import { jobNameOf } from "../node/launch-job.ts";
import { phaseAt, withRun } from "../node/step-result.ts";
import { deadlineOf, termsOf } from "../node/steps.ts";
import { isServer } from "../roles.ts";
import { jobTimeoutMs } from "../strategy.ts";

const UNKNOWN_PLAN_TERMS = { deadlineMs: 15 * MINUTE, ttlSeconds: 900 };

/** A recipe's Plans are known only by the tasks that have been planned. */
function revisionFor(
  { rollout, active, next }: ReconcileContext,
  { plan, version, part }: StepMark,
): string | undefined {
  if (!part)
    return rollout.plans.find((each) => !each.distribution && each.name === plan && each.version === version)?.revision;
  const planned = [...active, ...next].filter(({ rolloutId, revision }) => rolloutId === rollout.id && revision !== "");
  return planned.find((task) => task.plan === plan && task.version === version)?.revision;
}

function adopt(work: ReconcileContext, node: NodeView, mark: StepMark): ActiveTask {
  const { clusterRollout, rollout, now } = work;
  const { plan, version, hash, from, attempt, kubernetes, part, settleMs, tick } = mark;
  const revision = revisionFor(work, mark);
  const { spec } = work.upgrade.resource;
  const known = revision ? revisionOf(work, revision).plan : undefined;
  const terms = known
    ? { ...termsOf(known), deadlineMs: deadlineOf(known, spec) }
    : { ...UNKNOWN_PLAN_TERMS, ...(part && { deadlineMs: jobTimeoutMs(spec) }), kubernetes, part, settleMs };
  const step = mark.step === "release" || mark.step === "check" ? "verify" : mark.step;
  const task: ActiveTask = {
    ...{
      upgrade: clusterRollout.upgrade,
      cluster: clusterRollout.cluster,
      rolloutId: rollout.id,
      rank: "0000.0",
      after: [],
    },
    ...{
      node: node.name,
      uid: node.uid,
      server: isServer(node),
      plan,
      revision: revision ?? "",
      from,
      version,
      hash,
      part,
    },
    phase: phaseAt(step),
    since: now,
    why: { reason: "InProgress", message: `Node ${node.name} is taken over from another fleetroll.` },
    run: {
      ...terms,
      id: mark.run,
      revision,
      tick,
      restore: mark.restore,
      bootId: mark.bootId,
      staticPods: mark.staticPods,
      step,
      stepAt: now,
      attempt,
      spent: 0,
      touched: step === "verify" && !isChore(part),
      adopted: true,
      baseline: isChore(part) ? undefined : unverifiedBaseline(node, hash, now),
    },
  };
  const jobStep = JOB_STEPS.find((each) => each === step);
  if (!jobStep) return task;
  // The Job may have been made, so its name counts as used.
  return withRun(task, {
    job: { name: jobNameOf(task, jobStep), step: jobStep, at: now, confirmed: true, failedPods: 0 },
  });
}

/** For a node with no step mark. A run that was ending still has its result to record, unless another has finished the node. */
function isOvertaken({ run, plan, hash }: ActiveTask, node: NodeView): boolean {
  if (!run.ending) return run.step !== "check";
  const done = doneMarkOf(node, plan);
  if (done && done.run !== run.id && Date.parse(done.at) > run.stepAt) return true;
  return done?.hash === hash && done.tick === run.tick && node.labels[planLabel(plan)] === hash;
}

/**
 * The Lease is new, so another pipeline may have worked here meanwhile, and the nodes' marks know better than the
 * table. A run that it has finished or undone is dropped; one that it left under way is taken over where it stands.
 */
export async function takeOver(work: ReconcileContext): Promise<TaskChange[]> {
  const nodes = await work.reader.read({ kind: "nodes", which: "all", fresh: true });
  const own = new Map(work.active.map((task) => [task.node, task]));
  return nodes.flatMap((node): TaskChange[] => {
    const [before, mark] = [own.get(node.name), stepMarkOf(node)];
    // A namesake that has joined since says nothing of the node that was lost.
    if (before && before.uid !== node.uid && !mark) return [];
    if (!mark) return before && isOvertaken(before, node) ? [{ before }] : [];
    const { id, step, attempt, ending } = before?.run ?? {};
    // A node's mark says "upgrade" until there is something to wait for.
    const same = id === mark.run && attempt !== undefined && attempt >= mark.attempt && (step === mark.step || ending);
    return same || (id === mark.run && step === "verify") ? [] : [{ before, after: adopt(work, node, mark) }];
  });
}
