import { isShortName } from "../../shared/model/names.ts";
import type { Range } from "../../shared/state/keys.ts";
import type { RecordType, Table } from "../../shared/state/table.ts";

/** A list no longer than this is read whole. */
export const SHORT_LIST = 200;
const NAMES_PER_LEAP = 4;
const MAX_LEAPS = 150;
const LONGEST_NAME = 63;
const LETTERS = [..."-.0123456789abcdefghijklmnopqrstuvwxyz"];

/** Every valid name that is at most one slip away, in the table's order. */
function correctionsOf(word: string): string[] {
  if (word.length > LONGEST_NAME + 1) return [];
  const all = Array.from({ length: word.length + 1 }, (_, at) => {
    const [before, rest] = [word.slice(0, at), word.slice(at)];
    const swapped = before + rest.charAt(1) + rest.charAt(0) + rest.slice(2);
    const lettered = LETTERS.flatMap((letter) => [before + letter + rest, before + letter + rest.slice(1)]);
    return [before + rest.slice(1), swapped, ...lettered];
  });
  return [...new Set(all.flat())].filter(isShortName).sort();
}

/** A key after every name that sorts before this one. */
function justBefore(name: string): string {
  return `${name.slice(0, -1)}${String.fromCharCode(name.charCodeAt(name.length - 1) - 1)}~`;
}

/**
 * The names that `typed` may be a slip for, in a range whose sort key is the name. A long list is searched only for
 * those one slip away: each read leaps to the next such spelling, and rules out all that sort before what it finds.
 */
export async function similarNames<T extends object>(
  table: Table,
  kind: RecordType<T>,
  range: Range,
  typed: string,
  counts: (record: T) => boolean = () => true,
): Promise<string[]> {
  const namesIn = (records: T[]): string[] => records.filter(counts).map((record) => kind.key(record).sort);
  let page = await table.page(kind, { ...range, limit: SHORT_LIST });
  if (page.next === undefined) return namesIn(page.records);
  const word = typed.toLowerCase();
  const same = isShortName(word) ? await table.get(kind, { partition: range.partition, sort: word }) : undefined;
  if (same && counts(same)) return [word];
  const corrections = correctionsOf(word);
  for (let leaps = 0; ; leaps++) {
    const found = namesIn(page.records).filter((name) => corrections.includes(name));
    const { next } = page;
    const ahead = next === undefined ? undefined : corrections.find((name) => name > next);
    if (found.length > 0 || ahead === undefined || leaps === MAX_LEAPS) return found;
    page = await table.page(kind, { ...range, after: justBefore(ahead), limit: NAMES_PER_LEAP });
  }
}
