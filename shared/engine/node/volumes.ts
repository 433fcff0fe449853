import type { ClaimView, Place, PodView } from "../../model/observations.ts";
import type { Run } from "../../model/records/node-task.ts";
import { hasFinished } from "../../model/workload.ts";
import { listOf } from "../../text/wording.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { backOff, earliest } from "../timing.ts";
import { doing, type NodeContext, type StepResult, toStep, withRun, withWarning } from "./step-result.ts";

// A volume is detached some time after its pod has gone. A node that restarts before then keeps it from the pod's
// successor for minutes.

const DETACH_WAIT_MS = 2 * MINUTE;
/** Keeps the record small. A node seldom takes more volumes. */
const MAX_CLAIMS = 64;

type Volumes = NonNullable<Run["volumes"]>;

function keyOf({ namespace, name }: Place): string {
  return `${namespace}/${name}`;
}

function claimsOf(pods: PodView[]): Map<string, Place> {
  const claims = pods.flatMap(({ namespace, claims = [] }) => claims.map((name) => ({ namespace, name })));
  return new Map(claims.map((claim) => [keyOf(claim), claim]));
}

/** Noted before the evictions, since a pod's ephemeral claim goes with the pod. */
export async function volumesOf({ reader, task, node }: NodeContext, leaving: PodView[]): Promise<Volumes | undefined> {
  const earlier = task.run.volumes;
  const wanted = claimsOf(leaving);
  for (const claim of earlier?.claims ?? []) wanted.delete(keyOf(claim));
  if (wanted.size === 0) return earlier && { ...earlier, since: undefined };
  const claims = [...wanted.values()].slice(0, MAX_CLAIMS);
  const found = await unlessForbidden<ClaimView[]>(reader.read({ kind: "claims", claims }), () => claims);
  return {
    claims: [...(earlier?.claims ?? []), ...found].slice(-MAX_CLAIMS),
    attached: Math.max(earlier?.attached ?? 0, node.volumesAttached?.length ?? 0),
  };
}

/** The evicted pods' claims whose volumes are still attached. `staying` are the claims of the pods that are left. */
async function stillAttached(
  { reader, node }: NodeContext,
  volumes: Volumes,
  staying: Map<string, Place>,
): Promise<ClaimView[]> {
  const claims = volumes.claims.filter((claim) => !staying.has(keyOf(claim)));
  const shown = node.volumesAttached ?? [];
  // A volume leaves the Node's status as its detachment begins, and loses its VolumeAttachment as that ends.
  const known = claims.flatMap(({ volume, csi }) => (volume === undefined ? [] : { volume, csi }));
  const attachments =
    known.length > 0
      ? await unlessForbidden(reader.read({ kind: "attachments", node: node.name, volumes: known }), () => [])
      : [];
  const isAttached = ({ volume, csi }: ClaimView): boolean =>
    attachments.some((name) => name === volume) || shown.includes(`kubernetes.io/csi/${csi?.driver}^${csi?.handle}`);
  const found = claims.filter(isAttached);
  if (found.length > 0) return found;

  // Where a claim's volume cannot be named, the count has to fall by as many, or to what the other pods can account for.
  const unnamed = claims.filter(({ csi }) => !csi);
  const gone = volumes.attached - shown.length;
  return shown.length > staying.size && gone < claims.length ? unnamed : [];
}

/** Ends a drain whose pods have gone. `remaining` are all pods that the node has now. */
export async function awaitVolumes(turn: NodeContext, remaining: PodView[]): Promise<StepResult> {
  const { task, node, gate, now } = turn;
  const { volumes } = task.run;
  const staying = claimsOf(remaining.filter((pod) => !hasFinished(pod)));
  const attached = volumes ? await stillAttached(turn, volumes, staying) : [];
  const done = withRun(task, { volumes: undefined });
  if (!volumes || attached.length === 0) return toStep(done, "upgrade", now);

  const since = volumes.since ?? now;
  const subject = `${attached.length === 1 ? "the volume of claim" : "the volumes of claims"} ${listOf(attached.map(keyOf))}`;
  if (now >= since + DETACH_WAIT_MS) {
    const warning = `Node ${node.name} went on with ${subject} still attached, ${formatDuration(DETACH_WAIT_MS)} after its drain. To see why: kubectl get volumeattachments`;
    return toStep(withWarning(done, warning), "upgrade", now);
  }
  const message = `Waiting for ${subject} to detach from node ${node.name}, for ${formatDuration(DETACH_WAIT_MS)} at most.`;
  const until = gate.kind === "open" ? gate.until : undefined;
  const requeueAt = earliest(backOff(now, since, SECOND / 2, 5 * SECOND), since + DETACH_WAIT_MS, until);
  return doing(withRun(task, { volumes: { ...volumes, since } }), { reason: "Draining", message }, { requeueAt });
}
