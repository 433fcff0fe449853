import { escapeControls } from "../../shared/text/escape-controls.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the job
const ESCAPE_SEQUENCE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;

/** Makes text from a user or a cluster safe to show: it cannot colour, move, erase or reorder. Lines stay lines. */
export function plainText(text: string): string {
  return escapeControls(text.replaceAll(ESCAPE_SEQUENCE, "").replaceAll("\r\n", "\n"));
}
