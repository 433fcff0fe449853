import * as z from "zod";
import { ClusterError } from "../errors.ts";
import type { NamespacedName } from "../model/observations.ts";
import type { ApiClient, ApiRequest } from "./api-client.ts";
import { type ApiPath, fieldSelector, impossibleName, pathOf } from "./api-paths.ts";
import { type ApiReply, errorOf, isNotFound, parseReply, succeeded } from "./api-reply.ts";

const PAGE_SIZE = 500;
const MAX_PAGES = 1000;
const MAX_RESTARTS = 3;

export interface Listing<T> {
  items: T[];
  resourceVersion: string;
}

export type ListRequest = Pick<ApiRequest, "path" | "query" | "signal"> & {
  /** For all pages together. More throws a `ListTooLarge`. */
  maxBytes?: number;
};

export class ListTooLarge extends Error {}

/** A request for one Deployment. It is a list, because not every fleetroll service account may `get` Deployments. */
export function deploymentNamed({ namespace, name }: NamespacedName): ListRequest {
  return {
    path: pathOf("deployments", { namespace }),
    query: { fieldSelector: fieldSelector({ "metadata.name": name }) },
  };
}

export async function getObject<T>(api: ApiClient, path: ApiPath, schema: z.ZodType<T>): Promise<T | null> {
  if (impossibleName(path) !== undefined) return null;
  const reply = await api.request({ method: "GET", path });
  return isNotFound(reply) ? null : parseReply(reply, schema);
}

export async function listObjects<T>(api: ApiClient, request: ListRequest, schema: z.ZodType<T>): Promise<Listing<T>> {
  const listed = await tryListing(api, request, schema);
  if ("items" in listed) return listed;
  throw errorOf(listed);
}

/** Undefined if this account may not list them. */
export async function listIfAllowed<T>(
  api: ApiClient,
  request: ListRequest,
  schema: z.ZodType<T>,
): Promise<T[] | undefined> {
  const listed = await tryListing(api, request, schema);
  if ("items" in listed) return listed.items;
  if (listed.status === 403) return undefined;
  throw errorOf(listed);
}

/** Lists one consistent snapshot, page by page. Returns the error reply if there is one. */
export async function tryListing<T>(
  api: ApiClient,
  request: ListRequest,
  schema: z.ZodType<T>,
): Promise<Listing<T> | ApiReply> {
  const pageSchema = z.object({
    metadata: z.object({ resourceVersion: z.string().default(""), continue: z.string().optional() }),
    items: z.array(schema).nullable(),
  });
  let items: T[] = [];
  let next: string | undefined;
  let restarts = 0;
  let bytes = 0;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const query = { ...request.query, limit: String(PAGE_SIZE), continue: next };
    const reply = await api.request({ ...request, method: "GET", query });
    // The snapshot behind the earlier pages has been compacted away.
    if (reply.status === 410 && next && restarts++ < MAX_RESTARTS) {
      items = [];
      bytes = 0;
      next = undefined;
      continue;
    }
    if (!succeeded(reply)) return reply;
    if (request.maxBytes !== undefined) {
      bytes += Buffer.byteLength(reply.body);
      if (bytes > request.maxBytes) throw new ListTooLarge();
    }
    const page = parseReply(reply, pageSchema);
    items = items.concat(page.items ?? []);
    next = page.metadata.continue;
    if (!next) return { items, resourceVersion: page.metadata.resourceVersion };
  }
  const message = `${api.server} was still listing /${request.path.join("/")} after ${MAX_PAGES} pages.`;
  throw new ClusterError("Unreachable", `${message} Check any proxy in front of it.`);
}
