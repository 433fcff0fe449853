import * as z from "zod";
import type { Binding, Vault } from "../adapters/vault.ts";
import { unlessLost } from "../adapters/vault.ts";
import { sameData } from "../data/digest.ts";
import { secretHash } from "../engine/plan-hash.ts";
import type { SecretContent } from "../model/actions.ts";
import { type Credential, credentialSchema } from "../model/credential.ts";
import type { Place } from "../model/observations.ts";
import type { ClusterRef, CredentialRecord } from "../model/records/cluster-record.ts";
import type { SecretRecord } from "../model/records/plan-record.ts";
import { keys } from "./keys.ts";
import { CREDENTIAL } from "./kinds.ts";
import type { Table } from "./table.ts";

// Credentials and Secrets, which the table holds only in encrypted form.

const contentSchema = z.object({
  type: z.string(),
  data: z.record(z.string(), z.string()),
  immutable: z.boolean().optional(),
});

function bindingOf({ namespace, name }: Place): Binding {
  return { kind: "secret", name: `${namespace}/${name}` };
}

export async function sealSecret(
  vault: Vault,
  { namespace, name }: Place,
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
  { table, vault }: { table: Table; vault: Vault },
  { name, fromRun }: ClusterRef,
  credential: Credential,
): Promise<boolean> {
  const stored = await table.get(CREDENTIAL, keys.credential(name, fromRun));
  return stored !== undefined && sameData(await unlessLost(openCredential(vault, stored)), credential);
}
