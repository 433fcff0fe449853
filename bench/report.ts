export interface Row {
  measure: string;
  unit: string;
  baseline: number;
  fleetroll: number;
  /** The limit for fleetroll's figure, and its description. */
  target?: { limit: number; text: string };
}

export function isMissed({ fleetroll, target }: Row): boolean {
  return target !== undefined && !(fleetroll <= target.limit);
}

function cellsOf(row: Row): string[] {
  const show = (value: number): string => `${value.toFixed(row.unit === "s" || row.unit === "" ? 2 : 0)} ${row.unit}`;
  const result = isMissed(row) ? "MISSED" : "met";
  return [row.measure, show(row.baseline), show(row.fleetroll), row.target?.text ?? "", row.target ? result : ""];
}

/** A Markdown table whose columns also line up in a terminal. */
export function markdownTable(header: string[], body: string[][]): string {
  const widths = header.map((_, column) => Math.max(...[header, ...body].map((cells) => cells[column]?.length ?? 0)));
  return [header, widths.map((width) => "-".repeat(width)), ...body]
    .map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n");
}

export function table(baselineName: string, rows: Row[]): string {
  return markdownTable(["Measure", baselineName, "fleetroll", "Target", "Result"], rows.map(cellsOf));
}

export interface Verdict {
  measure: string;
  value: string;
  target: string;
  met: boolean;
}

/** A missed target also sets the exit code. */
export function verdict(met: boolean): string {
  if (!met) process.exitCode = 1;
  return met ? "met" : "MISSED";
}

export function verdictTable(verdicts: Verdict[]): string {
  const rows = verdicts.map(({ measure, value, target, met }) => [measure, value, target, verdict(met)]);
  return markdownTable(["Measure", "fleetroll", "Target", "Result"], rows);
}
