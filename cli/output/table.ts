import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { plainText } from "./plain-text.ts";

export function oneLine(text: string): string {
  return plainText(text).replaceAll(/[\n\t]+/g, " ");
}

/** Rows as aligned lines. A column that is empty below its heading is left out. */
export function tableOf(headings: string[], rows: (string | undefined)[][], indent = ""): string[] {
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
export function roughly(ms: number): string {
  if (ms < 2 * MINUTE) return `${Math.max(0, Math.round(ms / SECOND))}s`;
  if (ms < 2 * HOUR) return `${Math.round(ms / MINUTE)}m`;
  return ms < 2 * DAY ? `${Math.round(ms / HOUR)}h` : `${Math.round(ms / DAY)}d`;
}

export function ageOf(time: string | undefined): string | undefined {
  return time && roughly(Date.now() - Date.parse(time));
}
