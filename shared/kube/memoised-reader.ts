import { unlessLost } from "../adapters/vault.ts";
import { evaluateCheck } from "../checks/evaluate-check.ts";
import type { SecretSource } from "../checks/stored-secret.ts";
import { once } from "../data/collections.ts";
import type { ClusterReader } from "../engine/cluster-reader.ts";
import type { ClusterContext } from "../engine/context.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { CheckResult } from "../model/check-result.ts";
import type { Answer, Read, ReadKind } from "../model/observations.ts";
import { ownerOf } from "../model/records/upgrade-record.ts";
import { maskedAgain, valuesOfSecrets } from "../secrets/values.ts";
import { keys } from "../state/keys.ts";
import { SECRET } from "../state/record-types.ts";
import { openSecret } from "../state/sealed.ts";
import type { BorrowedClient } from "./client-pool.ts";

type Answers = { [K in ReadKind]?: Map<string, Promise<Answer<K>>> };
type Readers = { [K in ReadKind]?: (read: Read<K>) => Promise<Answer<K>> };

/** Asks each question once, so that one decision sees one world however many of its rules look. */
export function memoisedReader(
  context: HandlerContext,
  { upgrade, cluster }: Pick<ClusterContext, "upgrade" | "cluster">,
  client: BorrowedClient,
): ClusterReader {
  const source = { ...context, owner: ownerOf(upgrade) };
  const answers: Answers = {};
  const checks = new Map<string, Promise<CheckResult>>();
  const readers: Readers = { logs: (read) => readMaskedLogs(source, client, read) };
  return {
    read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
      const ofKind: { [P in K]?: Map<string, Promise<Answer<P>>> } = answers;
      const known = ofKind[read.kind] ?? new Map<string, Promise<Answer<K>>>();
      ofKind[read.kind] = known;
      const kind: K = read.kind;
      return once(known, JSON.stringify(read), () => readers[kind]?.(read) ?? client.read(read));
    },
    check: (check) => once(checks, check.name, () => evaluateCheck(source, check, cluster, client)),
  };
}

/**
 * Whoever reads a log masks it with the cluster's Secrets. It is masked again with those held here, since the cluster's
 * copy may have been deleted, and since an older agent finds no value inside a file.
 */
export async function readMaskedLogs(
  { table, vault, owner }: SecretSource,
  client: BorrowedClient,
  read: Read<"logs">,
): Promise<string[]> {
  const { namespace, mask } = read;
  const lines = await client.read(read);
  if (lines.length === 0) return [];
  const records = await Promise.all(mask.map((name) => table.get(SECRET, keys.secret(namespace, name, owner))));
  const held = await Promise.all(records.map((record) => record && unlessLost(openSecret(vault, record))));
  const others = mask.filter((_name, index) => !held[index]);
  if (others.length > 0 && (await client.read({ kind: "identity" })).olderAgent) {
    const inCluster = await Promise.all(others.map((name) => client.read({ kind: "secret", namespace, name })));
    // Nobody who could mask these can read them.
    if (inCluster.some((secret) => secret !== null)) return [];
  }
  return maskedAgain(lines, valuesOfSecrets(held.flatMap((content) => content ?? [])));
}
