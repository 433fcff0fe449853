import type { Action, Outcome } from "../shared/model/actions.ts";
import { MINUTE, SECOND } from "../shared/time/clock.ts";
import { budgetRefusal } from "./budgets.ts";
import { endPod } from "./job-pods.ts";
import { isFinished, isJobPod, type Pod, wholeSeconds } from "./objects.ts";
import { DONE, refused, STALE } from "./outcomes.ts";
import { webhookRefusal } from "./webhooks.ts";
import { replace } from "./workloads.ts";
import type { World } from "./world.ts";

const DEFAULT_GRACE_SECONDS = 30;
const EXIT_AFTER_SIGTERM = 143;
/** About how long the pod garbage collector waits before it believes that a node is gone. */
const ORPHAN_MS = MINUTE;

export function removePod(world: World, action: Extract<Action, { kind: "removePod" }>): Outcome {
  const pod = world.pods.get(action);
  if (pod === undefined || pod.uid !== action.uid) return STALE;
  const about = { node: pod.node, namespace: pod.namespace, pod: pod.name };
  const refusal = action.evict
    ? (webhookRefusal(world, "pods/eviction", pod.namespace) ?? budgetRefusal(world, pod))
    : undefined;
  if (refusal) {
    world.record({ type: "evictionRefused", ...about });
    return refused(refusal);
  }
  world.record({ type: action.evict ? "eviction" : "podDeleted", ...about });
  const { gracePeriodSeconds = -1 } = action;
  deletePod(world, pod, gracePeriodSeconds < 0 ? DEFAULT_GRACE_SECONDS : gracePeriodSeconds);
  return DONE;
}

export function deletePod(world: World, pod: Pod, graceSeconds = DEFAULT_GRACE_SECONDS): void {
  // No kubelet has to confirm the end of these.
  const atOnce = graceSeconds === 0 || isFinished(pod) || !pod.bound;
  if (pod.deletionAt === undefined) {
    terminate(world, pod, wholeSeconds(world.timeline.now()) + (atOnce ? 0 : graceSeconds * SECOND), atOnce);
  } else if (atOnce && !pod.stuck) {
    vanish(world, pod);
  }
}

export function terminate(world: World, pod: Pod, deletionAt: number, atOnce: boolean): void {
  pod.deletionAt = deletionAt;
  replace(world, pod, "terminating");
  const finish = (): void =>
    world.when(
      () => pod.gone === true || (!pod.stuck && (atOnce || world.kubeletRuns(pod.node))),
      () => vanish(world, pod),
    );
  if (atOnce) finish();
  else world.timeline.after(world.timings.podStopMs, finish);
  world.recheck();
}

function vanish(world: World, pod: Pod): void {
  if (pod.gone) return;
  pod.gone = true;
  world.pods.remove(pod);
  if (isJobPod(pod)) {
    endPod(world, pod, EXIT_AFTER_SIGTERM);
    world.changed();
  } else {
    replace(world, pod, "gone");
    world.recheck();
  }
}

export function collectOrphans(world: World, node: string): void {
  const orphans = world.pods.on(node).filter((pod) => pod.bound);
  if (orphans.length === 0) return;
  world.timeline.after(ORPHAN_MS, () => {
    if (!world.nodes.has(node)) for (const pod of orphans) deletePod(world, pod, 0);
  });
}
