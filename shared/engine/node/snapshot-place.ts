import type { JobPodView } from "../../model/observations.ts";
import { excerpt } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";

/** The snapshot script ends with this, in its log and in its termination message. */
const SAVED = /^snapshot: (\S.*)$/;

/** Where the snapshot is. Nothing, if its pod is gone or may not be read. */
export async function snapshotMadeBy(reader: ClusterReader, pods: JobPodView[]): Promise<string | undefined> {
  const pod = pods.find(({ phase, exitCode }) => phase === "Succeeded" || exitCode === 0);
  const lines = pod ? await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask: [] }) : [];
  const place = lines.map((line) => SAVED.exec(line)?.[1]).findLast((found) => found !== undefined);
  return place && excerpt(place, 300);
}
