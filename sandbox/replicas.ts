import { isHealthy } from "./budgets.ts";
import { isFinished, type Workload } from "./objects.ts";
import type { World } from "./world.ts";

/** A workload as it truly is, whatever the API would show of it. */
export interface Replicas extends Pick<Workload, "name" | "kind" | "desired" | "revision" | "pinned"> {
  /** One that waits to be scheduled has no node. */
  pods: { uid: string; node: string | undefined; ready: boolean; crashing: boolean; terminating: boolean }[];
}

export function replicasOf(world: World, { name, kind, desired, revision, pinned, pods }: Workload): Replicas {
  const states = pods
    .filter((pod) => !isFinished(pod))
    .map((pod) => ({
      uid: pod.uid,
      node: pod.bound ? pod.node : undefined,
      ready: isHealthy(world, pod),
      crashing: pod.crashing !== undefined,
      terminating: pod.deletionAt !== undefined,
    }));
  return { name, kind, desired, revision, pinned, pods: states };
}
