import * as z from "zod";
import type { Key } from "../../shared/adapters/store.ts";
import type { Vault } from "../../shared/adapters/vault.ts";
import { UserError } from "../../shared/errors.ts";
import * as kinds from "../../shared/state/record-types.ts";
import {
  openCredential,
  openSecret,
  openUrlParts,
  sealCredential,
  sealSecret,
  sealUrlParts,
} from "../../shared/state/sealed.ts";
import { RECORD_FORMAT, type RecordType } from "../../shared/state/table.ts";

/** What a backup holds, under the names that it has there. */
const CARRIED = {
  settings: kinds.SETTINGS,
  plan: kinds.PLAN,
  revision: kinds.REVISION,
  secret: kinds.SECRET,
  channel: kinds.CHANNEL,
  url: kinds.SEALED_URL,
  upgrade: kinds.UPGRADE,
  resolution: kinds.RESOLUTION,
  rollout: kinds.ROLLOUT,
  delivery: kinds.DELIVERY,
  token: kinds.TOKEN,
  endedSession: kinds.ENDED_SESSION,
  cluster: kinds.CLUSTER,
  identity: kinds.IDENTITY,
  credential: kinds.CREDENTIAL,
  member: kinds.CLUSTER_ROLLOUT,
  task: kinds.TASK,
  event: kinds.EVENT,
};

export type KindName = keyof typeof CARRIED;
export type RecordOf<Name extends KindName> = z.output<(typeof CARRIED)[Name]["schema"]>;
export type Carried<Name extends KindName = KindName> = { [N in Name]: { kind: N; record: RecordOf<N> } }[Name];
export const KINDS: { [Name in KindName]: RecordType<RecordOf<Name>> } = CARRIED;

const BY_PARTITION = new Map<string, KindName>([
  ["plans", "plan"],
  ["revisions", "revision"],
  ["secrets", "secret"],
  ["channels", "channel"],
  ["urls", "url"],
  ["upgrades", "upgrade"],
  ["tokens", "token"],
  ["sessions", "endedSession"],
  ["clusters", "cluster"],
  ["identities", "identity"],
  ["events", "event"],
]);

function firstPart(text: string): string {
  return text.split("#", 1)[0] ?? "";
}

/** Nothing, for what follows from the members, or concerns only the old pipeline's messages and connections. */
export function kindAt({ partition, sort }: Key): string | undefined {
  const owner = firstPart(partition);
  if (
    ["roster", "pruning", "runaways", "agents", "agent", "applies"].includes(owner) ||
    (owner === "cluster" && sort === "claim")
  )
    return undefined;
  if (owner === "upgrade" || owner === "cluster") return firstPart(sort);
  return partition === "settings" && sort === "pipeline" ? "settings" : (BY_PARTITION.get(owner) ?? partition);
}

function isKindName(name: string): name is KindName {
  return Object.hasOwn(KINDS, name);
}

const formatSchema = z.object({ format: z.number() });

function parseAs<Name extends KindName>(kind: Name, value: unknown): Carried<Name> | undefined {
  const record = KINDS[kind].schema.safeParse(value).data;
  return record && { kind, record };
}

export function refuseNewer(value: unknown, place: string): void {
  const format = formatSchema.safeParse(value).data?.format;
  if (format !== undefined && format > RECORD_FORMAT) {
    throw new UserError(
      `${place} holds a record of format ${format}, which only a newer fleetroll can read. Upgrade fleetroll.`,
    );
  }
}

export function unreadableRecord(kind: string, place: string): UserError {
  return new UserError(
    `${place} holds a record (${JSON.stringify(kind.slice(0, 80))}) that this fleetroll cannot read. If a newer one wrote it, upgrade fleetroll.`,
  );
}

/** `place` is the file or the pipeline that holds it. */
export function parseRecord(kind: string, value: unknown, place: string): Carried {
  refuseNewer(value, place);
  const carried = formatSchema.safeParse(value).success && isKindName(kind) ? parseAs(kind, value) : undefined;
  if (carried) return carried;
  throw unreadableRecord(kind, place);
}

/** The vault of a backup, whose whole file is encrypted already. */
export const IN_CLEAR: Vault = { seal: async (text) => text, open: async (text) => text };

export async function resealed(carried: Carried, from: Vault, to: Vault): Promise<Carried> {
  const { kind, record } = carried;
  if (kind === "credential") {
    const { sealed } = await sealCredential(to, record.cluster, await openCredential(from, record));
    return { kind, record: { ...record, sealed } };
  }
  if (kind === "secret") {
    const { sealed } = await sealSecret(to, record, await openSecret(from, record));
    return { kind, record: { ...record, sealed } };
  }
  if (kind === "url")
    return { kind, record: await sealUrlParts(to, record.id, record.use, await openUrlParts(from, record)) };
  return carried;
}

/** The first line of a backup. */
export const prefaceSchema = z.object({ madeAt: z.number(), version: z.string(), format: z.number().default(1) });
export type Preface = z.infer<typeof prefaceSchema>;

/** The kind of line that holds a rollout's counts of clusters. An older rollout's members no longer tell them. */
export const STATE_COUNTS = "tally";
export const stateCountsSchema = z.object({
  upgrade: z.string(),
  rollout: z.number(),
  counts: z.record(z.string(), z.number()),
});
export type SavedStateCounts = z.infer<typeof stateCountsSchema>;

/** KMS takes a call for each credential and Secret. */
export const VAULT_CALLS_AT_ONCE = 16;

/** What a person is told of a backup. */
export interface Contents {
  clusters: number;
  plans: number;
  upgrades: number;
  secrets: number;
  tokens: number;
  events: number;
}

/** Counts as `get` lists: a run's Plans and Secrets are part of its Upgrade, and a cluster that it shares is one. */
export class ContentsCounter {
  readonly contents: Contents = { clusters: 0, plans: 0, upgrades: 0, secrets: 0, tokens: 0, events: 0 };
  readonly #clusters = new Set<string>();

  add({ kind, record }: Carried): void {
    const { contents } = this;
    if (kind === "cluster" && record.deletedAt === undefined) contents.clusters = this.#clusters.add(record.name).size;
    else if (kind === "upgrade" && record.deletedAt === undefined) contents.upgrades++;
    else if ((kind === "plan" || kind === "secret") && record.run === undefined) contents[`${kind}s`]++;
    else if (kind === "token" || kind === "event") contents[`${kind}s`]++;
  }
}
