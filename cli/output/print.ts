import { escapeControls } from "../../shared/text/escape-controls.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the job
const ESCAPE_SEQUENCE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;

/** Makes text from a user or a cluster safe to show: it cannot colour, move, erase or reorder. Lines stay lines. */
export function plainText(text: string): string {
  return escapeControls(text.replaceAll(ESCAPE_SEQUENCE, "").replaceAll("\r\n", "\n"));
}

/** Data goes to stdout. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${plainText(line)}\n`).join(""));
}

/** Progress goes to stderr. */
export function say(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${plainText(line)}\n`).join(""));
}

export function warn(...warnings: string[]): void {
  say(...warnings.map((warning) => `warning: ${warning}`));
}

/** Prints to stdout, safe for a terminal and with nothing lost. Resolves once the text is written. */
export async function printData(value: unknown, format: "json" | "yaml"): Promise<void> {
  // Loaded on demand, so that commands which print no YAML start faster.
  const text =
    format === "json" ? `${JSON.stringify(value, null, 2)}\n` : (await import("./yaml-text.ts")).toYaml(value);
  await new Promise<void>((resolve) => process.stdout.write(escapeControls(text), () => resolve()));
}

/** A command's result: `data` if `-o` was given, and otherwise the lines. */
export async function printResult({ output }: { output?: Format }, data: unknown, lines: string[]): Promise<void> {
  if (output) await printData(data, output);
  else print(...lines);
}

export async function printList(
  flags: { output?: Format },
  list: { items: unknown[] },
  noun: string,
  table: string[],
): Promise<void> {
  if (flags.output || list.items.length > 0) await printResult(flags, list, [table.join("\n")]);
  else say(`No ${noun} found.`);
}

/** The value of `-o`. Text, without it. */
export type Format = "json" | "yaml" | undefined;

/** Results that are usually one. In JSON each has one line, and in YAML one document. */
export async function printEach<T>(results: T[], format: Format, linesOf: (result: T) => string[]): Promise<void> {
  for (const [index, result] of results.entries()) {
    if (format === "json") {
      print(escapeControls(JSON.stringify(result)));
      continue;
    }
    if (index > 0) print(format === "yaml" ? "---" : "");
    if (format === "yaml") await printData(result, format);
    else print(...linesOf(result));
  }
}
