import { EXIT } from "../shared/engine/jobs/node-scripts.ts";
import { BUILD_PREFIXES } from "../shared/model/distributions.ts";
import { hasFinished } from "../shared/model/workload.ts";
import { MINUTE, SECOND } from "../shared/time/clock.ts";
import { k3sUpgradeRefusal, runKubeadm } from "./distributions.ts";
import { noticeEnd } from "./job-controller.ts";
import { crash, reboot, setVersion } from "./nodes.ts";
import { type ActiveScript, aboutJob, type Job, type JobPod, keyOf, type Node, type Warning } from "./objects.ts";
import type { World } from "./world.ts";

// The scheduler and the kubelet, for a Job's pod.

const EXIT_AFTER_REBOOT = 255;
const OS_REBOOT = { afterMs: 5 * SECOND, forMs: MINUTE, noticedAfterMs: 40 * SECOND };
const KUBERNETES_TAG = new RegExp(String.raw`^(v1\.\d+\.\d+)(-rc\.?\d+)?(?:-((?:${BUILD_PREFIXES})\d+))?$`);

/** Where several scripts match, the newest wins. */
export function takeScript(world: World, { node, template }: Job): ActiveScript | undefined {
  const script = world.scripts.findLast(
    ({ node: wanted = node, step = "upgrade", plan = template.plan, times = Infinity, uses }) =>
      wanted === node && (step === "*" || step === template.step) && plan === template.plan && uses < times,
  );
  if (script) script.uses++;
  return script;
}

export function runPod(world: World, pod: JobPod): void {
  const { script, job } = pod.run;
  const scheduled = (): boolean => world.nodes.has(pod.node);
  const kubeletRuns = (): boolean => world.kubeletRuns(pod.node);
  const missingSecret = (): string | undefined =>
    job.template.requiredSecrets.find((name) => !world.secrets.has(keyOf({ namespace: pod.namespace, name })));
  const pulled = (): boolean => !script?.imagePull || script.released;

  /** Continues once the condition is true, unless the pod has been deleted by then. */
  function waitFor(condition: () => boolean, waiting: Warning | undefined, proceed: () => void): void {
    const deleted = (): boolean => pod.deletionAt !== undefined;
    if (!deleted() && !condition()) {
      pod.run.waiting = waiting;
      world.changed();
    }
    world.whenUnless(deleted, condition, proceed);
  }

  function bind(): void {
    pod.bound = true;
    pod.run.waiting = undefined;
    world.timeline.after(world.timings.podStartMs, () => waitFor(kubeletRuns, undefined, mount));
  }

  function mount(): void {
    if (script?.injected === "init") {
      waitFor(() => false, { reason: "PodInitializing", message: "" }, pull);
      return;
    }
    const missing = missingSecret();
    if (missing !== undefined) {
      const message = `MountVolume.SetUp failed for volume "secret-${missing}" : secret "${missing}" not found`;
      world.warn(pod, "FailedMount", message);
    }
    waitFor(() => missingSecret() === undefined, { reason: "ContainerCreating", message: "" }, pull);
  }

  function pull(): void {
    const backOff = { reason: "ImagePullBackOff", message: `Back-off pulling image "${job.template.image}"` };
    if (!pulled()) world.warn(pod, "Failed", `Failed to pull image "${job.template.image}"`);
    const canStart = (): boolean => pulled() && kubeletRuns();
    waitFor(canStart, backOff, () => start(world, pod));
  }

  const count = world.nodes.size;
  const message = `0/${count} nodes are available: ${count} node(s) didn't satisfy plugin(s) [NodeAffinity].`;
  if (!scheduled()) world.warn(pod, "FailedScheduling", message);
  const full = { reason: "Unschedulable", message: `0/${count} nodes are available: 1 Too many pods.` };
  const fits = (): boolean => !script?.noRoom || script.released;
  waitFor(scheduled, { reason: "Unschedulable", message }, () => waitFor(fits, full, bind));
}

function start(world: World, pod: JobPod): void {
  const { run } = pod;
  pod.phase = "Running";
  run.started = true;
  run.waiting = undefined;
  world.record({ type: "podStarted", pod: pod.name, ...aboutJob(run.job) });
  world.changed();

  let worked = false;
  const deleted = (): boolean => pod.deletionAt !== undefined;
  const ended = (): boolean => run.killed === true || (worked && (!run.script?.hold || run.script.released));
  const cancel = world.timeline.after(run.script?.runMs ?? world.jobMs, () => {
    worked = true;
    world.recheck();
  });
  world.when(
    () => deleted() || (ended() && world.kubeletRuns(pod.node)),
    () => {
      cancel();
      if (!deleted()) finish(world, pod);
    },
  );
  beginOutages(world, pod, "start");
}

/** What a kubelet reports once that image tag is installed. Undefined if it is no version of Kubernetes. */
function reportedVersion(tag: string | undefined): string | undefined {
  const [, release, candidate = "", build] = KUBERNETES_TAG.exec(tag ?? "") ?? [];
  if (release === undefined) return undefined;
  // Only RKE2 builds its candidates from the final release's kubelet.
  return `${release}${build?.startsWith("rke2") ? "" : candidate}${build === undefined ? "" : `+${build}`}`;
}

/** The exit code and the lines of a container that ends before it has done anything. */
function findRefusal({ template, fatalExitCodes }: Job, node: Node): { code: number; logs: string[] } | undefined {
  const { reverted } = node;
  if (reverted && reverted.run === template.run && fatalExitCodes.includes(EXIT.reverted))
    return { code: EXIT.reverted, logs: reverted.logs };
  const line = template.step === "upgrade" ? k3sUpgradeRefusal(template.image, node.version) : undefined;
  return line === undefined ? undefined : { code: 1, logs: [line] };
}

function finish(world: World, pod: JobPod): void {
  const { script, job, killed } = pod.run;
  const node = world.nodes.get(pod.node);
  const refusal = node && findRefusal(job, node);
  pod.run.refusal = refusal?.logs;
  const exitCode = killed
    ? EXIT_AFTER_REBOOT
    : (refusal?.code === EXIT.reverted ? 0 : script?.exitCode) || (refusal?.code ?? 0);
  if (node && exitCode === 0 && script?.crashes && job.template.step === "upgrade") {
    crash(world, node, script.crashes);
    // Only a kubelet that runs can report the pod's end.
    world.whenUnless(
      () => pod.deletionAt !== undefined,
      () => world.kubeletRuns(node.name),
      () => endPod(world, pod, 0),
    );
  } else {
    if (node && exitCode === 0) takeEffect(world, node, pod);
    if (script?.injected === "sidecar" && !killed) {
      pod.run.exitCode = exitCode;
      world.changed();
    } else endPod(world, pod, exitCode);
  }
  beginOutages(world, pod, "end");
}

function takeEffect(world: World, node: Node, { run: { script, job } }: JobPod): void {
  const { step, plan, run, revertAfterMs, patchesOs } = job.template;
  if (revertAfterMs !== undefined) node.timer = revertAfterMs > 0 ? { run, afterMs: revertAfterMs } : undefined;
  if (step !== "upgrade" || script?.keepVersion) return;
  node.timer = undefined;
  if (patchesOs && node.rebootedIn !== run && !script?.reboot) {
    node.rebootedIn = run;
    world.timeline.after(OS_REBOOT.afterMs, () => reboot(world, node, OS_REBOOT));
  }
  const version = script?.version ?? reportedVersion(job.template.version);
  if (version && !runKubeadm(world, node, plan, version)) setVersion(world, node, version);
}

export function endPod(world: World, pod: JobPod, exitCode: number): void {
  if (hasFinished(pod)) return;
  pod.phase = exitCode === 0 ? "Succeeded" : "Failed";
  if (pod.run.started) {
    pod.run.exitCode = exitCode;
    world.record({ type: "podEnded", pod: pod.name, exitCode, ...aboutJob(pod.run.job) });
  }
  world.changed();
  noticeEnd(world, pod.run.job, pod);
}

function beginOutages(world: World, pod: JobPod, moment: "start" | "end"): void {
  const { reboot: restart, apiAway } = pod.run.script ?? {};
  const begin = (afterMs: number | undefined, outage: () => void): void => {
    if (afterMs) world.timeline.after(afterMs, outage);
    else outage();
  };
  if (restart && (restart.from ?? "end") === moment) {
    begin(restart.afterMs, () => {
      const node = world.nodes.get(pod.node);
      if (node) reboot(world, node, restart);
    });
  }
  if (apiAway && (apiAway.from ?? "start") === moment)
    begin(apiAway.afterMs, () => world.setAccess("unreachable", apiAway.forMs));
}
