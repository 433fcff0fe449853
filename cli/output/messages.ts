import { plainText } from "./plain-text.ts";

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
