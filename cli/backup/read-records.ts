import * as z from "zod";
import { UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import { RECORD_FORMAT } from "../../shared/state/table.ts";
import type { BackupReader } from "./read-file.ts";
import {
  type Carried,
  type Preface,
  parseRecord,
  prefaceSchema,
  type SavedStateCounts,
  STATE_COUNTS,
  stateCountsSchema,
} from "./records.ts";

export interface Chunk {
  records: Carried[];
  tallies: SavedStateCounts[];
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

export function readPreface(reader: BackupReader): Preface {
  const [first] = reader.chunks();
  return parseLine(prefaceSchema, first?.[0] ?? "", reader.file);
}

/** One pass over a backup, chunk by chunk. */
export function* readLines(reader: BackupReader): Iterable<Line[]> {
  let prefaces = 1;
  for (const lines of reader.chunks()) {
    yield lines.slice(prefaces).map((line) => parseLine(lineSchema, line, reader.file));
    prefaces = 0;
  }
}

/** `only` saves the time of parsing other kinds. */
export function* readRecords(reader: BackupReader, only?: string[]): Iterable<Chunk> {
  for (const lines of readLines(reader)) {
    const chunk: Chunk = { records: [], tallies: [] };
    for (const { kind, value } of lines) {
      if (only && !only.includes(kind)) continue;
      const stateCounts = kind === STATE_COUNTS ? knownStateCountsSchema.safeParse(value).data : undefined;
      if (stateCounts) chunk.tallies.push(stateCounts);
      else chunk.records.push(parseRecord(kind, value, reader.file));
    }
    yield chunk;
  }
}
