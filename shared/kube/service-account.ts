import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { wantedPermissions } from "../engine/missing-permissions.ts";
import { ClusterError, UserError } from "../errors.ts";
import type { Credential } from "../model/credential.ts";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../model/labels.ts";
import { DAY, SECOND } from "../time/clock.ts";
import { ApiClient, type ClientOptions } from "./api-client.ts";
import { type ApiPath, pathOf } from "./api-paths.ts";
import { parseReply } from "./api-reply.ts";
import { readIdentity } from "./connect.ts";
import { getObject } from "./list.ts";
import { ACCOUNT, ACCOUNT_TOKEN, accountObjects, type KubeObject } from "./rbac.ts";
import { readPermissions } from "./reads/cluster.ts";
import { anyObjectSchema, secretSchema } from "./views/metadata.ts";

const TRIES = 25;
const PAUSE_MS = 200;
const REQUESTED_TOKEN_MS = 365 * DAY;

const tokenRequestSchema = z.object({ status: z.object({ token: z.string() }) });

function collectionOf({ apiVersion, kind, metadata: { namespace } }: KubeObject): ApiPath {
  const root = apiVersion === "v1" ? ["api", "v1"] : ["apis", ...apiVersion.split("/")];
  return [...root, ...(namespace === undefined ? [] : ["namespaces", namespace]), `${kind.toLowerCase()}s`];
}

/** True if it is there. One that somebody else made is never taken over, but a namespace is theirs to keep. */
async function isThere(api: ApiClient, object: KubeObject): Promise<boolean> {
  const { kind, metadata } = object;
  const found = await getObject(api, [...collectionOf(object), metadata.name], anyObjectSchema);
  if (!found || kind === "Namespace" || found.metadata.labels[MANAGED_BY_LABEL] === CONTROLLER_NAME)
    return found !== null;
  const name = [metadata.namespace, metadata.name].filter(Boolean).join("/");
  throw new UserError(
    `${api.server} has a ${kind} ${name} that fleetroll did not make. Delete it, or import without --service-account.`,
    "conflict",
  );
}

async function put(api: ApiClient, object: KubeObject, exists: boolean): Promise<void> {
  if (exists && object.kind === "Namespace") return;
  const path = exists ? [...collectionOf(object), object.metadata.name] : collectionOf(object);
  parseReply(await api.request({ method: exists ? "PATCH" : "POST", path, body: object }), anyObjectSchema);
}

/** The controller manager fills the Secret with a token that does not expire. Where it does not, one is asked for. */
async function tokenOf(api: ApiClient): Promise<string> {
  for (let tries = 0; tries < TRIES; tries++) {
    const token = (await getObject(api, pathOf("secrets", ACCOUNT_TOKEN), secretSchema))?.data.token;
    if (token) return Buffer.from(token, "base64").toString();
    await sleep(PAUSE_MS);
  }
  const body = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenRequest",
    spec: { expirationSeconds: REQUESTED_TOKEN_MS / SECOND },
  };
  const reply = await api.request({ method: "POST", path: [...pathOf("serviceaccounts", ACCOUNT), "token"], body });
  return parseReply(reply, tokenRequestSchema).status.token;
}

/** RBAC answers from a cache, which takes a moment to follow. What is still missing after that, the import names. */
async function untilGranted(credential: Credential, namespaces: string[], options: ClientOptions): Promise<void> {
  const api = new ApiClient(credential, options);
  try {
    for (let tries = 0; tries < TRIES; tries++) {
      if ((await readPermissions(api, wantedPermissions(namespaces))).every(Boolean)) return;
      await sleep(PAUSE_MS);
    }
  } finally {
    api.close();
  }
}

/**
 * Makes fleetroll's own account, or brings it up to date, and gives a credential that has nothing of the admin's.
 * `vet` is told the cluster's UID before anything is written, and may throw.
 */
export async function serviceAccountCredential(
  admin: Credential,
  namespaces: string[],
  vet: (uid: string) => void,
  options: ClientOptions,
): Promise<Credential> {
  const api = new ApiClient(admin, options);
  try {
    vet((await readIdentity(api)).uid);
    const objects = accountObjects(namespaces);
    const existing = await Promise.all(objects.map((object) => isThere(api, object)));
    for (const [index, object] of objects.entries()) await put(api, object, existing[index] === true);
    const { server, certificateAuthority, tlsServerName, insecure, proxyUrl } = admin;
    const credential = { server, certificateAuthority, tlsServerName, insecure, proxyUrl, token: await tokenOf(api) };
    await untilGranted(credential, namespaces, options);
    return credential;
  } catch (error) {
    if (!(error instanceof ClusterError) || error.reason !== "Forbidden") throw error;
    throw new UserError(`--service-account needs an administrator's kubeconfig. ${error.message}`);
  } finally {
    api.close();
  }
}
