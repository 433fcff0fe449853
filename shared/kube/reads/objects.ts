import * as z from "zod";
import {
  type Answer,
  type ClusterObject,
  isSecretKind,
  type Json,
  MAX_OBJECTS_BYTES,
  type Read,
  type Unlisted,
} from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { impossibleName } from "../api-paths.ts";
import { type ApiReply, errorOf, parseReply, refusalOf, succeeded } from "../api-reply.ts";
import { ListTooLarge, tryListing } from "../list.ts";
import { keyOf, listOf, text } from "../views/metadata.ts";

const UNKNOWN_KIND: Unlisted = { unlisted: "unknown-kind" };

const discoverySchema = z.object({
  groupVersion: z.string(),
  resources: listOf(z.object({ name: z.string(), kind: z.string(), verbs: listOf(z.string()) })),
});

/** Whatever has been parsed from JSON is JSON, so the fields need no second walk. */
const objectSchema = z
  .object({ metadata: z.object({ name: text, namespace: text.optional() }).catchall(z.custom<Json>()) })
  .catchall(z.custom<Json>());

/** Discovery is asked each time: an upgrade is just when kinds come and go. */
export async function readObjects(api: ApiClient, read: Read<"objects">): Promise<Answer<"objects">> {
  if (isSecretKind(read.apiVersion, read.objectKind)) return { unlisted: "secret" };
  const { apiVersion, objectKind: kind } = read;
  const parts = apiVersion.split("/");
  if (parts.length > 2 || impossibleName(parts) !== undefined) return UNKNOWN_KIND;
  const group = [parts.length === 1 ? "api" : "apis", ...parts];

  const discovery = await api.request({ method: "GET", path: group });
  if (!succeeded(discovery)) return unlistedBy(discovery);
  const resource = parseReply(discovery, discoverySchema).resources.find(
    (known) => known.kind === kind && !known.name.includes("/") && known.verbs.includes("list"),
  );
  if (!resource) return UNKNOWN_KIND;

  try {
    const request = { path: [...group, resource.name], maxBytes: MAX_OBJECTS_BYTES };
    const listed = await tryListing(api, request, objectSchema);
    if (!("items" in listed)) return unlistedBy(listed);
    const objects = listed.items.map(
      ({ metadata: { managedFields: _, namespace, ...metadata }, ...rest }): ClusterObject => ({
        key: keyOf({ namespace, name: metadata.name }),
        // The items of a built-in kind's list do not say what they are.
        content: { ...rest, apiVersion, kind, metadata: { ...metadata, ...(namespace && { namespace }) } },
      }),
    );
    return { objects: objects.sort((a, b) => (a.key < b.key ? -1 : 1)) };
  } catch (error) {
    if (error instanceof ListTooLarge) return { unlisted: "too-large" };
    throw error;
  }
}

/** A kind has its own ways to be down, by its conversion webhook or its aggregated server, while the cluster is up. */
function unlistedBy(reply: ApiReply): Unlisted {
  // For a group that it does not know, and for an aggregated one that is down, the API server answers in plain text.
  if (reply.status === 404) return UNKNOWN_KIND;
  const aggregatedIsDown = reply.status === 503 && reply.body.trim() === "service unavailable";
  if (!aggregatedIsDown && (!reply.failure || reply.status === 403)) throw errorOf(reply);
  return { unlisted: "refused", ...refusalOf(reply) };
}
