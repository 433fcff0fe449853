import { scryptSync } from "node:crypto";
import * as z from "zod";
import { type Binding, unlessLost, type Vault } from "../adapters/vault.ts";
import { urlsNeededToRun } from "../engine/plan-hash.ts";
import type { Plan } from "../model/plan.ts";
import type { Revision, UrlRecord } from "../model/records/plan-record.ts";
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
import { SEALED_URL } from "./kinds.ts";
import type { Table } from "./table.ts";
import { type State, Transaction } from "./transaction.ts";

export interface UrlSource {
  table: Table;
  vault: Vault;
}

const BINDING_KINDS: Record<UrlUse, Binding["kind"]> = {
  channel: "source-url",
  container: "source-url",
  check: "check-url",
  webhook: "webhook-url",
};

const partsSchema = z.object({ login: z.string().optional(), tail: z.string().optional() });

export async function sealUrlParts(vault: Vault, id: string, use: UrlUse, parts: SecretParts): Promise<UrlRecord> {
  return { id, use, sealed: await vault.seal(JSON.stringify(parts), { kind: BINDING_KINDS[use], name: id }) };
}

export async function openUrlParts(vault: Vault, { id, use, sealed }: UrlRecord): Promise<SecretParts> {
  return partsSchema.parse(JSON.parse(await vault.open(sealed, { kind: BINDING_KINDS[use], name: id })));
}

/** Gives URLs their sealed form, and collects what has to be stored for them. */
export class UrlSealer {
  readonly #urls = new Map<string, { id: string; use: UrlUse; parts: SecretParts }>();

  readonly seal = (url: string, { use }: { use: UrlUse }): string => {
    const parts = secretPartsOf(url, use);
    if (!parts) return url;
    // The same URL has the same id in every home, so Plans share a channel and keep their revisions. A password may be
    // weak, so the hash is a slow one, salted with the rest of the URL.
    const salt = `fleetroll ${use} ${replaceSecretParts(url, use, () => "")}`;
    const id = this.#urls.get(`${use} ${url}`)?.id ?? scryptSync(url, salt, 12).toString("hex");
    this.#urls.set(`${use} ${url}`, { id, use, parts });
    return sealedUrl(url, use, id);
  };

  async store(state: State & UrlSource, reservedUntil: number | undefined): Promise<void> {
    for (const { id, use, parts } of this.#urls.values()) {
      const transaction = new Transaction(state);
      transaction.overwrite(SEALED_URL, { ...(await sealUrlParts(state.vault, id, use, parts)), reservedUntil });
      await transaction.commit();
    }
  }
}

/** The URL as it was applied. Nothing, if its record is gone or cannot be decrypted. */
export async function openUrl({ table, vault }: UrlSource, url: string, use: UrlUse): Promise<string | undefined> {
  const [id] = sealedIdsIn(secretPartsOf(url, use));
  if (id === undefined) return url;
  const record = await table.get(SEALED_URL, keys.url(id));
  const parts = record?.use === use ? await unlessLost(openUrlParts(vault, record)) : undefined;
  return parts && replaceSecretParts(url, use, (_sealed, part) => parts[part] ?? "");
}

/** The Plan as nodes run it, which must not be stored. A URL that is lost stays sealed. */
export async function openPlan(source: UrlSource, plan: Plan): Promise<Plan> {
  const needed = urlsNeededToRun(plan);
  if (needed.length === 0) return plan;
  const opened = new Map(
    await Promise.all(needed.map(async ({ url, use }) => [url, await openUrl(source, url, use)] as const)),
  );
  return editPlanUrls(plan, (url) => opened.get(url) ?? url);
}

export async function openRevisions(source: UrlSource, revisions: Map<string, Revision>): Promise<void> {
  for (const [digest, revision] of revisions) {
    const plan = await openPlan(source, revision.plan);
    if (plan !== revision.plan) revisions.set(digest, { ...revision, plan });
  }
}
