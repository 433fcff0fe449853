import { evaluateCheck } from "../checks/evaluate-check.ts";
import { once } from "../data/collections.ts";
import type { ClusterReader } from "../engine/cluster-reader.ts";
import type { ClusterContext } from "../engine/context.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { CheckResult } from "../model/check-result.ts";
import type { Answer, Read, ReadKind } from "../model/observations.ts";
import { ownerOf } from "../model/records/upgrade-record.ts";
import type { BorrowedClient } from "./client-pool.ts";
import { readMaskedLogs } from "./masked-logs.ts";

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
