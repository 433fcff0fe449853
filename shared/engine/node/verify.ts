import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, failureMarksOf, STEP_MARK } from "../../model/marks.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ActiveTask, NodeTask, Run } from "../../model/records/node-task.ts";
import { distributionOfVersion } from "../../model/release.ts";
import { compareToTarget } from "../../model/version.ts";
import { SECOND } from "../../time/clock.ts";
import { failingCheck } from "../checks.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { Unverified } from "../conditions/node.ts";
import * as conditions from "../conditions/node.ts";
import { didNotReboot, rebooting } from "../conditions/os.ts";
import { apiServerVersion, findDownComponents, listVitalComponents, readComponents } from "../control-plane.ts";
import { finishLabels } from "../jobs/plan-steps.ts";
import { isServer } from "../roles.ts";
import { specOf, verifyTimeoutMs } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import { installedBy, type NodeContext, nextPoll, withGrace, withRun, withWarning } from "./context.ts";
import { expireEndedJobs } from "./job-state.ts";
import { findOtherFailure, markFinished, markStep } from "./patches.ts";
import { mustReboot } from "./prepare.ts";
import { blocked, done, failed, type StepResult, waiting } from "./results.ts";
import { checkRevertAfterJob, timeToRevertMs, withRevertOutlook } from "./revert.ts";

// The verify and check steps: prove that the node is alive at its new version, uncordon it, and run the checks.

const NODE_LEASE_MS = 40 * SECOND;
const RENEWAL_MS = 10 * SECOND;
const SHUTDOWN_MS = 30 * SECOND;

/** The node's mark moves on to `verify` only once there is something to wait for, which often saves a patch. */
function waitAndMark(node: NodeView, task: ActiveTask, condition: Condition, requeueAt?: number): StepResult {
  return waiting(task, condition, { actions: markStep(node, task, false), requeueAt });
}

export function awaitPostCompleteDelay({ task, node, active, now }: NodeContext): StepResult {
  const { id, settleMs } = task.run;
  if (settleMs === 0) return done(task);
  // `now` is from before this reconcile's reads, which may be slow. So the delay counts from the next reconcile.
  const stepIsStored = active.some(({ run }) => run.id === id && run.step === "verify");
  const settledAt = task.run.settledAt ?? (stepIsStored ? now + settleMs : undefined);
  if (settledAt !== undefined && now >= settledAt) return done(task);
  const condition = conditions.waitingForDelay(node.name, settleMs);
  return waitAndMark(node, withRun(task, { settledAt }), condition, settledAt ?? now + SECOND);
}

/** Done when the node is Ready, has shown a sign of life since its Job, and runs the target version. */
export async function awaitNodeReady(context: NodeContext): Promise<StepResult> {
  const { reader, node, upgrade, now } = context;
  const { run } = context.task;
  // A dead node still shows Ready for a while, so its Lease has to be renewed after the Job's end.
  const renewTime = (await reader.read({ kind: "nodeLease", node: node.name }))?.renewTime ?? null;
  const heartbeat = run.heartbeat ?? { at: now, renewTime };
  const renewal = run.renewal?.renewTime === renewTime ? run.renewal : { at: now, renewTime };
  const task = withRun(context.task, { heartbeat, renewal });
  const renewed =
    renewTime === null
      ? heartbeat.renewTime === null
      : (renewTime !== heartbeat.renewTime && now - renewal.at < NODE_LEASE_MS) || renewedSinceJob(run, renewTime, now);
  const problem = await findProblem(context, renewed);
  if (!problem) return done(task);

  const reverted = problem.kind === "kubeletVersion" ? await checkRevertAfterJob({ ...context, task }) : undefined;
  if (reverted) return reverted;

  // A node that is away keeps its slot until it has had the time to go back by itself.
  const away = problem.kind === "notReady" || problem.kind === "noHeartbeat";
  const timeoutMs = verifyTimeoutMs(upgrade.resource.spec, installedBy(task)) + (away ? timeToRevertMs(task) : 0);
  const deadline = withGrace(context, heartbeat.at + timeoutMs);
  if (now >= deadline) return failed(task, conditions.verifyTimedOut(task, problem, timeoutMs));
  const requeueAt = earliest(nextPoll(context, SECOND / 2), deadline);
  const condition = conditions.notVerifiedYet(node.name, problem);
  return waitAndMark(node, task, node.ready ? condition : withRevertOutlook(task, condition), requeueAt);
}

/** Both times are by the node's clock. A renewal that has expired since proves nothing. */
function renewedSinceJob({ succeededAt, settleMs }: Run, renewTime: string, now: number): boolean {
  const renewedAt = Date.parse(renewTime);
  return succeededAt !== undefined && renewedAt >= succeededAt + SECOND + settleMs && now - renewedAt < NODE_LEASE_MS;
}

async function findProblem(context: NodeContext, renewed: boolean): Promise<Unverified | undefined> {
  const { reader, task, node } = context;
  if (!node.ready) return { kind: "notReady" };
  if (!renewed) return { kind: "noHeartbeat" };
  const { kubernetes, part } = task.run;
  if (!kubernetes && !part) return undefined;
  const components = verifiesStaticPods(node, task.run) ? await readComponents(reader, [node]) : [];
  const actual = kubernetes ? node.kubeletVersion : apiServerVersion(node, components);
  // A newer version fails too: the image installs something else, and would skip minors on other nodes.
  if (compareToTarget(actual, task.version) !== "same")
    return { kind: kubernetes ? "kubeletVersion" : "apiServerVersion", actual, wanted: task.version };
  return await findStaticPodProblem(context, components);
}

/** Only a new boot ID shows that a node has rebooted. */
export function awaitNewBoot(context: NodeContext): StepResult {
  const { task, node, upgrade, now } = context;
  const { bootId, heartbeat } = task.run;
  if (!mustReboot(task)) return done(task);
  if (node.bootId !== undefined && node.bootId !== bootId)
    return done({ ...task, os: { ...task.os, rebooted: true, rebootDue: false, kernel: node.kernel } });
  const timeoutMs = verifyTimeoutMs(upgrade.resource.spec);
  const deadline = withGrace(context, (heartbeat?.at ?? now) + timeoutMs);
  if (now >= deadline) return failed(task, didNotReboot(node.name, timeoutMs));
  return waitAndMark(node, task, rebooting(node.name), earliest(nextPoll(context), now + 3 * SECOND, deadline));
}

/** A user's Plan may end by asking for a reboot, and the node stays Ready and renews its Lease while it shuts down. */
export function awaitReboot(context: NodeContext): StepResult {
  const { task, node, upgrade, now } = context;
  const { kubernetes, part, os, settleMs, heartbeat, renewal, bootId, succeededAt } = task.run;
  if (kubernetes || part || os || settleMs > 0 || !renewal?.renewTime || !heartbeat) return done(task);
  if (bootId !== undefined && node.bootId !== undefined && node.bootId !== bootId) return done(task);
  // If the pod did not say when it ended, that was within one renewal of the first Lease seen.
  const [renewedAt, first] = [Date.parse(renewal.renewTime), heartbeat.renewTime];
  const outlivedShutdown =
    succeededAt === undefined
      ? now - heartbeat.at >= SHUTDOWN_MS && (!first || renewedAt >= Date.parse(first) + RENEWAL_MS + SHUTDOWN_MS)
      : renewedAt >= succeededAt + SHUTDOWN_MS;
  if (outlivedShutdown) return done(task);

  const timeoutMs = Math.max(verifyTimeoutMs(upgrade.resource.spec), 2 * SHUTDOWN_MS);
  const deadline = withGrace(context, heartbeat.at + timeoutMs);
  if (now >= deadline) return failed(task, conditions.rebootTimedOut(node.name, timeoutMs));
  const requeueAt = earliest(nextPoll(context), now + 3 * SECOND, deadline);
  return waitAndMark(node, task, conditions.mayReboot(node.name, SHUTDOWN_MS), requeueAt);
}

/** One patch uncordons the node and labels it as finished. The step is done once a read shows that: see `isLabelled`. */
export async function uncordonAndLabel({ reader, task, node, plan, now }: NodeContext): Promise<StepResult> {
  const labels = plan ? finishLabels(plan, task.version, task.hash) : { [planLabel(task.plan)]: task.hash };
  // The Jobs are the evidence until the node is labelled, so they get their TTL only if the patch succeeds.
  const jobs = expireEndedJobs(await reader.read({ kind: "jobs", node: node.name }), task);
  return waiting(task, conditions.labelling(task), { actions: [...markFinished(node, task, labels, now), ...jobs] });
}

export function isLabelled(node: NodeView, task: ActiveTask): boolean {
  return doneMarkOf(node, task.plan)?.run === task.run.id && !(STEP_MARK in node.annotations);
}

export async function expireJobs({ reader, task, node }: NodeContext): Promise<StepResult> {
  const actions = expireEndedJobs(await reader.read({ kind: "jobs", node: node.name }), task);
  return actions.length > 0 ? { kind: "waiting", task, actions } : done(task);
}

/** A check that times out fails the cluster, and not this node. */
export async function runChecks(context: NodeContext): Promise<StepResult> {
  const { reader, task, node, gate, now } = context;
  if (isPreparatoryPart(task.run.part)) return done(task);
  const other = findOtherFailure(node, task);
  const checked = other ? withWarning(task, conditions.staysCordonedWarning(node.name, other)) : task;
  if (gate.kind === "closed" && gate.forGood && gate.why.reason !== "RolloutFailed") return done(checked);
  const failing = await failingCheck(reader, specOf(context), now - task.run.stepAt, node.name);
  if (!failing) return done(checked);
  if (failing.timedOut) return { kind: "done", task: checked, clusterFailure: failing.why };
  return blocked(task, failing.why, { requeueAt: backOff(now, task.run.stepAt, SECOND, 10 * SECOND) });
}

export function toSucceededTask(task: NodeTask): NodeTask {
  const cleared = { why: undefined, blocked: undefined, run: undefined, logs: undefined, earlierBaseline: undefined };
  return { ...task, ...cleared, phase: "Succeeded", ran: true };
}

// A server's static pods outlive a restart of its kubelet, so they are verified apart from the node.

type RunKind = Pick<Run, "kubernetes" | "part">;

function replacesPods({ kubeletVersion }: NodeView, when: "before-kubelet" | "after-kubelet"): boolean {
  return distributionOfVersion(kubeletVersion).staticPods === when;
}

/** What a user's Plan does to static pods is known only where the distribution replaces them by itself. */
function verifiesStaticPods(node: NodeView, { kubernetes, part }: RunKind): boolean {
  if (!isServer(node) || isPreparatoryPart(part)) return false;
  return part !== undefined || (kubernetes && replacesPods(node, "after-kubelet"));
}

/** The static pods that a node which starts now must show afterwards. A retry also expects those of the failed run. */
export async function listStaticPods(reader: ClusterReader, node: NodeView, run: RunKind): Promise<Run["staticPods"]> {
  if (!verifiesStaticPods(node, run)) return undefined;
  const own = (await readComponents(reader, [node])).filter((pod) => pod.node === node.name);
  const shown = replacesPods(node, "after-kubelet") ? own.map(({ name }) => name) : listVitalComponents(own);
  const names = [...new Set([...shown, ...failureMarksOf(node).flatMap(({ staticPods = [] }) => staticPods)])];
  return names.length > 0 || replacesPods(node, "before-kubelet") ? names : undefined;
}

/** For a node that has reached its target version. `all` has the static pods of every server. */
async function findStaticPodProblem(context: NodeContext, all: ComponentView[]): Promise<Unverified | undefined> {
  const { task, node } = context;
  const own = all.filter((pod) => pod.node === node.name);
  if (replacesPods(node, "after-kubelet")) {
    const etcd = await findNewerEtcd(context, all);
    for (const { name, tag } of own) {
      // All but etcd come from the kubelet's own image, tagged like `v1.34.3-rke2r1-build20251210`.
      const wanted = name === "etcd" ? etcd : node.kubeletVersion;
      // An image that is pinned by its digest has no version to compare.
      if (wanted && !["same", "unknown"].includes(compareToTarget(tag, wanted)))
        return { kind: "podVersion", pod: name, actual: tag, wanted };
    }
  }
  const [down] = findDownComponents(own);
  if (down) return { kind: "podNotReady", pod: down.name };
  // While a static pod is being replaced, the API does not show it.
  const expected = task.run.staticPods ?? (replacesPods(node, "before-kubelet") ? listVitalComponents(all) : []);
  const missing = expected.find((name) => !own.some((pod) => pod.name === name));
  return missing === undefined ? undefined : { kind: "podMissing", pod: missing };
}

/** A release may keep its etcd version. Only another server on the same release can show that it has a newer one. */
async function findNewerEtcd({ reader, node }: NodeContext, all: ComponentView[]): Promise<string | undefined> {
  const members = all.filter(({ name }) => name === "etcd");
  const own = members.find((member) => member.node === node.name);
  const newer = members.filter(({ tag }) => own && compareToTarget(own.tag, tag) === "older");
  if (newer.length === 0) return undefined;
  const servers = await reader.read({ kind: "nodes", which: "servers" });
  const peers = servers.filter(({ kubeletVersion }) => kubeletVersion === node.kubeletVersion);
  return newer.find((member) => peers.some(({ name }) => name === member.node))?.tag;
}
