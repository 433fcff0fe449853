import { digestOf } from "../../data/digest.ts";
import { JOB_STEPS, type JobManifest } from "../../model/job-manifest.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, NodeTask } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { failingCheck } from "../checks.ts";
import { toBlocked } from "../cluster-state.ts";
import { type ReconcileContext, revisionOf } from "../context.ts";
import { recentNodesUnhealthy } from "../health/cluster-health.ts";
import { damageSoFar } from "../health/flapping.ts";
import { holdsOthersBack, withBaselines } from "../health/start-together.ts";
import { inspectionOf } from "../node/inspection.ts";
import { jobOf } from "../node/launch-job.ts";
import { fail, phaseAt } from "../node/step-result.ts";
import { deadlineOf, stepsOf, termsOf } from "../node/steps.ts";
import { busyAmong } from "../other-tools.ts";
import { whyRefused } from "../refusals.ts";
import { mayBeDownTogether } from "../roles.ts";
import { retriesOf } from "../strategy.ts";
import { calendarGate } from "./gate.ts";
import { type Clearance, clearanceOf } from "./line.ts";
import { blocked, idleWhileUnhealthy, type Next, restAt, unwell } from "./next.ts";
import { type Lack, lackOfAdmission, lackOfSecrets } from "./provision.ts";

type Cleared = Extract<Clearance, { kind: "clear" }>;

function inOneWave(a: NodeTask, b: NodeTask): boolean {
  return a.plan === b.plan && a.server === b.server && a.rolloutId === b.rolloutId && a.hash === b.hash;
}

export function begun(
  work: Pick<ReconcileContext, "now" | "rollout" | "upgrade">,
  plan: Plan,
  cleared: Cleared,
): ActiveTask {
  const { now, rollout, upgrade } = work;
  const { task, node, onlyVerify, staticPods } = cleared;
  const toInspect = inspectionOf(plan, node, task.version) !== undefined;
  const step = onlyVerify ? "verify" : (stepsOf(plan, upgrade.resource.spec, toInspect)[0] ?? "upgrade");
  return {
    ...task,
    phase: phaseAt(step),
    from: node.kubeletVersion,
    why: { reason: "InProgress", message: `Node ${node.name} is starting.` },
    run: {
      ...termsOf(plan),
      deadlineMs: deadlineOf(plan, upgrade.resource.spec),
      // The time tells a retry from the run before it, so that no Job's name is used twice.
      id: digestOf([rollout.id, task.cluster, task.node, task.plan, now], 12),
      revision: task.revision,
      tick: rollout.tick,
      restore: upgrade.restored?.at,
      staticPods,
      ...{ step, stepAt: now, attempt: 1, spent: 0, touched: onlyVerify },
    },
  };
}

/** The Jobs that a node would get. A pull needs less than an upgrade that follows it. */
export function jobsToTry(
  work: Pick<ReconcileContext, "upgrade">,
  plan: Plan,
  task: ActiveTask,
  node: NodeView,
): JobManifest[] {
  const { spec } = work.upgrade.resource;
  const steps = task.run.step === "verify" ? [] : stepsOf(plan, spec);
  return JOB_STEPS.filter((step) => steps.includes(step) && (step !== "pull" || !steps.includes("upgrade"))).map(
    (step) => jobOf(task, plan, node, step, retriesOf(spec)),
  );
}

export function concurrencyZero(plan: string): Condition {
  return {
    reason: "ConcurrencyZero",
    message: `Plan ${plan} has concurrency: 0, so no node starts. Apply it with 1 or more.`,
  };
}

/** Planning again at once would spin if it kept coming out the same. */
function planAgain({ clusterRollout, now }: ReconcileContext): Next {
  const at = (clusterRollout.planned?.at ?? 0) + SECOND;
  return now >= at ? { kind: "plan" } : { kind: "hold", requeueAt: at };
}

/** Only planning sees a relabelled node or a rival's Plan. The larger the cluster, the more it costs and the rarer it is. */
function planIsOld({ clusterRollout: { planned }, now }: ReconcileContext): boolean {
  return planned !== undefined && now - planned.at > Math.max(2 * MINUTE, planned.total * SECOND);
}

function nextFor(work: ReconcileContext, lack: Exclude<Lack, { kind: "rejected" }>): Next {
  if (lack.kind === "changed") return planAgain(work);
  if (lack.kind === "blocked") return blocked(work, lack.why);
  const { refusal, slot } = work.clusterRollout;
  if (refusal && work.now < refusal.retryAt && lack.intents.some(({ kind }) => kind === refusal.action)) {
    return { ...blocked(work, whyRefused(refusal)), requeueAt: refusal.retryAt };
  }
  return slot ? { kind: "act", intents: lack.intents } : { kind: "ready" };
}

/** The first of those in line that are clear, as many as may be down together. */
async function choose(work: ReconcileContext, plan: Plan, line: NodeTask[]): Promise<Cleared[] | Next> {
  const clearances = await Promise.all(line.map((task) => clearanceOf(work, plan, task)));
  const aside = clearances.filter((clearance) => clearance.kind === "aside");
  if (aside.length > 0) {
    return {
      kind: "change",
      changes: aside.map(({ task, why }) => ({ before: task, after: { ...task, why, blocked: true } })),
    };
  }
  const servers = line[0]?.server ? await work.reader.read({ kind: "nodes", which: "servers", fresh: true }) : [];
  const down = new Set([...work.active, ...(await busyAmong(work.reader, servers))].map(({ node }) => node));
  const chosen: Cleared[] = [];
  for (const clearance of clearances) {
    if (clearance.kind !== "clear" || !mayBeDownTogether(down.add(clearance.node.name), servers)) break;
    chosen.push(clearance);
  }
  if (chosen.length > 0) return chosen;
  const [first] = clearances;
  if (first?.kind === "wait") return blocked(work, first.why);
  return first?.kind === "changed" ? planAgain(work) : { kind: "hold" };
}

async function admit(work: ReconcileContext, revision: Revision, chosen: Cleared[]): Promise<Next> {
  const { plan } = revision;
  const tried = chosen.map((cleared) => ({
    before: cleared.task,
    after: begun(work, plan, cleared),
    node: cleared.node,
  }));
  const [lacks, starting] = await Promise.all([
    Promise.all(
      tried.map(({ after, node }) =>
        lackOfAdmission(work.reader, plan, after.node, jobsToTry(work, plan, after, node)),
      ),
    ),
    withBaselines(work, work.clusterRollout.slot ? tried : []),
  ]);
  const lack = lacks.find((each) => each);
  const { before, after } = tried[lacks.indexOf(lack)] ?? {};
  if (lack && lack.kind !== "rejected") return nextFor(work, lack);
  if (!work.clusterRollout.slot) return { kind: "ready" };
  // A failure takes the way of any other, which leaves its mark on the node.
  if (lack && after) return { kind: "change", changes: [{ before, after: fail(after, lack.why, work.now).task }] };
  const changes = starting.map((each, index) => ({ before: tried[index]?.before, after: each }));
  return changes.length > 0 ? { kind: "change", changes } : { kind: "hold" };
}

/** Starts the nodes next in line. Without a slot it only reads, to find out whether asking for one is worth it. */
export async function startNodes(work: ReconcileContext, head: NodeTask): Promise<Next> {
  const { active, clusterRollout } = work;
  const revision = revisionOf(work, head.revision);
  const { plan } = revision;
  if (plan.spec.concurrency === 0) return toBlocked(concurrencyZero(head.plan));
  const free = (head.concurrency ?? plan.spec.concurrency) - active.length;
  if (free <= 0 || active.some((task) => !inOneWave(task, head))) return { kind: "hold" };
  const calendar = calendarGate(work, plan);
  if (calendar.kind === "closed") return restAt(work, calendar);

  if (planIsOld(work)) return { kind: "plan" };
  const damage = await damageSoFar(work);
  // The pipeline that this one was waiting for may have left a failure, which only planning reads.
  const waited =
    clusterRollout.why?.reason === "HeldByOther" && (clusterRollout.planned?.at ?? 0) <= clusterRollout.since;
  if (damage && waited) return planAgain(work);
  if (damage)
    return clusterRollout.slot ? { ...blocked(work, damage), keepSlot: clusterRollout.begun } : unwell(work, damage);
  if (active.some(holdsOthersBack)) return { kind: "hold" };
  const line = work.next.filter((task) => inOneWave(task, head) && !active.some(({ node }) => node === task.node));
  const chosen = await choose(work, plan, line.slice(0, clusterRollout.slot ? free : 1));
  if (!Array.isArray(chosen)) return chosen;

  // A node that has to wait for one in progress is asked about in every round, so nothing else is read for it.
  const first = chosen.slice(0, 1).map((cleared) => ({ after: begun(work, plan, cleared), node: cleared.node }));
  if (active.length > 0 && (await withBaselines(work, first)).length === 0) return { kind: "hold" };

  const unhealthy = await recentNodesUnhealthy(work, "all");
  if (unhealthy?.kind === "waiting" && clusterRollout.slot)
    return { ...idleWhileUnhealthy(unhealthy), ...toBlocked(unhealthy.why, unhealthy.requeueAt), keepSlot: true };
  if (unhealthy) return idleWhileUnhealthy(unhealthy);
  const failing = await failingCheck(work.reader, work.upgrade.resource.spec);
  if (failing) return (failing.saidNo ? unwell : blocked)(work, failing.why);
  const lack = await lackOfSecrets(work.reader, revision, head.version, head.hash);
  if (lack && lack.kind !== "rejected") return nextFor(work, lack);
  return await admit(work, revision, chosen);
}
