import type { FieldChange } from "../model/api/changes.ts";
import { isObject } from "../model/bounded.ts";
import { groupBy, pairUp } from "./collections.ts";
import { canonicalJson, sameData } from "./digest.ts";

type Fields = Record<string, unknown>;

/** These mean the same whether they are empty or absent, unlike a selector or `drain`. */
const CONTAINERS = new Set(["metadata", "metadata.labels", "metadata.annotations", "spec", "data"]);

function fieldOf(map: Fields, key: string): unknown {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

function inside(path: string, key: string): string {
  if (!/^[-\w]+$/.test(key)) return `${path}[${JSON.stringify(key)}]`;
  return path === "" ? key : `${path}.${key}`;
}

/** The fields in which two documents differ. A list is compared whole. */
export function changedFields(from: unknown, to: unknown, path = ""): FieldChange[] {
  if (sameData(from, to)) return [];
  const absent = path === "" || CONTAINERS.has(path) ? {} : undefined;
  const [before, after] = [from ?? absent, to ?? absent];
  if (!isObject(before) || !isObject(after)) return [{ path, from, to }];
  const changes = [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key) =>
    changedFields(fieldOf(before, key), fieldOf(after, key), inside(path, key)),
  );
  return changes.length > 0 ? changes : [{ path, from, to }];
}

interface Entry {
  label: string;
  value: Fields;
}

function nameOf({ name }: Fields): string | undefined {
  return typeof name === "string" ? name : undefined;
}

/** Undefined unless it is a list of maps, or absent. An entry without a name of its own goes by its position. */
function entriesOf(list: unknown = []): Entry[] | undefined {
  if (!Array.isArray(list) || !list.every(isObject)) return undefined;
  const byName = groupBy(list, (value) => nameOf(value) ?? "");
  return list.map((value, index) => {
    const name = nameOf(value);
    if (!name || byName.get(name)?.length !== 1) return { label: String(index), value };
    return { label: /^[a-z][\w.-]*$/i.test(name) ? name : JSON.stringify(name), value };
  });
}

function changedEntries(path: string, before: Entry[], after: Entry[]): FieldChange[] {
  const pairs = pairUp(before, after, [({ value }) => canonicalJson(value), ({ value }) => nameOf(value) ?? ""]);
  const kept = new Set(pairs.values());
  const at = ({ label }: Entry): string => `${path}[${label}]`;
  const oldOrder = before.filter((entry) => kept.has(entry));
  const newOrder = after.flatMap((entry) => pairs.get(entry) ?? []);
  const labels = (entries: Entry[]): string[] => entries.map(({ label }) => label);
  const reordered = oldOrder.some((entry, index) => entry !== newOrder[index]);
  return [
    ...before.flatMap((entry) => (kept.has(entry) ? [] : { path: at(entry), from: entry.value })),
    ...after.flatMap((entry) => byEntry(changedFields(pairs.get(entry)?.value, entry.value, at(entry)))),
    ...(reordered ? [{ path, from: labels(oldOrder), to: labels(newOrder) }] : []),
  ];
}

/** For people: splits a change to a list of maps by its entries, as in `spec.stages[canary].soak`. */
export function byEntry(changes: FieldChange[]): FieldChange[] {
  return changes.flatMap((change) => {
    const [before, after] = [entriesOf(change.from), entriesOf(change.to)];
    const entries = before && after ? changedEntries(change.path, before, after) : [];
    return entries.length > 0 ? entries : change;
  });
}
