import * as z from "zod";
import type { Action } from "../actions.ts";
import type { PodView, ReadKind } from "../observations.ts";
import { pod } from "./answers.ts";
import { list } from "./frugal.ts";

// What an agent of the first release knows. These lists never grow.

export const FIRST_READS: ReadKind[] = [
  "identity",
  "nodes",
  "node",
  "components",
  "kubeadmConfig",
  "apiGroup",
  "nodeLease",
  "clusterLease",
  "jobs",
  "pods",
  "allPods",
  "budgets",
  "readiness",
  "deprecatedApis",
  "exists",
  "secret",
  "dryRun",
  "warning",
  "logs",
  "rivalPlans",
  "permissions",
  "objects",
];

export const FIRST_ACTIONS: Action["kind"][] = [
  "patchNode",
  "removePod",
  "createJob",
  "deleteJob",
  "expireJob",
  "createNamespace",
  "createServiceAccount",
  "putSecret",
  "putLease",
  "deleteLease",
];

const API_VERSIONS = new Map([
  ["ReplicaSet", "apps/v1"],
  ["StatefulSet", "apps/v1"],
  ["DaemonSet", "apps/v1"],
  ["Job", "batch/v1"],
  ["Node", "v1"],
]);

/** Its answer to `allPods`, which has no times, and no pod that waits for a node. */
export const firstPodsSchema: z.ZodType<PodView[]> = list(
  pod
    .omit({ createdAt: true })
    .extend({ controller: z.object({ kind: z.string().max(320), name: z.string().max(320) }).optional() })
    .transform(
      ({ controller, ...rest }): PodView => ({
        ...rest,
        createdAt: 0,
        ...(controller && { controller: { ...controller, apiVersion: API_VERSIONS.get(controller.kind) ?? "" } }),
      }),
    ),
);
