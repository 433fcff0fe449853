import type { CallerItem } from "../../shared/model/api/replies.ts";

// A command that names no pipeline goes to the default home of whoever types it, which need not be this page's.

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** For a POSIX shell. */
function shellWord(text: string): string {
  return /^[\w./:@%+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The page's own address, with any prefix that a proxy serves it under. */
export function serverFlag(pageUrl: string): string {
  const { origin, pathname } = new URL(".", pageUrl);
  return `--server ${shellWord(origin + pathname.slice(0, -1))}`;
}

/** A home needs no token, but is of use only on its own machine. */
export function pipelineFlag({ home, server }: Pick<CallerItem, "home" | "server">, pageUrl: string): string {
  if (server !== undefined) return `--server ${shellWord(server)}`;
  const local = home !== undefined && LOOPBACK.test(new URL(pageUrl).hostname);
  return local ? `--home ${shellWord(home)}` : serverFlag(pageUrl);
}

const VERBS = [
  "abort|apply|approve|delete|diff|expedite|explain|forecast|get|hold|import|label|notify|pause|plan",
  "redrive|report|resume|retry|rollback|skip|status|support-table|token|unhold|wait",
].join("|");
const PROGRAM = new RegExp(`\\bfleetroll(?= (?:${VERBS})\\b)`, "g");
/** It follows a colon or an "or", and ends at the next comma or full stop. */
const COMMAND = new RegExp(`(?<=: |\\bor )((?:${PROGRAM.source}|kubectl)(?: \\S*[^\\s,.])+)`);

/** The flag goes first, where it is right even if words follow the command. */
export function addPipelineFlag(text: string, flag: string): string {
  return text.replaceAll(PROGRAM, () => `fleetroll ${flag}`);
}

/** Every second part is a command. */
export function splitAtCommands(message: string): string[] {
  return message.split(COMMAND);
}
