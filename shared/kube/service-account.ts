import { setTimeout as sleep } from "node:timers/promises";
import type { AuthenticationV1TokenRequest } from "@kubernetes/client-node";
import * as z from "zod";
import { wantedPermissions } from "../engine/missing-permissions.ts";
import { ClusterError, UserError } from "../errors.ts";
import type { Credential } from "../model/credential.ts";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../model/labels.ts";
import { DAY, SECOND } from "../time/clock.ts";
import { ApiClient, type ClientOptions } from "./api-client.ts";
import { type ApiPath, groupPath, pathOf } from "./api-paths.ts";
import { parseReply } from "./api-reply.ts";
import { getObject } from "./list.ts";
import { ACCOUNT, ACCOUNT_TOKEN, accountObjects, type KubeObject } from "./rbac.ts";
import { readIdentity, readPermissions } from "./reads/cluster.ts";
import { anyObjectSchema, secretSchema } from "./views/metadata.ts";

const MAX_ATTEMPTS = 25;
const PAUSE_MS = 200;
const REQUESTED_TOKEN_MS = 365 * DAY;

const tokenRequestSchema = z.object({ status: z.object({ token: z.string() }) });

function collectionPath({ apiVersion, kind, metadata: { namespace } }: KubeObject): ApiPath {
  const scope = namespace === undefined ? [] : ["namespaces", namespace];
  return [...groupPath(apiVersion), ...scope, `${kind.toLowerCase()}s`];
}

/** Throws for an object that somebody else created, rather than take it over. Their namespace is used as it is. */
async function existsAsOurs(api: ApiClient, object: KubeObject): Promise<boolean> {
  const { kind, metadata } = object;
  const found = await getObject(api, [...collectionPath(object), metadata.name], anyObjectSchema);
  if (!found || kind === "Namespace" || found.metadata.labels[MANAGED_BY_LABEL] === CONTROLLER_NAME)
    return found !== null;
  const name = [metadata.namespace, metadata.name].filter(Boolean).join("/");
  throw new UserError(
    `${api.server} has a ${kind} ${name} that fleetroll did not make. Delete it, or import without --service-account.`,
    "conflict",
  );
}

async function createOrUpdate(api: ApiClient, object: KubeObject, exists: boolean): Promise<void> {
  if (exists && object.kind === "Namespace") return;
  const path = exists ? [...collectionPath(object), object.metadata.name] : collectionPath(object);
  parseReply(await api.request({ method: exists ? "PATCH" : "POST", path, body: object }), anyObjectSchema);
}

/** The controller manager puts a token that does not expire into the Secret. If it does not, a TokenRequest is made. */
async function fetchToken(api: ApiClient): Promise<string> {
  for (let tries = 0; tries < MAX_ATTEMPTS; tries++) {
    const token = (await getObject(api, pathOf("secrets", ACCOUNT_TOKEN), secretSchema))?.data.token;
    if (token) return Buffer.from(token, "base64").toString();
    await sleep(PAUSE_MS);
  }
  const body: AuthenticationV1TokenRequest = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenRequest",
    spec: { audiences: [], expirationSeconds: REQUESTED_TOKEN_MS / SECOND },
  };
  const reply = await api.request({ method: "POST", path: [...pathOf("serviceaccounts", ACCOUNT), "token"], body });
  return parseReply(reply, tokenRequestSchema).status.token;
}

/** RBAC answers from a cache that lags a moment. The import reports whatever is still missing afterwards. */
async function waitUntilGranted(credential: Credential, namespaces: string[], options: ClientOptions): Promise<void> {
  const api = new ApiClient(credential, options);
  try {
    for (let tries = 0; tries < MAX_ATTEMPTS; tries++) {
      if ((await readPermissions(api, wantedPermissions(namespaces))).every(Boolean)) return;
      await sleep(PAUSE_MS);
    }
  } finally {
    api.close();
  }
}

/**
 * Creates or updates fleetroll's service account, and returns a credential with none of the admin's secrets.
 * `checkUid` is called with the cluster's UID before anything is written, and may throw.
 */
export async function serviceAccountCredential(
  admin: Credential,
  namespaces: string[],
  checkUid: (uid: string) => void,
  options: ClientOptions,
): Promise<Credential> {
  const api = new ApiClient(admin, options);
  try {
    checkUid((await readIdentity(api)).uid);
    const objects = accountObjects(namespaces);
    const existing = await Promise.all(objects.map((object) => existsAsOurs(api, object)));
    for (const [index, object] of objects.entries()) await createOrUpdate(api, object, existing[index] === true);
    const { server, certificateAuthority, tlsServerName, insecure, proxyUrl } = admin;
    const token = await fetchToken(api);
    const credential = { server, certificateAuthority, tlsServerName, insecure, proxyUrl, token };
    await waitUntilGranted(credential, namespaces, options);
    return credential;
  } catch (error) {
    if (!(error instanceof ClusterError) || error.reason !== "Forbidden") throw error;
    throw new UserError(`--service-account needs an administrator's kubeconfig. ${error.message}`);
  } finally {
    api.close();
  }
}
