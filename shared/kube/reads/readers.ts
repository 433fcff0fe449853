import * as z from "zod";
import { secretHash } from "../../engine/plan-hash.ts";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../../model/labels.ts";
import type { Answer, Place, PodView, Read, ReadKind, SecretView } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, fieldSelector, pathOf } from "../api-paths.ts";
import { parseReply } from "../api-reply.ts";
import type { Inventory } from "../cache/inventory.ts";
import { getObject, listObjects } from "../fetch-objects.ts";
import { anyObjectSchema, sortedViews } from "../views/metadata.ts";
import { podSchema } from "../views/pod.ts";
import { secretSchema } from "../views/secret.ts";
import { readBudgets } from "./budgets.ts";
import { hasApiGroup, readComponents, readKubeadmConfig } from "./control-plane.ts";
import { dryRun } from "./dry-run.ts";
import { readDeprecatedApis, readReadiness } from "./health.ts";
import { readKubeadmEdits } from "./kubeadm-edits.ts";
import { readClusterLease, readNodeLease } from "./leases.ts";
import { readLogs } from "./logs.ts";
import { readObjects } from "./objects.ts";
import { readPermissions } from "./permissions.ts";
import { rancherManagesVersion } from "./rancher.ts";
import { readRivalPlans } from "./rival-plans.ts";
import { readRivalPods } from "./rival-pods.ts";
import { readAttachments, readClaims } from "./volumes.ts";
import { readWarning } from "./warning.ts";
import { readWorkloads } from "./workloads.ts";

type Readers = { [K in ReadKind]: (read: Read<K>) => Promise<Answer<K>> };

const versionSchema = z.object({ gitVersion: z.string() });

export function readersOf(api: ApiClient, inventory: Inventory): Readers {
  return {
    identity: () => readIdentity(api),
    nodes: (read) => inventory.readNodes(read),
    node: (read) => inventory.readNode(read),
    components: () => readComponents(api),
    kubeadmConfig: () => readKubeadmConfig(api),
    kubeadmEdits: () => readKubeadmEdits(api),
    apiGroup: ({ name }) => hasApiGroup(api, name),
    nodeLease: ({ node }) => readNodeLease(api, node),
    clusterLease: () => readClusterLease(api),
    jobs: (read) => inventory.readJobs(read),
    pods: ({ node }) => readPods(api, node),
    allPods: () => readAllPods(api),
    workloads: ({ wanted }) => readWorkloads(api, wanted),
    budgets: () => readBudgets(api),
    claims: ({ claims }) => readClaims(api, claims),
    attachments: (read) => readAttachments(api, read),
    readiness: () => readReadiness(api),
    deprecatedApis: () => readDeprecatedApis(api),
    exists: async (read) => (await getObject(api, pathToCheck(read), anyObjectSchema)) !== null,
    secret: (read) => readSecret(api, read),
    dryRun: ({ job }) => dryRun(api, job),
    warning: (read) => readWarning(api, read),
    logs: (read) => readLogs(api, read),
    rivalPlans: (read) => readRivalPlans(api, read),
    rivalPods: () => readRivalPods(api),
    rancherManagesVersion: () => rancherManagesVersion(api),
    permissions: ({ wanted }) => readPermissions(api, wanted),
    objects: (read) => readObjects(api, read),
  };
}

export async function readIdentity(api: ApiClient): Promise<Answer<"identity">> {
  const [namespace, version] = await Promise.all([
    api.request({ method: "GET", path: pathOf("namespaces", { name: "kube-system" }) }),
    api.request({ method: "GET", path: ["version"] }),
  ]);
  return {
    uid: parseReply(namespace, anyObjectSchema).metadata.uid,
    version: parseReply(version, versionSchema).gitVersion,
  };
}

async function readPods(api: ApiClient, node: string): Promise<PodView[]> {
  const query = { fieldSelector: fieldSelector({ "spec.nodeName": node }) };
  return sortedViews((await listObjects(api, { path: pathOf("pods"), query }, podSchema)).items);
}

async function readAllPods(api: ApiClient): Promise<PodView[]> {
  const { items } = await listObjects(api, { path: pathOf("pods") }, podSchema);
  return sortedViews(items).filter(({ node }) => node !== "");
}

function pathToCheck({ resource, namespace, name }: Read<"exists">): ApiPath {
  switch (resource) {
    case "namespace":
      return pathOf("namespaces", { name });
    case "serviceAccount":
      return pathOf("serviceaccounts", { namespace, name });
    case "daemonSet":
      return pathOf("daemonsets", { namespace, name });
  }
}

async function readSecret(api: ApiClient, place: Place): Promise<SecretView | null> {
  const secret = await getObject(api, pathOf("secrets", place), secretSchema);
  if (!secret) return null;
  const { metadata, ...content } = secret;
  return {
    resourceVersion: metadata.resourceVersion,
    hash: secretHash(place.name, content),
    madeByFleetroll: metadata.labels[MANAGED_BY_LABEL] === CONTROLLER_NAME,
  };
}
