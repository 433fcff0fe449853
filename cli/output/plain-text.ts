// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the job
const ESCAPE_SEQUENCE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Writes each character that a terminal would obey, other than a newline or tab, as a visible `\u` escape. */
export function escapeControls(text: string): string {
  return text.replaceAll(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Makes text from a user or a cluster safe to show: it cannot colour, move, erase or reorder. Lines stay lines. */
export function plainText(text: string): string {
  return escapeControls(text.replaceAll(ESCAPE_SEQUENCE, "").replaceAll("\r\n", "\n"));
}
