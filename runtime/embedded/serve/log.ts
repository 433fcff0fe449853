import { escapeControls } from "../../../cli/output/plain-text.ts";

export type Log = typeof log;

/** One line of JSON on stderr. */
export function log(level: "info" | "warn" | "error", message: string, fields: object = {}): void {
  process.stderr.write(
    `${escapeControls(JSON.stringify({ time: new Date().toISOString(), level, message, ...fields }))}\n`,
  );
}
