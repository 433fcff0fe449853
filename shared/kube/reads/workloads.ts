import { createHash } from "node:crypto";
import pMap from "p-map";
import * as z from "zod";
import { chunksOf, groupBy, once } from "../../data/collections.ts";
import type { Labels } from "../../model/labels.ts";
import type {
  BudgetView,
  ClaimView,
  NamespacedName,
  OwnerView,
  PodView,
  Read,
  WantedWorkload,
  WorkloadView,
} from "../../model/observations.ts";
import { needsPods, podsByWorkload, type WorkloadRef, workloadName, workloadView } from "../../model/workload.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, fieldSelector, groupPath, impossibleName, pathOf } from "../api-paths.ts";
import { type ApiReply, isNotFound, parseReply, succeeded } from "../api-reply.ts";
import { deploymentNamed, getObject, type ListRequest, listIfAllowed, listObjects } from "../list.ts";
import { keyOf, listOf, section, sortedViews, text, viewsByKey } from "../views/metadata.ts";
import { podSchema } from "../views/pod.ts";
import { budgetSchema, ownerSchema } from "../views/workload.ts";

type Owner = WorkloadView["owner"];

const REQUESTS_AT_ONCE = 10;
const MAX_QUERIES_PER_LIST = 25;
/** More workloads than one node runs. Above this, one list of all pods is cheaper than a list for each workload. */
const MAX_READ_ONE_BY_ONE = 250;

const discoverySchema = z.object({
  resources: listOf(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

/** Reads the objects that own pods. Discovery, and a list of all Deployments, are fetched at most once. */
class OwnerReader {
  readonly #api: ApiClient;
  readonly #inBulk: boolean;
  readonly #groups = new Map<string, Promise<ApiReply>>();
  readonly #deployments = new Map<string, Promise<Map<string, OwnerView | null> | undefined>>();

  constructor(api: ApiClient, inBulk: boolean) {
    this.#api = api;
    this.#inBulk = inBulk;
  }

  async read(ref: WorkloadRef): Promise<Owner> {
    const builtIn = ref.apiVersion === "apps/v1";
    if (builtIn && ref.kind === "Deployment") return this.#deployment(ref);
    const path = builtIn
      ? ["apis", "apps", "v1", "namespaces", ref.namespace, `${ref.kind.toLowerCase()}s`, ref.name]
      : await this.#discover(ref);
    if (!path || impossibleName(path) !== undefined) return "unreadable";
    // An operator's kind is unavailable while its conversion webhook's pod moves, which is no outage of the cluster.
    const reply = await this.#api.request({ method: "GET", path, once: !builtIn });
    if (isNotFound(reply)) return "deleted";
    if (reply.status === 403 || (!builtIn && !succeeded(reply))) return "unreadable";
    return parseReply(reply, ownerSchema).view ?? "deleted";
  }

  async #deployment(ref: WorkloadRef): Promise<Owner> {
    const request = this.#inBulk ? { path: pathOf("deployments") } : deploymentNamed(ref);
    const found = await once(this.#deployments, JSON.stringify(request), async () =>
      viewsByKey(await listIfAllowed(this.#api, request, ownerSchema)),
    );
    return found ? (found.get(keyOf(ref)) ?? "deleted") : "unreadable";
  }

  async #discover({ apiVersion, kind, namespace, name }: WorkloadRef): Promise<ApiPath | undefined> {
    const group = groupPath(apiVersion);
    if (impossibleName(group) !== undefined) return undefined;
    const reply = await once(this.#groups, apiVersion, () =>
      this.#api.request({ method: "GET", path: group, once: true }),
    );
    if (!succeeded(reply)) return undefined;
    const { resources } = parseReply(reply, discoverySchema);
    const resource = resources.find((each) => each.kind === kind && !each.name.includes("/"));
    return resource && [...group, ...(resource.namespaced ? ["namespaces", namespace] : []), resource.name, name];
  }
}

export function readPods(api: ApiClient, node: string): Promise<PodView[]> {
  return listPods(api, { path: pathOf("pods"), query: { fieldSelector: fieldSelector({ "spec.nodeName": node }) } });
}

export async function readAllPods(api: ApiClient): Promise<PodView[]> {
  return (await listPods(api, { path: pathOf("pods") })).filter(({ node }) => node !== "");
}

export async function readBudgets(api: ApiClient): Promise<BudgetView[]> {
  return sortedViews((await listObjects(api, { path: pathOf("poddisruptionbudgets") }, budgetSchema)).items);
}

async function listPods(api: ApiClient, request: ListRequest): Promise<PodView[]> {
  return sortedViews((await listObjects(api, request, podSchema)).items);
}

interface PodQuery {
  namespace: string;
  labels: Labels;
  onlyPending: boolean;
}

function podQueryFor(wanted: WantedWorkload, owner: Owner): PodQuery[] {
  if (wanted.kind === "DaemonSet" || owner === "deleted") return [];
  const onlyPending = !needsPods(wanted, owner);
  if (onlyPending && owner !== "unreadable" && owner.ready === owner.desired) return [];
  const labels = (owner !== "unreadable" && owner.selector) || wanted.labels || {};
  return [{ namespace: wanted.namespace, labels, onlyPending }];
}

/** The API server may scan the whole namespace for each list, so queries by the same label keys share one. */
async function listCandidatePods(api: ApiClient, queries: PodQuery[]): Promise<PodView[]> {
  const alike = groupBy(queries, ({ namespace, labels, onlyPending }) =>
    JSON.stringify([namespace, Object.keys(labels).sort(), onlyPending]),
  );
  const batches = [...alike.values()].flatMap((group) => chunksOf(group, MAX_QUERIES_PER_LIST));
  const lists = await pMap(
    batches,
    (batch) => {
      const { namespace, labels = {}, onlyPending } = batch[0] ?? {};
      const valuesOf = (key: string): string => [...new Set(batch.map((each) => each.labels[key]))].join(",");
      const query = {
        labelSelector: Object.keys(labels)
          .map((key) => `${key} in (${valuesOf(key)})`)
          .join(","),
        fieldSelector: onlyPending ? "status.phase=Pending" : undefined,
      };
      return listPods(api, { path: pathOf("pods", { namespace }), query });
    },
    { concurrency: REQUESTS_AT_ONCE },
  );
  // A pod may be in two lists.
  return [...new Map(lists.flat().map((pod) => [pod.uid, pod])).values()];
}

export async function readWorkloads(api: ApiClient, wanted: WantedWorkload[]): Promise<WorkloadView[]> {
  const inBulk = wanted.length > MAX_READ_ONE_BY_ONE;
  const owners = new OwnerReader(api, inBulk);
  const found = await pMap(wanted, async (each) => ({ each, owner: await owners.read(each) }), {
    concurrency: REQUESTS_AT_ONCE,
  });
  const queries = found.flatMap(({ each, owner }) => podQueryFor(each, owner));
  const pods = podsByWorkload(
    await (inBulk ? listPods(api, { path: pathOf("pods") }) : listCandidatePods(api, queries)),
  );
  return found.map(({ each, owner }) => workloadView(each, owner, pods.get(workloadName(each)) ?? []));
}

const VOLUMES_AT_ONCE = 8;
const ATTACHMENTS_PAGE_SIZE = 50;

const claimSchema = z.object({ spec: section({ volumeName: text }) });
const volumeSchema = z.object({
  spec: section({ csi: z.object({ driver: text, volumeHandle: text }).nullish() }),
});
const attachmentSchema = z.object({
  spec: section({ nodeName: text, source: section({ persistentVolumeName: text }) }),
});
const pageSchema = z.object({ metadata: section({ continue: text }), items: listOf(attachmentSchema) });

export function readClaims(api: ApiClient, claims: NamespacedName[]): Promise<ClaimView[]> {
  return pMap(
    claims,
    async (claim): Promise<ClaimView> => {
      const volume = (await getObject(api, pathOf("persistentvolumeclaims", claim), claimSchema))?.spec.volumeName;
      if (!volume) return claim;
      const csi = (await getObject(api, pathOf("persistentvolumes", { name: volume }), volumeSchema))?.spec.csi;
      return { ...claim, volume, ...(csi && { csi: { driver: csi.driver, handle: csi.volumeHandle } }) };
    },
    { concurrency: VOLUMES_AT_ONCE },
  );
}

/** No selector finds a node's VolumeAttachments. If one page does not hold them all, each is fetched by name. */
export async function readAttachments(api: ApiClient, { node, volumes }: Read<"attachments">): Promise<string[]> {
  const query = { limit: String(ATTACHMENTS_PAGE_SIZE) };
  const page = parseReply(await api.request({ method: "GET", path: pathOf("volumeattachments"), query }), pageSchema);
  const listed = page.items.flatMap(({ spec }) => (spec.nodeName === node ? spec.source.persistentVolumeName : []));
  const found = await pMap(
    volumes,
    async ({ volume, csi }): Promise<string[]> => {
      if (listed.includes(volume)) return [volume];
      if (!page.metadata.continue || !csi) return [];
      // As Kubernetes' attach-detach controller names it.
      const name = `csi-${createHash("sha256").update(`${csi.handle}${csi.driver}${node}`).digest("hex")}`;
      return (await getObject(api, pathOf("volumeattachments", { name }), attachmentSchema)) ? [volume] : [];
    },
    { concurrency: VOLUMES_AT_ONCE },
  );
  return found.flat();
}
