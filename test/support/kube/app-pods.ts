import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { type Api, ignoring, pathOf } from "./api.ts";
import { crashingStatus, runningStatus } from "./pod-status.ts";

/** How the pods labelled `app: <app>` behave from now on. */
export interface AppBehaviour {
  app: string;
  /** How long a new pod takes to be Ready. */
  startMs?: number;
  /** They crash-loop on nodes of that version, also those that were running there before. */
  crashOn?: string;
  logs?: string[];
}

/** The part of the stand-in kubelet that runs the users' own pods. With no behaviour, one is Ready at once. */
export class AppPods {
  readonly #api: Api;
  readonly #logs: Map<string, string[]>;
  readonly behaviours: AppBehaviour[] = [];

  constructor(api: Api, logs: Map<string, string[]>) {
    this.#api = api;
    this.#logs = logs;
  }

  async start(pod: V1Pod, signal: AbortSignal): Promise<void> {
    const { startMs, crashOn } = this.#behaviourOf(pod) ?? {};
    if (startMs) await sleep(startMs, undefined, { signal });
    const node = crashOn && (await this.#api.get<V1Node>(pathOf("nodes", { name: pod.spec?.nodeName })));
    if (node && node.status?.nodeInfo?.kubeletVersion === crashOn) await this.#crash(pod);
    else await this.#report(pod, runningStatus(pod));
  }

  async onVersion(node: string, version: string): Promise<void> {
    if (!this.behaviours.some(({ crashOn }) => crashOn === version)) return;
    const pods = await this.#api.list<V1Pod>(`${pathOf("pods")}?fieldSelector=spec.nodeName=${node}`);
    const hit = pods.filter((pod) => this.#behaviourOf(pod)?.crashOn === version);
    await Promise.all(hit.map((pod) => this.#crash(pod).catch(ignoring(404, 409))));
  }

  #behaviourOf(pod: V1Pod): AppBehaviour | undefined {
    return this.behaviours.findLast(({ app }) => app === pod.metadata?.labels?.app);
  }

  #crash(pod: V1Pod): Promise<unknown> {
    this.#logs.set(`${pod.metadata?.namespace}/${pod.metadata?.name}`, this.#behaviourOf(pod)?.logs ?? []);
    return this.#report(pod, crashingStatus(pod));
  }

  #report(pod: V1Pod, status: object): Promise<unknown> {
    return this.#api.patch(`${pathOf("pods", pod.metadata)}/status`, status, "strategic-merge");
  }
}
