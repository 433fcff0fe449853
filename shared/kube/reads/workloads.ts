import { createHash } from "node:crypto";
import pMap from "p-map";
import * as z from "zod";
import { chunksOf, groupBy, once } from "../../data/collections.ts";
import type { Labels } from "../../model/labels.ts";
import type { ClaimView, Place, PodView, Read, WantedWorkload, WorkloadView } from "../../model/observations.ts";
import { needsPods, podsByWorkload, type WorkloadRef, workloadName, workloadView } from "../../model/workload.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, fieldSelector, impossibleName, pathOf } from "../api-paths.ts";
import { type ApiReply, errorOf, isNotFound, parseReply, succeeded } from "../api-reply.ts";
import { getObject, type ListRequest, listObjects, tryListing } from "../list.ts";
import { keyOf, listOf, section, sortedViews, text } from "../views/metadata.ts";
import { podSchema } from "../views/pod.ts";
import { ownerSchema } from "../views/workload.ts";

type Owner = WorkloadView["owner"];

const REQUESTS_AT_ONCE = 10;
const MAX_SEARCHES_PER_LIST = 25;
/** More than one node holds. For so many, one list of the cluster's pods is cheaper than a list for each. */
const MAX_READ_ONE_BY_ONE = 250;

const discoverySchema = z.object({
  resources: listOf(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

/** Reads the objects that own pods. Discovery, and a list of all Deployments, are asked for at most once. */
class Owners {
  readonly #api: ApiClient;
  readonly #inBulk: boolean;
  readonly #groups = new Map<string, Promise<ApiReply>>();
  readonly #deployments = new Map<string, Promise<Map<string, Owner> | undefined>>();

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
    // An operator's kind is down while its conversion webhook moves, which says nothing of the cluster.
    const reply = await this.#api.request({ method: "GET", path, once: !builtIn });
    if (isNotFound(reply)) return "deleted";
    if (reply.status === 403 || (!builtIn && !succeeded(reply))) return "unreadable";
    return parseReply(reply, ownerSchema).view ?? "deleted";
  }

  /** By a list, which is the verb that every fleetroll account has. */
  async #deployment({ namespace, name }: WorkloadRef): Promise<Owner> {
    const request: ListRequest = this.#inBulk
      ? { path: pathOf("deployments") }
      : {
          path: pathOf("deployments", { namespace }),
          query: { fieldSelector: fieldSelector({ "metadata.name": name }) },
        };
    const found = await once(this.#deployments, JSON.stringify(request), async () => {
      const listed = await tryListing(this.#api, request, ownerSchema);
      if ("items" in listed)
        return new Map(listed.items.map(({ key, view }): [string, Owner] => [key, view ?? "deleted"]));
      if (listed.status === 403) return undefined;
      throw errorOf(listed);
    });
    return found ? (found.get(keyOf({ namespace, name })) ?? "deleted") : "unreadable";
  }

  async #discover({ apiVersion, kind, namespace, name }: WorkloadRef): Promise<ApiPath | undefined> {
    const group = [apiVersion.includes("/") ? "apis" : "api", ...apiVersion.split("/")];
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

async function listPods(api: ApiClient, request: ListRequest): Promise<PodView[]> {
  return sortedViews((await listObjects(api, request, podSchema)).items);
}

/** Where to look for one workload's pods. */
interface Search {
  namespace: string;
  labels: Labels;
  onlyPending: boolean;
}

function searchFor(wanted: WantedWorkload, owner: Owner): Search[] {
  if (wanted.kind === "DaemonSet" || owner === "deleted") return [];
  const onlyPending = !needsPods(wanted, owner);
  if (onlyPending && owner !== "unreadable" && owner.ready === owner.desired) return [];
  const labels = (owner !== "unreadable" && owner.selector) || wanted.labels || {};
  return [{ namespace: wanted.namespace, labels, onlyPending }];
}

/** The API server may scan the whole namespace for each list, so searches by the same label keys share one. */
async function candidatesFor(api: ApiClient, searches: Search[]): Promise<PodView[]> {
  const alike = groupBy(searches, ({ namespace, labels, onlyPending }) =>
    JSON.stringify([namespace, Object.keys(labels).sort(), onlyPending]),
  );
  const batches = [...alike.values()].flatMap((group) => chunksOf(group, MAX_SEARCHES_PER_LIST));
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
  // Two lists may both have a pod.
  return [...new Map(lists.flat().map((pod) => [pod.uid, pod])).values()];
}

export async function readWorkloads(api: ApiClient, wanted: WantedWorkload[]): Promise<WorkloadView[]> {
  const inBulk = wanted.length > MAX_READ_ONE_BY_ONE;
  const owners = new Owners(api, inBulk);
  const found = await pMap(wanted, async (each) => ({ each, owner: await owners.read(each) }), {
    concurrency: REQUESTS_AT_ONCE,
  });
  const searches = found.flatMap(({ each, owner }) => searchFor(each, owner));
  const pods = podsByWorkload(await (inBulk ? listPods(api, { path: pathOf("pods") }) : candidatesFor(api, searches)));
  return found.map(({ each, owner }) => workloadView(each, owner, pods.get(workloadName(each)) ?? []));
}

const AT_ONCE = 8;
const ONE_PAGE = 50;

const claimSchema = z.object({ spec: section({ volumeName: text }) });
const volumeSchema = z.object({
  spec: section({ csi: z.object({ driver: text, volumeHandle: text }).nullish() }),
});
const attachmentSchema = z.object({
  spec: section({ nodeName: text, source: section({ persistentVolumeName: text }) }),
});
const pageSchema = z.object({ metadata: section({ continue: text }), items: listOf(attachmentSchema) });

export function readClaims(api: ApiClient, claims: Place[]): Promise<ClaimView[]> {
  return pMap(
    claims,
    async (claim): Promise<ClaimView> => {
      const volume = (await getObject(api, pathOf("persistentvolumeclaims", claim), claimSchema))?.spec.volumeName;
      if (!volume) return claim;
      const csi = (await getObject(api, pathOf("persistentvolumes", { name: volume }), volumeSchema))?.spec.csi;
      return { ...claim, volume, ...(csi && { csi: { driver: csi.driver, handle: csi.volumeHandle } }) };
    },
    { concurrency: AT_ONCE },
  );
}

/** No selector finds a node's VolumeAttachments. Where one page does not hold them all, each is asked for by name. */
export async function readAttachments(api: ApiClient, { node, volumes }: Read<"attachments">): Promise<string[]> {
  const query = { limit: String(ONE_PAGE) };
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
    { concurrency: AT_ONCE },
  );
  return found.flat();
}
