import type { Replicas, SandboxCluster } from "./product.d.ts";

interface PodLife extends Readonly<Replicas["pods"][number]> {
  /** When it was first seen, or its readiness last changed. */
  since: number;
  bornAt: number;
}

/** What the checker remembers of a workload. */
export interface WorkloadLife extends Omit<Replicas, "pods"> {
  pods: PodLife[];
  ready: number;
  /** When its users last scaled, redeployed or deleted it. */
  editedAt: number;
  lastCrashAt: number;
  /** It has had a pod that crashes from the very start. */
  wreck: boolean;
  /** When it last lost a Ready pod to anything but fleetroll's evictions. */
  disturbedAt: number;
  /** When it last had a pod that was not Ready, or too few. */
  lastShortAt: number;
}

export function isShort({ pods, ready, desired, kind }: WorkloadLife): boolean {
  return pods.some((pod) => !pod.ready && !pod.terminating) || (kind !== "DaemonSet" && ready < desired);
}

/** One cluster's workloads over time. The sandbox's history does not tell of them, so they are sampled. */
export class Workloads {
  readonly lives = new Map<string, WorkloadLife>();
  readonly evicted = new Set<string>();
  readonly #cluster: SandboxCluster;

  constructor(cluster: SandboxCluster) {
    this.#cluster = cluster;
    this.sample(-Infinity);
  }

  sample(now: number): void {
    const present = this.#cluster.workloads();
    for (const workload of present) this.lives.set(workload.name, this.#next(workload, now));
    if (present.length === this.lives.size) return;
    for (const life of this.lives.values()) {
      if (life.revision > 0 && !present.some(({ name }) => name === life.name))
        Object.assign(life, { revision: 0, desired: 0, ready: 0, pods: [], editedAt: now });
    }
  }

  /** Those that the message names, by themselves or by a pod. */
  namedIn(message = ""): WorkloadLife[] {
    return [...this.lives.values()].filter(({ name }) => message.includes(`/${name}`));
  }

  #next({ name, kind, desired, revision, pinned, pods: states }: Replicas, now: number): WorkloadLife {
    const old = this.lives.get(name);
    const pods = states.map(({ uid, node, ready, crashing, terminating }): PodLife => {
      const was = old?.pods.find((each) => each.uid === uid);
      const since = was?.ready === ready ? was.since : now;
      return { uid, node, ready, crashing, terminating, since, bornAt: was?.bornAt ?? now };
    });
    const crashes = pods.some(({ crashing }) => crashing);
    const dropped = (was: PodLife): boolean =>
      was.ready && !this.evicted.has(was.uid) && !pods.some(({ uid, ready }) => ready && uid === was.uid);
    const edited = old !== undefined && (old.desired !== desired || old.revision !== revision);
    return {
      name,
      kind,
      desired,
      revision,
      pinned,
      pods,
      ready: pods.filter(({ ready }) => ready).length,
      editedAt: edited ? now : (old?.editedAt ?? -Infinity),
      lastCrashAt: crashes || old?.pods.some(({ crashing }) => crashing) ? now : (old?.lastCrashAt ?? -Infinity),
      wreck: old?.wreck ?? (crashes && now === -Infinity),
      disturbedAt: old?.pods.some(dropped) ? now : (old?.disturbedAt ?? -Infinity),
      lastShortAt: old && isShort(old) ? now : (old?.lastShortAt ?? -Infinity),
    };
  }
}
