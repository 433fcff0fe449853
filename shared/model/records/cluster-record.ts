import * as z from "zod";
import { clusterSpecSchema } from "../cluster.ts";
import { CLUSTER_NAME_LABEL, type Labels } from "../labels.ts";
import { conditionSchema } from "../reasons.ts";
import { agentLoginSchema } from "./agent.ts";

const inventorySchema = z.object({
  distribution: z.string(),
  /** The API server's. */
  version: z.string(),
  nodes: z.number(),
  /** How many nodes run each version. */
  kubelets: z.record(z.string(), z.number()),
  /** The oldest kubelet version, which may be too rare to be listed in `kubelets`. */
  oldest: z.string().optional(),
  /** The first few nodes that fleetroll has left cordoned. */
  cordoned: z.array(z.string()).optional(),
  at: z.number(),
});
export type Inventory = z.infer<typeof inventorySchema>;

const holdSchema = z.object({ until: z.number(), by: z.string(), at: z.number(), reason: z.string().optional() });
export type Hold = z.infer<typeof holdSchema>;

const fromRun = z.boolean().optional();

export const clusterRecordSchema = z.object({
  name: z.string(),
  labels: z.record(z.string(), z.string()),
  annotations: z.record(z.string(), z.string()).optional(),
  spec: clusterSpecSchema,
  /** The set that last applied it, and that alone may prune it. */
  applySet: z.string().optional(),
  /** Apart from `spec`, so that an apply leaves it. It stays after it has ended. */
  hold: holdSchema.optional(),
  /** The UID of its `kube-system` namespace. Unknown until the cluster has answered once. */
  uid: z.string().optional(),
  /** Empty until it is imported, as is `credentialId`. */
  server: z.string(),
  /** It is reached through its agent, and has no credential here. */
  agent: agentLoginSchema.optional(),
  /** Changes with the credential, so that connections made with the old one are dropped. */
  credentialId: z.string(),
  credentialExpiresAt: z.number().optional(),
  /** Set once the expiry is in the audit trail. Lists the Upgrades that have sent a notification for it. */
  expiryReported: z.array(z.string()).optional(),
  /** Absent while it is only declared: a Cluster document was applied, and nothing can reach it. */
  importedAt: z.number().optional(),
  /** It came from a kubeconfig given to `run`. The fleet may have a separate record of the same cluster. */
  fromRun,
  /** With `fromRun`: its name in the fleet, for a declared or agent cluster, whose UID the fleet does not know. */
  fleetName: z.string().optional(),
  /** With `fromRun`: no run names it any more, and its credential goes once no node is in progress. */
  retired: z.boolean().optional(),
  inventory: inventorySchema.optional(),
  /** Of the nodes that `observe-cluster` last saw, and woke the rollouts for. `serve` compares its polls with it. */
  nodesDigest: z.string().optional(),
  /** Why the last read failed. */
  problem: conditionSchema.extend({ since: z.number() }).optional(),
  /** The record stays until its nodes in progress have finished. */
  deletedAt: z.number().optional(),
  /** Nodes of a deleted cluster that may still be cordoned. The record stays to report them, without its credential. */
  leftBehind: z.array(z.string()).optional(),
  due: z.number().optional(),
});
export type ClusterRecord = z.infer<typeof clusterRecordSchema>;

/** Enough to find the record. */
export type ClusterRef = Pick<ClusterRecord, "name" | "fromRun">;

/** Tells a run's record from the fleet's of the same name. */
export function clusterId({ name, fromRun }: ClusterRef): string {
  return fromRun ? `${name} (of a run)` : name;
}

export function isLive(cluster: ClusterRecord | undefined): boolean {
  return cluster !== undefined && cluster.deletedAt === undefined;
}

export function isImported({ importedAt }: ClusterRecord): boolean {
  return importedAt !== undefined;
}

export function holdAt({ hold }: ClusterRecord, now: number): Hold | undefined {
  return hold && now < hold.until ? hold : undefined;
}

export function labelsOf({ name, labels }: Pick<ClusterRecord, "name" | "labels">): Labels {
  return { ...labels, [CLUSTER_NAME_LABEL]: name };
}

export const credentialRecordSchema = z.object({ cluster: z.string(), sealed: z.string(), fromRun });
export type CredentialRecord = z.infer<typeof credentialRecordSchema>;

/** Keeps one cluster from being known under two names. */
export const identitySchema = z.object({ uid: z.string(), cluster: z.string(), fromRun });
export type Identity = z.infer<typeof identitySchema>;

/** The one Upgrade that may have nodes in progress in a cluster. */
export const clusterLockSchema = z.object({ cluster: z.string(), upgrade: z.string() });
