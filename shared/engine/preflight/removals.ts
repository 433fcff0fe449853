import * as z from "zod";
import type { NodeView, PodView } from "../../model/observations.ts";
import { type NodeTerm, nodeTermSchema } from "../../model/placement.ts";
import type { Drain } from "../../model/plan.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { isServing } from "../../model/workload.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { hasSomewhereToGo } from "../scheduling.ts";

/** A pod that a drain will evict or delete. */
export interface Removal {
  pod: PodView;
  task: NodeTask;
  drain: Drain;
}

export interface DrainForecast {
  nodes: NodeView[];
  pods: PodView[];
  /** The first removal of each pod, by the pod's UID. */
  removals: Map<string, Removal>;
  /** The node affinity of bound volumes, by `namespace/claim`. */
  volumes: Map<string, NodeTerm[]>;
}

/** One drain removes every serving pod of a workload or a Service. */
export interface TotalRemoval extends Removal {
  replicas: number;
  /** No replacement can run until the node is back. */
  stranded: boolean;
}

/** Undefined if one of these pods goes on serving, or none serves now. */
export function findTotalRemoval(pods: PodView[], forecast: DrainForecast): TotalRemoval | undefined {
  const { nodes, removals, volumes } = forecast;
  const serving = pods.filter(isServing);
  const removal = serving[0] && removals.get(serving[0].uid);
  if (!removal || !serving.every(({ uid, node }) => node === removal.pod.node && removals.has(uid))) return undefined;
  const stranded = serving.every((pod) => {
    const affinities = (pod.claims ?? []).map((claim) => volumes.get(`${pod.namespace}/${claim}`));
    const required = affinities.filter((terms) => terms !== undefined);
    return !pod.controller || !hasSomewhereToGo(pod, nodes, required);
  });
  return { ...removal, replicas: serving.length, stranded };
}

const localVolumeSchema = z.object({
  spec: z.object({
    claimRef: z.object({ namespace: z.string(), name: z.string() }),
    nodeAffinity: z.object({ required: z.object({ nodeSelectorTerms: z.array(nodeTermSchema) }) }),
  }),
  status: z.object({ phase: z.string().optional() }).optional(),
});

export async function readLocalVolumes(reader: ClusterReader, removals: Removal[]): Promise<DrainForecast["volumes"]> {
  if (!removals.some(({ pod }) => pod.claims)) return new Map();
  const volumes = await listObjects(reader, "v1", "PersistentVolume", localVolumeSchema);
  // A released volume still names its old claim, whose name may be in use again.
  const bound = volumes.filter(({ status }) => status?.phase !== "Released").map(({ spec }) => spec);
  return new Map(
    bound.map(({ claimRef, nodeAffinity }) => [
      `${claimRef.namespace}/${claimRef.name}`,
      nodeAffinity.required.nodeSelectorTerms,
    ]),
  );
}

/** The objects of a kind that match the schema. None, if the cluster cannot list that kind. */
export async function listObjects<T>(
  reader: ClusterReader,
  apiVersion: string,
  objectKind: string,
  schema: z.ZodType<T>,
): Promise<T[]> {
  const answer = await reader.read({ kind: "objects", apiVersion, objectKind });
  return "objects" in answer ? answer.objects.flatMap(({ content }) => schema.safeParse(content).data ?? []) : [];
}
