import * as z from "zod";
import type { NodeView, PodView } from "../../model/observations.ts";
import { type NodeTerm, nodeTermSchema } from "../../model/placement.ts";
import { isServing } from "../../model/workload.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { hasSomewhereToGo } from "../scheduling.ts";
import type { Eviction } from "./budgets.ts";
import { listObjects } from "./list-objects.ts";

/** The node affinity of bound volumes, by `namespace/claim`. */
export type LocalVolumes = Map<string, NodeTerm[]>;

/** What the drains ahead will do, and to which cluster. */
export interface Drains {
  nodes: NodeView[];
  pods: PodView[];
  /** The first of each pod that a drain removes, by the pod's UID. */
  removals: Map<string, Eviction>;
  volumes: LocalVolumes;
}

/** One drain takes every serving pod of a set. */
export interface Loss extends Eviction {
  replicas: number;
  /** No successor can run until the node is back. */
  stranded: boolean;
}

const localVolumeSchema = z.object({
  spec: z.object({
    claimRef: z.object({ namespace: z.string(), name: z.string() }),
    nodeAffinity: z.object({ required: z.object({ nodeSelectorTerms: z.array(nodeTermSchema) }) }),
  }),
  // A released volume still names its old claim, whose name may be in use again.
  status: z
    .object({
      phase: z
        .string()
        .refine((phase) => phase !== "Released")
        .optional(),
    })
    .optional(),
});

export async function localVolumes(reader: ClusterReader, removals: Eviction[]): Promise<LocalVolumes> {
  if (!removals.some(({ pod }) => pod.claims)) return new Map();
  const volumes = await listObjects(reader, "v1", "PersistentVolume", localVolumeSchema);
  return new Map(
    volumes.map(({ spec: { claimRef, nodeAffinity } }) => [
      `${claimRef.namespace}/${claimRef.name}`,
      nodeAffinity.required.nodeSelectorTerms,
    ]),
  );
}

function isStranded(pod: PodView, { nodes, volumes }: Drains): boolean {
  const affinities = (pod.claims ?? []).map((claim) => volumes.get(`${pod.namespace}/${claim}`));
  const required = affinities.filter((terms) => terms !== undefined);
  return !pod.controller || !hasSomewhereToGo(pod, nodes, required);
}

/** Undefined if one of these pods goes on serving, or none does now. */
export function lossOf(pods: PodView[], drains: Drains): Loss | undefined {
  const serving = pods.filter(isServing);
  const removal = serving[0] && drains.removals.get(serving[0].uid);
  if (!removal || !serving.every(({ uid, node }) => node === removal.pod.node && drains.removals.has(uid))) {
    return undefined;
  }
  return { ...removal, replicas: serving.length, stranded: serving.every((pod) => isStranded(pod, drains)) };
}
