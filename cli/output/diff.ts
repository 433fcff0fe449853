import { byEntry } from "../../shared/data/changed-fields.ts";
import { groupBy } from "../../shared/data/collections.ts";
import { type DiffItem, type FieldChange, type NotCompared, titleOf } from "../../shared/model/api/changes.ts";
import type { ForecastChange } from "../../shared/model/api/forecast.ts";
import { isObject } from "../../shared/model/bounded.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { FORECAST_BASIS, forecastChangeLines } from "./forecast.ts";

export interface Diff {
  items: DiffItem[];
  clusterEffects: string[];
  freeingClusterEffects?: number;
  forecasts: ForecastChange[];
  notCompared: NotCompared[];
  /** Why `apply` would be refused, each with its file and line. */
  problems: string[];
  warnings: string[];
}

const SIGNS = { create: "+", change: "~", delete: "-" } as const;
const PLAIN = /^[\w(/][\w./:@+%()-]*$|^\(hidden, new\)$/;
const LOOKS_TYPED = /^(true|false|null|[\d.]+)$/;

/** On one line, as YAML's flow style has it. Nothing is cut, since the difference may be at the end. */
function formatValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  if (isObject(value)) {
    const fields = Object.entries(value).filter(([, each]) => each !== undefined);
    return `{${fields.map(([key, each]) => `${formatValue(key)}: ${formatValue(each)}`).join(", ")}}`;
  }
  return typeof value === "string" && PLAIN.test(value) && !LOOKS_TYPED.test(value) ? value : JSON.stringify(value);
}

function isLines(value: unknown): value is string {
  return typeof value === "string" && value.trimEnd().includes("\n");
}

/** Of a script: the lines from the first that differs to the last. */
function changedLines(path: string, from: string, to: string): string[] {
  const [before, after] = [from.split("\n"), to.split("\n")];
  const shortest = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < shortest && before[start] === after[start]) start++;
  while (start + end < shortest && before.at(-1 - end) === after.at(-1 - end)) end++;
  const middle = (lines: string[], sign: string): string[] =>
    lines.slice(start, lines.length - end).map((line) => `${sign}     ${line}`);
  return [`~ ${path}, from line ${start + 1}:`, ...middle(before, "-"), ...middle(after, "+")];
}

function fieldLines({ path, from, to }: FieldChange): string[] {
  if (from === undefined) return [`+ ${path}: ${formatValue(to)}`];
  if (to === undefined) return [`- ${path}: ${formatValue(from)}`];
  if (isLines(from) && isLines(to) && from !== to) return changedLines(path, from, to);
  if (Array.isArray(from) && Array.isArray(to) && from.length === to.length && from.some(isLines)) {
    const entries = from.flatMap((each, index) =>
      each === to[index] ? [] : fieldLines({ path: `${path}[${index}]`, from: each, to: to[index] }),
    );
    if (entries.length > 0) return entries;
  }
  return [`~ ${path}: ${formatValue(from)} -> ${formatValue(to)}`];
}

/** A resource, or all the Clusters that change alike. */
export interface Section {
  title: string;
  action: DiffItem["action"];
  resources: number;
  ofClusters: boolean;
  /** Each starts with `+`, `-` or `~`. */
  fields: string[];
  effects: string[];
}

export function sectionsOf(items: DiffItem[]): Section[] {
  const groups = groupBy(items, (item) =>
    item.kind === "Cluster" ? JSON.stringify([item.action, item.fields, item.effects]) : titleOf(item),
  );
  return [...groups.values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const { kind, action, fields, effects } = first;
    const names = [first, ...others].map(({ name }) => name);
    const title = others.length > 0 ? `${names.length} Clusters (${listOf(names, 10)})` : titleOf(first);
    const lines = byEntry(fields).flatMap(fieldLines);
    return { title, action, resources: names.length, ofClusters: kind === "Cluster", fields: lines, effects };
  });
}

export function totalsOf(items: DiffItem[]): string {
  const totals = (["create", "change", "delete"] as const).flatMap((action) => {
    const amount = items.filter((item) => item.action === action).length;
    return amount > 0 ? `${amount} to ${action}` : [];
  });
  return items.length > 0 ? `${count(items.length, "resource")}: ${totals.join(", ")}` : "No changes";
}

export const NOT_COMPARED =
  "Only an admin compares secrets, so these count as unchanged. A new value in a Plan's Secret can start a rollout.";

export function notComparedLine({ paths, ...id }: NotCompared): string {
  return `${titleOf(id)}: ${paths.join(", ")}`;
}

export function formatDiff({ items, clusterEffects, forecasts, notCompared }: Diff): string[] {
  // `clusterEffects` has those of every Cluster, and those on clusters that do not change themselves.
  const oneCluster = items.filter(({ kind }) => kind === "Cluster").length === 1;
  const arrows = (effects: string[]): string[] => effects.map((effect) => `    => ${effect}`);
  const blocks = sectionsOf(items).map(({ title, action, resources, ofClusters, fields, effects }) => [
    `${SIGNS[action]} ${title}: ${action}`,
    ...fields.map((line) => `    ${line}`),
    // Those of a group are counted at the end.
    ...(resources > 1 ? [] : arrows(ofClusters && oneCluster ? clusterEffects : effects)),
  ]);
  if (!oneCluster && clusterEffects.length > 0) blocks.push(["On clusters, together:", ...arrows(clusterEffects)]);
  if (forecasts.length > 0)
    blocks.push([`Forecast. ${FORECAST_BASIS}`, ...arrows(forecasts.flatMap(forecastChangeLines))]);
  if (notCompared.length > 0)
    blocks.push([`Not compared. ${NOT_COMPARED}`, ...notCompared.map((each) => `    ${notComparedLine(each)}`)]);
  return [...blocks.flatMap((block) => [...block, ""]), `${totalsOf(items)}.`];
}
