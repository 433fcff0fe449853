import * as z from "zod";
import type { Key } from "../../shared/adapters/store.ts";
import type { Vault } from "../../shared/adapters/vault.ts";
import { UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import {
  type BackupRecord,
  KINDS,
  type KindName,
  type SavedStateCounts,
  stateCountsSchema,
} from "../../shared/state/restore/kinds.ts";
import {
  openCredential,
  openSecret,
  openUrlParts,
  sealCredential,
  sealSecret,
  sealUrlParts,
} from "../../shared/state/sealed.ts";
import { RECORD_FORMAT } from "../../shared/state/table.ts";
import type { BackupReader } from "./file.ts";

const BY_PARTITION = new Map<string, KindName>([
  ["plans", "plan"],
  ["calendars", "calendar"],
  ["revisions", "revision"],
  ["secrets", "secret"],
  ["channels", "channel"],
  ["urls", "url"],
  ["upgrades", "upgrade"],
  ["tokens", "token"],
  ["sessions", "endedSession"],
  ["clusters", "cluster"],
  ["nodes", "nodes"],
  ["identities", "identity"],
  ["events", "event"],
]);

const UNSAVED_PARTITIONS = [
  "roster",
  "analyses",
  "pruning",
  "runaways",
  "agents",
  "agent",
  "applies",
  "orders",
  "migration",
  "receivers",
];

function firstPart(text: string): string {
  return text.split("#", 1)[0] ?? "";
}

/** Undefined for records that a restore derives, or that concern only the old pipeline's messages and connections. */
export function kindOfKey({ partition, sort }: Key): string | undefined {
  const owner = firstPart(partition);
  if (UNSAVED_PARTITIONS.includes(owner) || (owner === "cluster" && sort === "claim")) return undefined;
  if (owner === "upgrade" || owner === "cluster") return firstPart(sort);
  return partition === "settings" && sort === "pipeline" ? "settings" : (BY_PARTITION.get(owner) ?? partition);
}

function isKindName(name: string): name is KindName {
  return Object.hasOwn(KINDS, name);
}

const formatSchema = z.object({ format: z.number() });

function parseAs<Name extends KindName>(kind: Name, value: unknown): BackupRecord<Name> | undefined {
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
export function parseRecord(kind: string, value: unknown, place: string): BackupRecord {
  refuseNewer(value, place);
  const entry = formatSchema.safeParse(value).success && isKindName(kind) ? parseAs(kind, value) : undefined;
  if (entry) return entry;
  throw unreadableRecord(kind, place);
}

/** The vault of a backup, whose whole file is encrypted already. */
export const PLAINTEXT_VAULT: Vault = { seal: async (text) => text, open: async (text) => text };

export async function reseal(entry: BackupRecord, from: Vault, to: Vault): Promise<BackupRecord> {
  const { kind, record } = entry;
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
  return entry;
}

/** The first line of a backup. */
const backupInfoSchema = z.object({ madeAt: z.number(), version: z.string(), format: z.number().default(1) });
export type BackupInfo = z.infer<typeof backupInfoSchema>;

/** The kind of line that holds a rollout's counts of clusters. */
export const STATE_COUNTS = "tally";

/** KMS takes a call for each credential and Secret. */
export const VAULT_CALLS_AT_ONCE = 16;

/** The summary of a backup that is shown to the user. */
export type Contents = Record<"clusters" | "plans" | "upgrades" | "secrets" | "tokens" | "events", number>;

/** Counts as `get` lists: a run's Plans and Secrets are part of its Upgrade, and a cluster that it shares is one. */
export class ContentsCounter {
  readonly contents: Contents = { clusters: 0, plans: 0, upgrades: 0, secrets: 0, tokens: 0, events: 0 };
  readonly #clusters = new Set<string>();

  add({ kind, record }: BackupRecord): void {
    const { contents } = this;
    if (kind === "cluster" && record.deletedAt === undefined) contents.clusters = this.#clusters.add(record.name).size;
    else if (kind === "upgrade" && record.deletedAt === undefined) contents.upgrades++;
    else if ((kind === "plan" || kind === "secret") && record.run === undefined) contents[`${kind}s`]++;
    else if (kind === "token" || kind === "event") contents[`${kind}s`]++;
  }
}

interface Chunk {
  records: BackupRecord[];
  stateCounts: SavedStateCounts[];
}

const lineSchema = z.object({ kind: z.string(), value: z.unknown() });
export type Line = z.infer<typeof lineSchema>;
const knownStateCountsSchema = stateCountsSchema.extend({ format: z.number().max(RECORD_FORMAT) });

function parseLine<T>(schema: z.ZodType<T>, line: string, file: string): T {
  const parsed = schema.safeParse(parseJson(line));
  if (parsed.success) return parsed.data;
  throw new UserError(
    `${file} holds a line that this fleetroll cannot read. If a newer one wrote it, upgrade fleetroll.`,
  );
}

export function readBackupInfo(reader: BackupReader): BackupInfo {
  const [first] = reader.chunks();
  return parseLine(backupInfoSchema, first?.[0] ?? "", reader.file);
}

/** One pass over a backup, chunk by chunk. */
export function* readLines(reader: BackupReader): Iterable<Line[]> {
  let skip = 1;
  for (const lines of reader.chunks()) {
    yield lines.slice(skip).map((line) => parseLine(lineSchema, line, reader.file));
    skip = 0;
  }
}

/** `only` saves the time of parsing other kinds. */
export function* readRecords(reader: BackupReader, only?: string[]): Iterable<Chunk> {
  for (const lines of readLines(reader)) {
    const chunk: Chunk = { records: [], stateCounts: [] };
    for (const { kind, value } of lines) {
      if (only && !only.includes(kind)) continue;
      const counts = kind === STATE_COUNTS ? knownStateCountsSchema.safeParse(value).data : undefined;
      if (counts) chunk.stateCounts.push(counts);
      else chunk.records.push(parseRecord(kind, value, reader.file));
    }
    yield chunk;
  }
}
