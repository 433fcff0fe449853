import type { Counters, Key } from "../../shared/adapters/store.ts";
import { sameData } from "../../shared/data/digest.ts";
import { UserError } from "../../shared/errors.ts";
import { VERSION } from "../../shared/product.ts";
import { keys } from "../../shared/state/keys.ts";
import { isOld, RESOURCE_PARTITIONS } from "../../shared/state/migration/lock-out.ts";
import { PROGRESS_KEY } from "../../shared/state/migration/migrate.ts";
import { RESTORING, RESTORING_KEY, restoreUnfinished } from "../../shared/state/restoring.ts";
import { RECORD_FORMAT } from "../../shared/state/table.ts";
import {
  type Carried,
  type Contents,
  ContentsCounter,
  IN_CLEAR,
  kindAt,
  type Preface,
  parseRecord,
  resealed,
  type SavedStateCounts,
  STATE_COUNTS,
  VAULT_CALLS_AT_ONCE,
} from "./records.ts";
import type { Site } from "./site.ts";
import { writeBackup } from "./write-file.ts";

function lineOf(kind: string, record: object): string {
  return JSON.stringify({ kind, value: { format: RECORD_FORMAT, ...record } });
}

/** Nothing for the counters of slots, which follow from the members. */
function tallyAt({ partition, sort }: Key, counts: Counters): SavedStateCounts | undefined {
  const [, upgrade = ""] = partition.split("#");
  const [kind, number] = sort.split("#");
  return kind === STATE_COUNTS ? { upgrade, rollout: Number(number), counts } : undefined;
}

function midApply(place: string): UserError {
  const remedy = "Try again in a minute. If it was killed, fleetroll get plans finishes it in a home";
  return new UserError(
    `A large apply is being stored in ${place}, and the backup would hold only a part. ${remedy}.`,
    "conflict",
  );
}

export async function* linesOf(
  { name, store, vault, onAws }: Site,
  preface: Preface,
  counter: ContentsCounter,
): AsyncIterable<string> {
  yield JSON.stringify(preface);
  const sealed: Carried[] = [];
  async function openSealed(): Promise<string[]> {
    const opened = await Promise.all(sealed.splice(0).map((carried) => resealed(carried, vault, IN_CLEAR)));
    return opened.map(({ kind, record }) => lineOf(kind, record));
  }
  for await (const entry of store.everything()) {
    if (entry.type === "counters") {
      const stateCounts = tallyAt(entry.key, entry.counters);
      if (stateCounts) yield lineOf(STATE_COUNTS, stateCounts);
      continue;
    }
    const { key, value } = entry.item;
    if (key.partition === RESTORING_KEY.partition && key.sort === RESTORING_KEY.sort)
      throw restoreUnfinished(RESTORING.schema.parse(value));
    if (
      key.partition === PROGRESS_KEY.partition ||
      (onAws && RESOURCE_PARTITIONS.includes(key.partition) && isOld(entry.item))
    )
      throw new UserError(
        `The state in ${name} has the format of an older fleetroll. Back it up with that version, or deploy this one and try again in a few minutes.`,
        "conflict",
      );
    if (sameData(key, keys.journal())) throw midApply(name);
    const kind = kindAt(key);
    if (kind === undefined) continue;
    // Parsed now, so that a backup that could not be restored fails while the original is still there.
    const carried = parseRecord(kind, value, `The state in ${name}`);
    if (carried.kind === "upgrade" && carried.record.applying) throw midApply(name);
    counter.add(carried);
    if (!("sealed" in carried.record)) yield lineOf(kind, carried.record);
    else if (sealed.push(carried) >= VAULT_CALLS_AT_ONCE) yield* await openSealed();
  }
  yield* await openSealed();
}

/** Only scans the pipeline, which may be running. */
export async function backUp(site: Site, file: string, passphrase: string, madeAt: number): Promise<Contents> {
  const counter = new ContentsCounter();
  await writeBackup(file, passphrase, linesOf(site, { madeAt, version: VERSION, format: RECORD_FORMAT }, counter));
  return counter.contents;
}
