import type { ErrorCode } from "yaml";
import { Unreadable } from "./findings.ts";

export const TEMPLATE = "this is a template that has not been rendered; render it first, such as with helm template";
export const ODD_SPACES = "this line has no-break or other special spaces; retype them as plain spaces";

const INDENTATION = "the indentation does not line up, or a bracket is not closed";

/** The parser's own messages quote the file, and so could quote a Secret. */
const FAULTS: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "a tab is used to indent; YAML takes only spaces",
  BAD_INDENT: INDENTATION,
  BLOCK_AS_IMPLICIT_KEY: 'the indentation does not line up, or a value has ": " in it and needs quotes',
  MULTILINE_IMPLICIT_KEY: 'a key lacks its ": ", or the indentation does not line up',
  MISSING_CHAR: "a quote, bracket, comma, colon or space is missing, or the indentation does not line up",
  BAD_DQ_ESCAPE: "a backslash between double quotes starts no known escape; double it, or use single quotes",
  BAD_SCALAR_START: "a value starts with a character that YAML reserves; put it in quotes",
};

export function brokenYaml(code: ErrorCode, line: number): Unreadable {
  const fault = FAULTS[code] ?? "something here is out of place; check the indentation, quotes and brackets";
  return new Unreadable(`not valid YAML or JSON: ${fault}`, line);
}

/** What a broken document most likely is, when that says more than the parser can. Lines count from 0. */
export function likelyCause(text: string, brokenLine: number): { line: number; message: string } | undefined {
  const lines = text.split("\n");
  const conflict = lines.findIndex((line) => line.startsWith("<<<<<<< "));
  if (conflict >= 0) return { line: conflict, message: "a merge conflict is still marked here; resolve it" };
  const fence = lines.findIndex((line) => line.startsWith("```"));
  if (fence >= 0) return { line: fence, message: "a Markdown fence was copied along; remove the lines with ```" };
  // A script may hold braces of its own, so only those at the fault count. The parser can be a line early or late.
  for (const line of [brokenLine, brokenLine + 1, brokenLine - 1]) {
    if (/^[^#"']*\{[{%]/.test(lines[line] ?? "")) return { line, message: TEMPLATE };
    if (/^ *(-|[^\s:]+:)?[\u00a0\u2000-\u200b\u3000]/.test(lines[line] ?? "")) return { line, message: ODD_SPACES };
  }
  return undefined;
}
