// Prints a report as its pages arrive, so that memory does not depend on its length.

import { escapeControls } from "../../shared/text/escape-controls.ts";
import { BYTE_ORDER_MARK, csvLine } from "./csv.ts";
import { type Format, warn } from "./print.ts";
import { oneLine } from "./table.ts";

export type ReportFormat = Format | "csv" | "markdown";
type Row = Record<string, string | undefined>;

export interface Section<Item> {
  /** Its field in JSON and YAML. */
  key: string;
  title: string;
  pages: AsyncIterable<Item[]>;
  /** For people. Every row has all columns, by their headings. */
  tableRows(item: Item): Row[];
  csvRows(item: Item): Row[];
}

export interface Report {
  title: string;
  /** The fields before the sections, and the same in sentences. */
  head: object;
  summary: string[];
  sections: Section<unknown>[];
  csvColumns: string[];
  /** Asked for after the last page. */
  totals(): string[];
  warnings(): string[];
  /** Rows that a CSV file must not be passed on without. */
  csvWarnings?: Row[];
}

async function* nonEmpty<Item>(pages: AsyncIterable<Item[]>): AsyncIterable<Item[]> {
  for await (const page of pages) if (page.length > 0) yield page;
}

function indented(text: string, indent: string): string {
  return `${indent}${text.trimEnd().replaceAll("\n", `\n${indent}`)}`;
}

/** What is between the outer braces or brackets. */
function jsonMembers(value: object): string {
  return escapeControls(JSON.stringify(value, null, 2)).slice(2, -2);
}

async function* toJson({ head, sections, warnings }: Report): AsyncIterable<string> {
  yield `{\n${jsonMembers(head)},\n`;
  for (const { key, pages } of sections) {
    let separator = "";
    yield `  "${key}": [`;
    for await (const page of nonEmpty(pages)) {
      yield `${separator}\n${indented(jsonMembers(page), "  ")}`;
      separator = ",";
    }
    yield `${separator && "\n  "}],\n`;
  }
  yield `${jsonMembers({ warnings: warnings() })}\n}\n`;
}

async function* toYamlText({ head, sections, warnings }: Report): AsyncIterable<string> {
  const { toYaml } = await import("./yaml-text.ts");
  const text = (value: object): string => escapeControls(toYaml(value));
  yield text(head);
  for (const { key, pages } of sections) {
    let heading = `${key}:\n`;
    for await (const page of nonEmpty(pages)) {
      yield heading;
      heading = "";
      // A document's nodes take many times the memory of its data.
      for (const item of page) yield text([item]);
    }
    if (heading) yield text({ [key]: [] });
  }
  yield text({ warnings: warnings() });
}

async function* toCsv({ sections, csvColumns, csvWarnings = [] }: Report): AsyncIterable<string> {
  const lines = (rows: Row[]): string => rows.map((row) => csvLine(csvColumns.map((column) => row[column]))).join("");
  yield `${BYTE_ORDER_MARK}${csvLine(csvColumns)}${lines(csvWarnings)}`;
  for (const { pages, csvRows } of sections) for await (const page of pages) yield lines(page.flatMap(csvRows));
}

/** In a code span GitHub reads no Markdown or HTML, and makes no mention, reference or link. */
function markdownText(value: string | undefined): string {
  const text = oneLine(value ?? "");
  if (!/[^\p{L}\p{N} ,.:;+()/'"%?=-]|:[^\d ]|www\.|\bGH-\d/iu.test(text)) return text;
  const fence = "`".repeat(1 + (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0));
  // Parsers disagree on whether a pipe is still escaped after a backslash.
  return `${fence} ${text.replaceAll("\\|", "\\ |").replaceAll("|", "\\|")} ${fence}`;
}

function bullets(lines: string[], label = ""): string {
  return lines.map((line) => `- ${label}${markdownText(line)}\n`).join("");
}

async function* toMarkdown({ title, summary, sections, totals, warnings }: Report): AsyncIterable<string> {
  const line = (cells: string[]): string => `| ${cells.join(" | ")} |\n`;
  const early = warnings();
  yield `# ${markdownText(title)}\n\n${bullets(summary)}${bullets(early, "**Warning:** ")}`;
  for (const section of sections) {
    let isEmpty = true;
    yield `\n## ${section.title}\n\n`;
    for await (const page of nonEmpty(section.pages)) {
      const rows = page.flatMap(section.tableRows);
      const headings = Object.keys(rows[0] ?? {});
      if (isEmpty) yield line(headings) + line(headings.map(() => "---"));
      isEmpty = false;
      yield rows.map((row) => line(Object.values(row).map(markdownText))).join("");
    }
    if (isEmpty) yield "None.\n";
  }
  const late = warnings().filter((warning) => !early.includes(warning));
  yield `\n## Totals\n\n${bullets(totals())}${bullets(late, "**Warning:** ")}`;
}

/** A column that is empty so far is left out. If a later page needs more room, the headings are printed again. */
async function* alignedRows({ pages, tableRows }: Section<unknown>): AsyncIterable<string> {
  let widths: number[] = [];
  for await (const page of nonEmpty(pages)) {
    const rows = page.flatMap(tableRows);
    const headings = Object.keys(rows[0] ?? {}).map((heading) => heading.toUpperCase());
    const cells = rows.map((row) => Object.values(row).map((cell) => oneLine(cell ?? "")));
    const needed = headings.map((heading, column) => {
      const widest = cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), widths[column] ?? 0);
      return widest && Math.max(widest, heading.length);
    });
    const hasGrown = needed.some(
      (width, column) => width !== widths[column] && (column < needed.length - 1 || !widths[column]),
    );
    widths = needed;
    const line = (row: string[]): string =>
      `${row
        .flatMap((cell, column) => (needed[column] ? cell.padEnd(needed[column]) : []))
        .join("  ")
        .trimEnd()}\n`;
    yield (hasGrown ? [headings, ...cells] : cells).map(line).join("");
  }
  if (widths.length === 0) yield "None.\n";
}

async function* toText({ title, summary, sections, totals }: Report): AsyncIterable<string> {
  const lines = (all: string[]): string => all.map((line) => `${oneLine(line)}\n`).join("");
  yield lines([title, ...summary]);
  for (const section of sections) {
    yield sections.length > 1 ? `\n${section.title}:\n` : "\n";
    yield* alignedRows(section);
  }
  yield `\n${lines(totals())}`;
}

const WRITERS = { json: toJson, yaml: toYamlText, csv: toCsv, markdown: toMarkdown, text: toText };

export async function printReport(report: Report, format: ReportFormat): Promise<void> {
  for await (const text of WRITERS[format ?? "text"](report)) {
    // Waiting keeps pages from piling up behind a slow reader. One that has gone, such as `head`, needs no more.
    const error = await new Promise((resolve) => process.stdout.write(text, resolve));
    if (error) return;
  }
  if (format === undefined || format === "csv") warn(...report.warnings());
}
