import * as z from "zod";
import { secretHash } from "../engine/plan-hash.ts";
import type { Action, Outcome } from "../model/actions.ts";
import type { ClusterClient, StillWanted } from "../model/cluster-client.ts";
import type { Credential } from "../model/credential.ts";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../model/labels.ts";
import type { Answer, Place, PodView, Read, ReadKind, SecretView } from "../model/observations.ts";
import { act } from "./actions.ts";
import { ApiClient, type ClientOptions } from "./api-client.ts";
import { type ApiPath, fieldSelector, pathOf } from "./api-paths.ts";
import { parseReply } from "./api-reply.ts";
import { Inventory } from "./cache/inventory.ts";
import { getObject, listObjects } from "./list.ts";
import {
  readClusterLease,
  readDeprecatedApis,
  readNodeLease,
  readPermissions,
  readReadiness,
} from "./reads/cluster.ts";
import { dryRun, readLogs, readWarning } from "./reads/jobs.ts";
import { hasApiGroup, readComponents, readKubeadmConfig, readKubeadmEdits } from "./reads/kubeadm.ts";
import { readObjects } from "./reads/objects.ts";
import { rancherManagesVersion, readRivalPlans, readRivalPods } from "./reads/other-tools.ts";
import { readAttachments, readClaims, readWorkloads } from "./reads/workloads.ts";
import { anyObjectSchema, secretSchema, sortedViews } from "./views/metadata.ts";
import { podSchema } from "./views/pod.ts";
import { readBudgets } from "./views/workload.ts";

/** A link to a real cluster. Nothing is dialled, read or run until it is first used. */
export function connect(credential: Credential, options: ClientOptions): ClusterClient {
  const api = new ApiClient(credential, options);
  const inventory = new Inventory(api);
  const readers = readersOf(api, inventory);
  return {
    read: <K extends ReadKind>(read: Read<K>): Promise<Answer<K>> => readers[read.kind](read),
    act: (action: Action, expiresAt: number, stillWanted?: StillWanted): Promise<Outcome> =>
      act(api, inventory, action, expiresAt, stillWanted),
    watch: (onChange: () => void): (() => void) => inventory.watch(onChange),
    close(): void {
      inventory.close();
      api.close();
    },
  };
}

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
