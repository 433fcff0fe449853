import type { V1Pod } from "@kubernetes/client-node";

export function jobOf(pod: V1Pod): string | undefined {
  return pod.metadata?.ownerReferences?.find(({ kind }) => kind === "Job")?.name ?? pod.metadata?.labels?.["job-name"];
}

export function hasFinished(pod: V1Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** A strategic merge patch, so that conditions set by others stay. */
function status(pod: V1Pod, phase: string, state: (image?: string) => object, crash?: object): object {
  const ready = phase === "Running" && !crash;
  return {
    metadata: { uid: pod.metadata?.uid },
    status: {
      phase,
      conditions: ["Ready", "ContainersReady"].map((type) => ({
        type,
        status: ready ? "True" : "False",
        lastTransitionTime: new Date(),
      })),
      containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
        name,
        image,
        imageID: "",
        ready,
        started: ready,
        restartCount: 0,
        state: state(image),
        ...crash,
      })),
    },
  };
}

export function pullingStatus(pod: V1Pod): object {
  return status(pod, "Pending", (image) => ({
    waiting: { reason: "ImagePullBackOff", message: `Back-off pulling image "${image}"` },
  }));
}

export function runningStatus(pod: V1Pod): object {
  return status(pod, "Running", () => ({ running: { startedAt: new Date() } }));
}

export function crashingStatus(pod: V1Pod): object {
  const terminated = { exitCode: 1, reason: "Error", startedAt: new Date(), finishedAt: new Date() };
  const waiting = { reason: "CrashLoopBackOff", message: "back-off 10s restarting failed container" };
  return status(pod, "Running", () => ({ waiting }), { restartCount: 1, lastState: { terminated } });
}

export function endedStatus(pod: V1Pod, exitCode: number, message?: string): object {
  const startedAt = pod.status?.containerStatuses?.[0]?.state?.running?.startedAt;
  const reason = exitCode === 0 ? "Completed" : "Error";
  return status(pod, exitCode === 0 ? "Succeeded" : "Failed", () => ({
    terminated: { exitCode, reason, message, startedAt, finishedAt: new Date() },
  }));
}

/** What a kubelet reports for a deleted pod: a container that ran is killed, and one that never ran stays waiting. */
export function killedStatus(pod: V1Pod): object {
  if (pod.status?.phase === "Running") return endedStatus(pod, 137);
  return { metadata: { uid: pod.metadata?.uid }, status: { phase: "Failed" } };
}
