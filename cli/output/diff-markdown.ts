import { titleOf } from "../../shared/model/api/changes.ts";
import { count } from "../../shared/text/wording.ts";
import { type Diff, NOT_COMPARED, notComparedLine, type Section, sectionsOf, totalsOf } from "./diff.ts";
import { FORECAST_BASIS, forecastChangeLines } from "./forecast.ts";
import { plainText } from "./print.ts";

// A diff as a comment for a pull request. Whatever may hold a user's text is inside a code block, where GitHub reads no
// Markdown or HTML, and makes no mention, reference or link.

/** GitHub takes 65,536 characters. This counts bytes, which are never fewer, and leaves room for a footer. */
const MAX_BYTES = 60_000;
const LEFT_OUT_BYTES = 400;
const MAX_LINE_LENGTH = 1000;
/** A code block does not wrap. */
const WIDTH = 100;

function bytesOf(lines: string[]): number {
  return Buffer.byteLength(lines.join("\n")) + 1;
}

function safeLine(line: string): string {
  const text = plainText(line).replaceAll("\n", "\\n");
  return text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)} (cut short)` : text;
}

function bullet(sentence: string, indent = ""): string[] {
  const lines = [`${indent}*`];
  for (const word of safeLine(sentence).split(" ")) {
    const last = lines.pop() ?? "";
    const fits = last.length + word.length < WIDTH || last.trim() === "*";
    lines.push(...(fits ? [`${last} ${word}`] : [last, `${indent}  ${word}`]));
  }
  return lines;
}

function codeBlock(language: string, lines: string[]): string[] {
  const longest = (lines.join("\n").match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return [`${fence}${language}`, ...lines, fence];
}

interface Part {
  heading: string;
  /** Our own words. */
  intro?: string;
  language: "text" | "diff";
  /** Each is shown whole or not at all. */
  entries: string[][];
  noun: string;
  /** The most that it may take, so that the parts after it get some room. */
  maxBytes: number;
}

function render({ heading, intro, language, entries, noun, maxBytes }: Part, room: number): string[] {
  if (entries.length === 0) return [];
  const top = ["", `#### ${heading}`, "", ...(intro ? [intro, ""] : [])];
  // A fence is longer than any run of backticks in its block, so at most as long as a line.
  let left = Math.min(room, maxBytes) - bytesOf(top) - 2 * MAX_LINE_LENGTH - LEFT_OUT_BYTES;
  const firstOver = entries.findIndex((entry) => {
    left -= bytesOf(entry);
    return left < 0;
  });
  if (firstOver < 0) return [...top, ...codeBlock(language, entries.flat())];
  const leftOut = `**Left out for length: ${count(entries.length - firstOver, `more ${noun}`)}.** To see all, run \`fleetroll diff\` without \`-o markdown\`.`;
  return [...top, ...codeBlock(language, entries.slice(0, firstOver).flat()), "", leftOut];
}

/** The heading goes with the first entry, so that it is never shown alone. */
function under(heading: string, entries: string[][]): string[][] {
  return entries.map((entry, index) => (index === 0 ? [safeLine(heading), ...entry] : entry));
}

function fieldEntries({ title, action, fields }: Section): string[][] {
  // GitHub colours a line that starts with "!" as changed.
  const lines = fields.map((line) => [safeLine(line.replace(/^~/, "!"))]);
  return under(`@@ ${title}: ${action} @@`, lines.length > 0 ? lines : [[]]);
}

export function formatDiffAsMarkdown(diff: Diff): string[] {
  const { items, clusterEffects, freeingClusterEffects, forecasts, notCompared, problems, warnings } = diff;
  const bullets = (sentences: string[], indent?: string): string[][] => sentences.map((each) => bullet(each, indent));
  const causes = [
    ...items.flatMap((item) => (item.kind === "Cluster" ? [] : { ...item, title: titleOf(item) })),
    { title: "Clusters", effects: clusterEffects, freeing: freeingClusterEffects },
  ];
  const freed = causes.flatMap(({ title, effects, freeing = 0 }) =>
    under(title, bullets(effects.slice(0, freeing), "  ")),
  );
  const others = causes.flatMap(({ title, effects, freeing }) => under(title, bullets(effects.slice(freeing), "  ")));
  const uncompared = bullets(notCompared.map(notComparedLine));
  const parts: Part[] = [
    {
      heading: "`apply` would be refused",
      language: "text",
      entries: bullets(problems),
      noun: "problem",
      maxBytes: 10_000,
    },
    { heading: "What is lifted or can start", language: "text", entries: freed, noun: "effect", maxBytes: 22_000 },
    {
      heading: freed.length > 0 ? "What else follows" : "What follows",
      language: "text",
      entries: others,
      noun: "effect",
      maxBytes: 12_000,
    },
    {
      heading: "Forecast",
      intro: FORECAST_BASIS,
      language: "text",
      entries: bullets(forecasts.flatMap(forecastChangeLines)),
      noun: "line",
      maxBytes: 5000,
    },
    { heading: "Warnings", language: "text", entries: bullets(warnings), noun: "warning", maxBytes: 7000 },
    {
      heading: "Not compared",
      intro: NOT_COMPARED,
      language: "text",
      entries: uncompared,
      noun: "resource",
      maxBytes: 6000,
    },
    {
      heading: "Fields",
      language: "diff",
      entries: sectionsOf(items).flatMap(fieldEntries),
      noun: "line",
      maxBytes: MAX_BYTES,
    },
  ];
  const lines = [`### fleetroll diff: ${totalsOf(items)}`];
  for (const part of parts) lines.push(...render(part, MAX_BYTES - bytesOf(lines)));
  return lines;
}
