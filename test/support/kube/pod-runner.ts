import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { k3sUpgradeRefusal } from "../../../sandbox/distributions.ts";
import { type Api, ignoring, pathOf, type WatchEvent } from "./api.ts";
import { AppPods } from "./app-pods.ts";
import { effectsOf } from "./job-effects.ts";
import type { Kubeadm } from "./kubeadm.ts";
import { type Behaviour, PodScript } from "./pod-script.ts";
import { endedStatus, hasFinished, jobOf, killedStatus, pullingStatus, runningStatus } from "./pod-status.ts";

interface Host {
  kubeadm: Kubeadm;
  setVersion(node: string, version: string): Promise<void>;
  setReady(node: string, ready: boolean): Promise<void>;
}

const DEFAULT_RUN_MS = 100;

/** The half of the stand-in kubelet that deals with pods. Nothing is executed: it only reports statuses. */
export class PodRunner {
  readonly #api: Api;
  readonly #host: Host;
  readonly #runs = new Map<string | undefined, AbortController>();
  readonly #deleting = new Set<string | undefined>();
  readonly #heldDeletions = new Map<string | undefined, Promise<void>>();
  readonly #scripts: PodScript[] = [];
  /** By `namespace/name`. */
  readonly logs = new Map<string, string[]>();
  readonly apps: AppPods;

  constructor(api: Api, host: Host) {
    this.#api = api;
    this.#host = host;
    this.apps = new AppPods(api, this.logs);
  }

  script(behaviour: Behaviour): PodScript {
    const script = new PodScript(behaviour);
    this.#scripts.unshift(script);
    return script;
  }

  holdDeletion(pod: string): () => void {
    let release = (): void => {};
    this.#heldDeletions.set(
      pod,
      new Promise((resolve) => {
        release = resolve;
      }),
    );
    return release;
  }

  /** Abandons every pod, and forgets every script. */
  reset(): void {
    for (const run of this.#runs.values()) run.abort();
    this.#scripts.length = 0;
    this.apps.behaviours.length = 0;
    this.#heldDeletions.clear();
    this.logs.clear();
  }

  async onChange(event: WatchEvent, pod: V1Pod): Promise<void> {
    const { uid, deletionTimestamp } = pod.metadata ?? {};
    if (event === "DELETED") {
      this.#runs.get(uid)?.abort();
      this.#runs.delete(uid);
      this.#deleting.delete(uid);
    } else if (pod.spec?.nodeName && deletionTimestamp && !this.#deleting.has(uid)) {
      this.#deleting.add(uid);
      this.#runs.get(uid)?.abort();
      await this.#finishDeletion(pod).catch(ignoring(404, 409));
    } else if (pod.spec?.nodeName && !deletionTimestamp && !this.#runs.has(uid)) {
      const run = new AbortController();
      this.#runs.set(uid, run);
      await (jobOf(pod) ? this.#runJob(pod, run.signal) : this.apps.start(pod, run.signal)).catch((error) => {
        if (!run.signal.aborted) ignoring(404, 409)(error);
      });
    }
  }

  async #runJob(pod: V1Pod, signal: AbortSignal): Promise<void> {
    const script = this.#scripts.find((candidate) => candidate.take(pod)) ?? new PodScript({});
    const {
      imagePull,
      hold,
      runMs = DEFAULT_RUN_MS,
      exitCode: scripted = 0,
      message,
      logs,
      ...effects
    } = script.behaviour;
    const node = pod.spec?.nodeName ?? "";

    if (effects.onlyStatus) {
      await this.#report(pod, { metadata: { uid: pod.metadata?.uid }, status: effects.onlyStatus });
      return;
    }
    if (imagePull) {
      await this.#report(pod, pullingStatus(pod));
      script.noteReached(pod);
      await script.released;
      signal.throwIfAborted();
    }
    if (logs) this.logs.set(`${pod.metadata?.namespace}/${pod.metadata?.name}`, logs);
    const running = await this.#report(pod, runningStatus(pod));
    await effects.onStart?.(pod);
    script.noteReached(pod);
    await Promise.all([hold && script.released, sleep(runMs, undefined, { signal })]);
    signal.throwIfAborted();

    const refusal = await this.#refusalOf(pod);
    const exitCode = scripted || (refusal ? 1 : 0);
    const { upgradeApply, upgradeNode, kubelet, snapshot } = exitCode === 0 ? effectsOf(pod) : {};
    const version = effects.version ?? kubelet;
    const upgraded = exitCode === 0 && pod.spec?.containers[0]?.name === "upgrade" && !effects.keepVersion;
    if (upgraded && upgradeApply) await this.#host.kubeadm.upgradeApply(node, upgradeApply);
    if (upgraded && upgradeNode) await this.#host.kubeadm.upgradeNode(node);
    if (effects.notReady) await this.#host.setReady(node, false).catch(ignoring(404));
    if (upgraded && version) await this.#host.setVersion(node, version).catch(ignoring(404));
    await this.#report(
      pod,
      endedStatus(running, exitCode, message ?? refusal ?? (snapshot && `snapshot: ${snapshot}\n`)),
    );
  }

  async #refusalOf({ spec }: V1Pod): Promise<string | undefined> {
    const { name, image = "" } = spec?.containers[0] ?? {};
    if (name !== "upgrade") return undefined;
    const node = await this.#api.get<V1Node>(pathOf("nodes", { name: spec?.nodeName })).catch(ignoring(404));
    return k3sUpgradeRefusal(image, node?.status?.nodeInfo?.kubeletVersion ?? "");
  }

  async #finishDeletion(pod: V1Pod): Promise<void> {
    await this.#heldDeletions.get(pod.metadata?.name);
    const path = pathOf("pods", pod.metadata);
    const current = await this.#api.get<V1Pod>(path);
    if (current.metadata?.uid !== pod.metadata?.uid) return;
    if (jobOf(pod) && !hasFinished(current)) await this.#report(pod, killedStatus(current));
    await this.#api.delete(path, { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata?.uid } });
  }

  #report(pod: V1Pod, status: object): Promise<V1Pod> {
    return this.#api.patch(`${pathOf("pods", pod.metadata)}/status`, status, "strategic-merge");
  }
}
