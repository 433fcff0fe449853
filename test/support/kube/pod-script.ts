import type { V1Pod } from "@kubernetes/client-node";
import { eventually } from "../eventually.ts";

/** How the stand-in kubelet runs a Job's pod. With no script, it runs briefly and succeeds. */
export interface Behaviour {
  /** Default: every node. */
  node?: string;
  /** The container's name, or "*". Default: `upgrade`. */
  container?: string;
  /** Applies to this many pods only. `{ times: 1, exitCode: 255 }` is a reboot that kills the first pod. */
  times?: number;
  /** Stays in ImagePullBackOff until released. */
  imagePull?: boolean;
  /** The pod gets this status and no other, and no container starts. */
  onlyStatus?: object;
  /** Keeps running until released. */
  hold?: boolean;
  runMs?: number;
  exitCode?: number;
  /** The termination message. */
  message?: string;
  /** What the pod's log holds. Without this, asking for the log fails. */
  logs?: string[];
  /** What the node reports after a successful `upgrade` container, instead of the Plan's version. */
  version?: string;
  keepVersion?: boolean;
  /** The node goes NotReady just before the pod ends, until `kubelet.setReady`. */
  notReady?: boolean;
  /** Awaited once the pod is Running; closing the gate here is a lone server that restarts. */
  onStart?: (pod: V1Pod) => unknown;
}

export class PodScript {
  readonly behaviour: Behaviour;
  /** Resolves when `release` is called. */
  readonly released: Promise<void>;
  readonly #reached: V1Pod[] = [];
  #release = (): void => {};
  #claimed = 0;

  constructor(behaviour: Behaviour) {
    this.behaviour = behaviour;
    this.released = new Promise((resolve) => {
      this.#release = resolve;
    });
  }

  /** Waits until that many of its pods are Running, or in ImagePullBackOff, and gives the last of them. */
  reached(count = 1): Promise<V1Pod> {
    return eventually(() => {
      const pod = this.#reached[count - 1];
      if (pod) return pod;
      throw new Error(`${this.#reached.length} of ${count} pods reached the script ${JSON.stringify(this.behaviour)}`);
    });
  }

  /** Lets its pods go on, those still to come too. */
  release(): void {
    this.#release();
  }

  take(pod: V1Pod): boolean {
    const { node, container = "upgrade", times = Number.POSITIVE_INFINITY } = this.behaviour;
    const matches =
      (node === undefined || node === pod.spec?.nodeName) &&
      (container === "*" || container === pod.spec?.containers[0]?.name);
    return matches && ++this.#claimed <= times;
  }

  noteReached(pod: V1Pod): void {
    if (!this.#reached.includes(pod)) this.#reached.push(pod);
  }
}
