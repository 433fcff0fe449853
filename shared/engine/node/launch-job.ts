import { CGROUP_V1 } from "../../distributions/hard-stops.ts";
import { distributionNamed } from "../../model/distributions.ts";
import { flavorOfImage } from "../../model/image.ts";
import type { JobManifest, JobStep } from "../../model/job-manifest.ts";
import { doneMarksOf } from "../../model/marks.ts";
import type { JobPodView, JobView, NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { parseVersion } from "../../model/version.ts";
import { SECOND } from "../../time/clock.ts";
import { jobRunning, jobUnconfirmed, relaunchForbidden, relaunchWaits, waitingForOtherJob } from "../conditions/job.ts";
import { nodeNotReady } from "../conditions/node.ts";
import { armedTooLongAgo } from "../conditions/revert.ts";
import { EXIT, type Inspection } from "../jobs/node-scripts.ts";
import { buildJob, isPullJob, jobName, onlyPullsImage } from "../jobs/plan-job.ts";
import { whyRefused } from "../refusals.ts";
import { isServer } from "../roles.ts";
import { retriesOf } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { cordons, type NodeContext, nextPoll, progressOf, runDeadlineMs, scriptInputOf, withRun } from "./context.ts";
import { checkCanDisrupt, exceedsQuorum, findServersDown } from "./hazards.ts";
import { deleteJob, isUnfinishedPod, type NodeJobs, tookEffect } from "./job-state.ts";
import { markStep } from "./patches.ts";
import { again, backToPending, blocked, checkGate, failed, type StepResult, waiting } from "./results.ts";
import { mayHaveExpired, withRevert } from "./revert.ts";

// Creates the Job of a step, once it is safe to.

/** The Job controller takes a second to complete a Job whose pod has succeeded. Much longer is an obstacle. */
const HANDOVER_MS = 30 * SECOND;
const LEFTOVER_PULL_MS = 3 * SECOND;

export function stepJobName({ node, plan, run }: ActiveTask, step: JobStep): string {
  return jobName({ runId: run.id, node, plan, step, attempt: run.attempt });
}

export function buildStepJob(
  task: ActiveTask,
  plan: Plan,
  node: NodeView,
  step: JobStep,
  retries: number,
): JobManifest {
  const { version, hash, run } = task;
  const inspection = inspectionAt(step, task, plan, node);
  const backoffLimit = onlyPullsImage(step, run) && !inspection ? 0 : Math.max(0, retries - run.spent);
  const name = stepJobName(task, step);
  const limits = { backoffLimit, deadlineMs: run.deadlineMs };
  return buildJob({ plan, version, hash, node, step, name, inspection, run: scriptInputOf(task), ...limits });
}

export async function launchJob(context: NodeContext, step: JobStep, seen: NodeJobs): Promise<StepResult> {
  const { task, node, plan, upgrade, now } = context;
  const { run } = task;
  const stop = await (run.touched ? checkCanRelaunch(context) : checkCanLaunch(context, step));
  if (stop) return stop;
  if (!plan) throw new Error(`The gate is open for node ${node.name}, whose Plan is unknown`);
  // Somebody has uncordoned the node since its drain. Go back only before the first Job, so that no name is reused.
  if (step === "upgrade" && plan.spec.drain && !node.unschedulable && !run.job && run.attempt === 1)
    return again(task, "drain");

  const other = seen.jobs.find((job) => !job.verdict && !job.deleting)?.name ?? seen.pods.find(isUnfinishedPod)?.job;
  if (other !== undefined) return awaitOtherJob(context, other, seen);
  // If the request were sent twice, and the Job deleted in between, the second would run beside the first one's pod.
  if (run.job && run.unsettled && now < run.unsettled.until) {
    const requeueAt = earliest(nextPoll(context), run.unsettled.until);
    return waiting(task, jobUnconfirmed(node.name, run.job.name), { requeueAt });
  }
  if (run.refusal?.action === "createJob" && run.deadlineMs !== undefined && now >= run.stepAt + run.deadlineMs)
    return failed(task, whyRefused(run.refusal));

  const { spec } = upgrade.resource;
  const at = run.refusal && run.job && now < run.refusal.retryAt ? run.job.at : now;
  const inspects = inspectionAt(step, task, plan, node) && true;
  const record = { name: stepJobName(task, step), step, at, confirmed: false, failedPods: 0, inspects };
  // Our own script reboots once in a run, however many Jobs that takes.
  const bootId = step === "upgrade" ? ((run.os && run.bootId) ?? node.bootId) : undefined;
  const armed = step === "upgrade" && !run.touched ? withRevert(task, { at: now, readySince: node.readySince }) : task;
  const launched = withRun(armed, { deadlineMs: runDeadlineMs(plan, spec), bootId, job: record });
  const job = buildStepJob(launched, plan, node, step, retriesOf(spec));
  return waiting(launched, jobRunning(task, record), {
    actions: [...markStep(node, launched, step === "upgrade" && cordons(plan)), { kind: "createJob", job }],
  });
}

async function checkCanLaunch(context: NodeContext, step: JobStep): Promise<StepResult | undefined> {
  const { reader, task, node } = context;
  if (await tookEffect(reader, task, node)) return again(withRun(task, { touched: true }));
  if (step !== "upgrade") return checkGate(context);
  if (mayHaveExpired(task, context.now)) return backToPending(task, armedTooLongAgo(node.name));
  return await checkCanDisrupt(context);
}

/** For a node whose upgrade has started, and whose Job was lost. It can no longer go back to Pending. */
async function checkCanRelaunch(context: NodeContext): Promise<StepResult | undefined> {
  const { reader, task, node, gate, active } = context;
  if (task.run.kubernetes && progressOf(task, node) !== "older") return again(task, "verify");
  if (gate.kind === "closed") {
    const condition = relaunchForbidden(node.name, gate.why, gate.forGood === true);
    return gate.forGood ? failed(task, condition) : blocked(task, condition, { requeueAt: gate.changesAt });
  }
  if (gate.kind !== "open" || !isServer(node)) return checkGate(context);

  // Servers in progress together need not wait for each other, as long as the quorum allows them all.
  const servers = await reader.read({ kind: "nodes", which: "servers", fresh: true });
  const tooMany = await exceedsQuorum(context);
  const excused = [node.name, ...(tooMany ? [] : active.map((other) => other.node))];
  const down = (await findServersDown(reader, node, servers)).find((hazard) => !excused.includes(hazard.node));
  const requeueAt = nextPoll(context);
  if (down) return blocked(task, relaunchWaits(node.name, { down }), { requeueAt });
  // Of two servers that both need another Job, the first by name goes ahead.
  const goesAhead = ({ node: name, run }: ActiveTask): boolean =>
    name !== node.name && run.step === "upgrade" && (run.job !== undefined || (run.touched && name < node.name));
  const ahead = tooMany ? active.find(goesAhead) : undefined;
  return ahead && waiting(task, relaunchWaits(node.name, { ahead: ahead.node }), { requeueAt });
}

/** A node never has two unfinished Jobs. */
function awaitOtherJob(context: NodeContext, other: string, { jobs, pods }: NodeJobs): StepResult {
  const { task, node, now } = context;
  // No pod ends on a node that is down.
  if (!node.ready && !task.run.touched) return backToPending(task, nodeNotReady(node.name, isServer(node)));
  const waitedMs = now - task.run.stepAt;
  // A pull is done once its container has started, so one that keeps running is deleted.
  const isLeftoverPull = ({ name, deleting }: JobView): boolean =>
    isPullJob(name) && !deleting && pods.some((pod) => pod.job === name && isUnfinishedPod(pod));
  const actions = waitedMs < LEFTOVER_PULL_MS ? [] : jobs.filter(isLeftoverPull).map(deleteJob);
  const options = { actions, requeueAt: nextPoll(context, SECOND / 2) };
  return (waitedMs > HANDOVER_MS ? blocked : waiting)(task, waitingForOtherJob(node.name, other), options);
}

// An inspection is a read-only script that looks for what would make the upgrade break the node. A pull runs it, before
// any cordon. A pull may be skipped, so the upgrade container runs it first on a node that no pull has passed.

export function chooseInspection(plan: Plan, node: NodeView, target: string): Inspection | undefined {
  const distribution = flavorOfImage(plan.spec.upgrade.image);
  const upgrades = plan.recipe ? ["image", "node"].includes(plan.recipe.part) : isKubernetesUpgrade(plan);
  if (!distribution || !upgrades || node.labels["kubernetes.io/os"] === "windows") return undefined;
  const { installer } = distributionNamed(distribution);
  const inspections = installer.kind === "image" ? installer.inspections : undefined;
  const checks: Inspection["checks"] = [];
  if (inspections?.cgroups && mayFailOnCgroupV1(node, target)) checks.push("cgroups");
  // A Plan with its own command may well upgrade the packages itself.
  if (inspections?.package && !plan.spec.upgrade.command?.length) checks.push("package");
  return checks.length > 0 ? { distribution, checks } : undefined;
}

/** A kubelet that runs on cgroup v1 with `fail-cgroupv1` must have it set to false, and so will keep running. */
function mayFailOnCgroupV1({ kubeletVersion, kubeletFlags }: NodeView, target: string): boolean {
  const [from, to] = [parseVersion(kubeletVersion)?.minor, parseVersion(target)?.minor];
  const crosses = from !== undefined && to !== undefined && from < CGROUP_V1.minor && to >= CGROUP_V1.minor;
  return crosses && !kubeletFlags?.includes("fail-cgroupv1");
}

function inspectionAt(step: JobStep, task: ActiveTask, plan: Plan, node: NodeView): Inspection | undefined {
  const { run, version } = task;
  const passed = run.inspected || doneMarksOf(node).some((mark) => mark.inspected && mark.version === version);
  return step === "pull" || (step === "upgrade" && !passed) ? chooseInspection(plan, node, version) : undefined;
}

/** The upgrade's only pod stopped at its inspection. A user's own command may exit with any code, so it proves nothing. */
export function refusedBeforeUpgrade({ attempt, job }: Run, plan: Plan | undefined, pods: JobPodView[]): boolean {
  if (!job?.inspects || job.step !== "upgrade" || !plan || plan.spec.upgrade.command?.length) return false;
  return attempt === 1 && job.failedPods <= 1 && job.podsSeen === 1 && pods[0]?.exitCode === EXIT.refused;
}
