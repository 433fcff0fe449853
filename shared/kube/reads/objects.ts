import * as z from "zod";
import { secretHash } from "../../engine/plan-hash.ts";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../../model/labels.ts";
import {
  type Answer,
  type ClusterObject,
  type Json,
  MAX_OBJECTS_BYTES,
  type NamespacedName,
  type Read,
  type SecretView,
  type Unlisted,
} from "../../model/observations.ts";
import { isSecretKind } from "../../model/permissions.ts";
import type { ApiClient } from "../api-client.ts";
import { groupPath, impossibleName, pathOf } from "../api-paths.ts";
import { type ApiReply, errorOf, parseReply, refusalOf, succeeded } from "../api-reply.ts";
import { getObject, ListTooLarge, tryListing } from "../list.ts";
import { anyObjectSchema, keyOf, listOf, secretSchema, text } from "../views/metadata.ts";

const PLURALS = { namespace: "namespaces", serviceAccount: "serviceaccounts", daemonSet: "daemonsets" } as const;
const UNKNOWN_KIND: Unlisted = { unlisted: "unknown-kind" };

const discoverySchema = z.object({
  groupVersion: z.string(),
  resources: listOf(z.object({ name: z.string(), kind: z.string(), verbs: listOf(z.string()) })),
});

/** The fields were parsed from JSON, so they need no deep validation. */
const objectSchema = z
  .object({ metadata: z.object({ name: text, namespace: text.optional() }).catchall(z.custom<Json>()) })
  .catchall(z.custom<Json>());

/** Discovery is not cached, because kinds come and go during an upgrade. */
export async function readObjects(api: ApiClient, read: Read<"objects">): Promise<Answer<"objects">> {
  const { apiVersion, objectKind: kind } = read;
  if (isSecretKind(apiVersion, kind)) return { unlisted: "secret" };
  const group = groupPath(apiVersion);
  if (group.length > 3 || impossibleName(group) !== undefined) return UNKNOWN_KIND;

  const discovery = await api.request({ method: "GET", path: group });
  if (!succeeded(discovery)) return explainUnlisted(discovery);
  const resource = parseReply(discovery, discoverySchema).resources.find(
    (known) => known.kind === kind && !known.name.includes("/") && known.verbs.includes("list"),
  );
  if (!resource) return UNKNOWN_KIND;

  try {
    const request = { path: [...group, resource.name], maxBytes: MAX_OBJECTS_BYTES };
    const listed = await tryListing(api, request, objectSchema);
    if (!("items" in listed)) return explainUnlisted(listed);
    const objects = listed.items.map(
      ({ metadata: { managedFields: _, namespace, ...metadata }, ...rest }): ClusterObject => ({
        key: keyOf({ namespace, name: metadata.name }),
        // The items of a built-in kind's list have no apiVersion or kind.
        content: { ...rest, apiVersion, kind, metadata: { ...metadata, ...(namespace && { namespace }) } },
      }),
    );
    return { objects: objects.sort((a, b) => (a.key < b.key ? -1 : 1)) };
  } catch (error) {
    if (error instanceof ListTooLarge) return { unlisted: "too-large" };
    throw error;
  }
}

/** One kind can be unavailable while the cluster is up, through its conversion webhook or its aggregated API server. */
function explainUnlisted(reply: ApiReply): Unlisted {
  // For a group that it does not know, and for an aggregated one that is down, the API server answers in plain text.
  if (reply.status === 404) return UNKNOWN_KIND;
  const aggregatedIsDown = reply.status === 503 && reply.body.trim() === "service unavailable";
  if (!aggregatedIsDown && (!reply.failure || reply.status === 403)) throw errorOf(reply);
  return { unlisted: "refused", ...refusalOf(reply) };
}

export async function objectExists(api: ApiClient, { resource, namespace, name }: Read<"exists">): Promise<boolean> {
  const path = pathOf(PLURALS[resource], resource === "namespace" ? { name } : { namespace, name });
  return (await getObject(api, path, anyObjectSchema)) !== null;
}

export async function readSecret(api: ApiClient, place: NamespacedName): Promise<SecretView | null> {
  const secret = await getObject(api, pathOf("secrets", place), secretSchema);
  if (!secret) return null;
  const { metadata, ...content } = secret;
  return {
    resourceVersion: metadata.resourceVersion,
    hash: secretHash(place.name, content),
    madeByFleetroll: metadata.labels[MANAGED_BY_LABEL] === CONTROLLER_NAME,
  };
}
