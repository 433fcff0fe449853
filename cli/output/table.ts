import { groupBy } from "../../shared/data/collections.ts";
import type { NodePreview, NodeStatus } from "../../shared/model/api/views.ts";
import { parseRecipePlanName } from "../../shared/model/recipe.ts";
import { count } from "../../shared/text/wording.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { plainText } from "./print.ts";

export function oneLine(text: string): string {
  return plainText(text).replaceAll(/[\n\t]+/g, " ");
}

/** Rows as aligned lines. A column that is empty below its heading is left out. */
export function formatTable(headings: string[], rows: (string | undefined)[][], indent = ""): string[] {
  const cells = rows.map((row) => headings.map((_heading, column) => oneLine(row[column] ?? "")));
  const columns = headings.flatMap((heading, column) => {
    const width = cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
    return width === 0 ? [] : { column, width: Math.max(width, heading.length) };
  });
  const line = (row: string[]): string =>
    columns.map(({ column, width }) => (row[column] ?? "").padEnd(width)).join("  ");
  return [headings, ...cells].map((row) => `${indent}${line(row)}`.trimEnd());
}

/** A span in its largest unit, as kubectl shows an age. */
export function formatSpan(ms: number): string {
  if (ms < 2 * MINUTE) return `${Math.max(0, Math.round(ms / SECOND))}s`;
  if (ms < 2 * HOUR) return `${Math.round(ms / MINUTE)}m`;
  return ms < 2 * DAY ? `${Math.round(ms / HOUR)}h` : `${Math.round(ms / DAY)}d`;
}

export function formatAge(time: string | undefined): string | undefined {
  return time && formatSpan(Date.now() - Date.parse(time));
}

type Row = NodeStatus | NodePreview;

const MOVING_KUBELETS: (string | undefined)[] = ["etcd", "servers", "workers"];

/** A pending row starts from the version that its node's earlier rows will have reached. */
function withStartingVersions<T extends Row>(rows: T[]): T[] {
  const reached = new Map<string, string>();
  return rows.map((row) => {
    const role = parseRecipePlanName(row.plan)?.role;
    if (role === undefined || row.phase === "Succeeded" || row.phase === "Skipped") return row;
    const from = (row.phase === "Pending" && reached.get(row.name)) || row.from;
    if (MOVING_KUBELETS.includes(role)) reached.set(row.name, row.to);
    return { ...row, from };
  });
}

/** Image pulls in the same state, with no reason to show, become one row. */
function groupPulls<T extends Row>(rows: T[]): T[] {
  let ungrouped = 0;
  const groups = groupBy(rows, (row) => {
    const quiet = (row.reason ?? "Queued") === "Queued" && parseRecipePlanName(row.plan)?.role === "pull";
    return quiet ? `${row.plan} ${row.phase} ${row.from}` : String(ungrouped++);
  });
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map((row) => (group.length > 1 ? { ...row, name: `(${count(group.length, "node")})` } : row)),
  );
}

/** A built-in upgrade has several rows for each node. Text output shows them more briefly than `-o` does. */
export function summariseRecipeRows<T extends Row>(rows: T[]): T[] {
  return groupPulls(withStartingVersions(rows));
}
