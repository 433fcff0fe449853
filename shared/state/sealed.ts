import { scryptSync } from "node:crypto";
import * as z from "zod";
import { type Binding, unlessLost, type Vault } from "../adapters/vault.ts";
import { sameData } from "../data/digest.ts";
import { secretHash, urlsNeededToRun } from "../engine/plan-hash.ts";
import type { SecretContent } from "../model/actions.ts";
import { type Credential, credentialSchema } from "../model/credential.ts";
import type { NamespacedName } from "../model/observations.ts";
import type { Plan } from "../model/plan.ts";
import type { ClusterRef, CredentialRecord } from "../model/records/cluster-record.ts";
import type { Revision, SecretRecord, UrlRecord } from "../model/records/plan-record.ts";
import {
  editPlanUrls,
  replaceSecretParts,
  type SecretParts,
  sealedIdsIn,
  sealedUrl,
  secretPartsOf,
  type UrlUse,
} from "../secrets/urls.ts";
import { keys } from "./keys.ts";
import { CREDENTIAL, SEALED_URL } from "./record-types.ts";
import type { Table } from "./table.ts";
import { type State, transact } from "./transaction.ts";

// Credentials, Secrets and the secret parts of URLs. The store holds them only sealed (encrypted).

export interface SealedStore {
  table: Table;
  vault: Vault;
}

const contentSchema = z.object({
  type: z.string(),
  data: z.record(z.string(), z.string()),
  immutable: z.boolean().optional(),
});

function bindingOf({ namespace, name }: NamespacedName): Binding {
  return { kind: "secret", name: `${namespace}/${name}` };
}

export async function sealSecret(
  vault: Vault,
  { namespace, name }: NamespacedName,
  content: SecretContent,
): Promise<SecretRecord> {
  const sealed = await vault.seal(JSON.stringify(content), bindingOf({ namespace, name }));
  return { namespace, name, hash: secretHash(name, content), sealed };
}

export async function openSecret(vault: Vault, record: SecretRecord): Promise<SecretContent> {
  return contentSchema.parse(JSON.parse(await vault.open(record.sealed, bindingOf(record))));
}

export async function sealCredential(vault: Vault, cluster: string, credential: Credential): Promise<CredentialRecord> {
  return { cluster, sealed: await vault.seal(JSON.stringify(credential), { kind: "credential", name: cluster }) };
}

export async function openCredential(vault: Vault, { cluster, sealed }: CredentialRecord): Promise<Credential> {
  return credentialSchema.parse(JSON.parse(await vault.open(sealed, { kind: "credential", name: cluster })));
}

export async function holdsCredential(
  { table, vault }: SealedStore,
  { name, fromRun }: ClusterRef,
  credential: Credential,
): Promise<boolean> {
  const stored = await table.get(CREDENTIAL, keys.credential(name, fromRun));
  return stored !== undefined && sameData(await unlessLost(openCredential(vault, stored)), credential);
}

const BINDING_KINDS: Record<UrlUse, Binding["kind"]> = {
  channel: "source-url",
  container: "source-url",
  check: "check-url",
  webhook: "webhook-url",
  // The same function calls both.
  hook: "check-url",
};

const partsSchema = z.object({ login: z.string().optional(), tail: z.string().optional() });

export async function sealUrlParts(vault: Vault, id: string, use: UrlUse, parts: SecretParts): Promise<UrlRecord> {
  return { id, use, sealed: await vault.seal(JSON.stringify(parts), { kind: BINDING_KINDS[use], name: id }) };
}

export async function openUrlParts(vault: Vault, { id, use, sealed }: UrlRecord): Promise<SecretParts> {
  return partsSchema.parse(JSON.parse(await vault.open(sealed, { kind: BINDING_KINDS[use], name: id })));
}

/** Replaces the secret parts of URLs with ids, and collects the records to store for them. */
export class UrlSealer {
  readonly #urls = new Map<string, { id: string; use: UrlUse; parts: SecretParts }>();

  readonly seal = (url: string, { use }: { use: UrlUse }): string => {
    const parts = secretPartsOf(url, use);
    if (!parts) return url;
    // A URL has the same id in every home, so Plans share a channel and keep their revisions. A password may be weak,
    // so the hash is slow, and salted with the rest of the URL.
    const salt = `fleetroll ${use} ${replaceSecretParts(url, use, () => "")}`;
    const id = this.#urls.get(`${use} ${url}`)?.id ?? scryptSync(url, salt, 12).toString("hex");
    this.#urls.set(`${use} ${url}`, { id, use, parts });
    return sealedUrl(url, use, id);
  };

  async store(state: State & SealedStore, reservedUntil: number | undefined): Promise<void> {
    for (const { id, use, parts } of this.#urls.values()) {
      const record = { ...(await sealUrlParts(state.vault, id, use, parts)), reservedUntil };
      await transact(state, (transaction) => transaction.overwrite(SEALED_URL, record));
    }
  }
}

/** The URL as it was applied. Undefined if its record is gone or cannot be decrypted. */
export async function openUrl({ table, vault }: SealedStore, url: string, use: UrlUse): Promise<string | undefined> {
  const [id] = sealedIdsIn(secretPartsOf(url, use));
  if (id === undefined) return url;
  const record = await table.get(SEALED_URL, keys.url(id));
  const parts = record?.use === use ? await unlessLost(openUrlParts(vault, record)) : undefined;
  return parts && replaceSecretParts(url, use, (_sealed, part) => parts[part] ?? "");
}

/** The Plan as nodes run it. Never store this. A URL that cannot be decrypted stays sealed. */
export async function openPlan(source: SealedStore, plan: Plan): Promise<Plan> {
  const needed = urlsNeededToRun(plan);
  if (needed.length === 0) return plan;
  const opened = new Map(
    await Promise.all(needed.map(async ({ url, use }) => [url, await openUrl(source, url, use)] as const)),
  );
  return editPlanUrls(plan, (url) => opened.get(url) ?? url);
}

export async function openRevisions(source: SealedStore, revisions: Map<string, Revision>): Promise<void> {
  for (const [digest, revision] of revisions) {
    const plan = await openPlan(source, revision.plan);
    if (plan !== revision.plan) revisions.set(digest, { ...revision, plan });
  }
}
