import { ClusterError } from "../../model/errors.ts";
import type { Read } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, pathOf } from "../api-paths.ts";
import { succeeded } from "../api-reply.ts";
import { getObject } from "../fetch-objects.ts";
import { logSourceSchema } from "../views/pod.ts";
import { secretSchema } from "../views/secret.ts";

const MAX_LINES = 20;
const MAX_LINE_LENGTH = 500;
/** A shorter line of a longer value, such as a script's `fi`, gives nothing away and would blank half the log. */
const SHORTEST_SECRET_LINE = 4;

export async function readLogs(api: ApiClient, { namespace, pod, mask }: Read<"logs">): Promise<string[]> {
  const path = pathOf("pods", { namespace, name: pod });
  try {
    const [source, ...secrets] = await Promise.all([
      getObject(api, path, logSourceSchema),
      ...mask.map((name) => getObject(api, pathOf("secrets", { namespace, name }), secretSchema)),
    ]);
    if (!source) return [];
    const output = (await tail(api, path, source.container)).trimEnd() || source.terminationMessage.trimEnd();
    if (!output) return [];
    const hidden = secrets.flatMap((secret) => Object.values(secret?.data ?? {})).flatMap(spellingsOf);
    // Blanked before anything is cut, since half a value would no longer be recognised.
    const lines = blank(output, hidden).split(/\r?\n/);
    return lines.slice(-MAX_LINES).map((line) => line.slice(0, MAX_LINE_LENGTH));
  } catch (error) {
    // Without a Secret's values, no line is known to be safe.
    if (error instanceof ClusterError && error.reason === "Forbidden") return [];
    throw error;
  }
}

/** The log comes from the node's kubelet, which may well be down. That is not worth a wait, nor a sign of an outage. */
async function tail(api: ApiClient, pod: ApiPath, container: string | undefined): Promise<string> {
  const query = { container, tailLines: String(MAX_LINES) };
  const signal = AbortSignal.timeout(Math.ceil(api.deadlineMs / 3));
  try {
    const reply = await api.request({ method: "GET", path: [...pod, "log"], query, once: true, signal });
    return succeeded(reply) ? reply.body : "";
  } catch (error) {
    if (error instanceof ClusterError) return "";
    throw error;
  }
}

function spellingsOf(base64: string): string[] {
  const value = Buffer.from(base64, "base64").toString().trim();
  const lines = value.split("\n").map((line) => line.trim());
  return [base64, value, ...lines.filter((line) => line.length >= SHORTEST_SECRET_LINE)].filter(Boolean);
}

/** Marks first and replaces afterwards, so that values which overlap leave no piece of each other behind. */
function blank(text: string, values: string[]): string {
  const hidden = new Uint8Array(text.length);
  for (const value of new Set(values)) {
    for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + 1)) hidden.fill(1, at, at + value.length);
  }
  let shown = "";
  for (let at = 0; at < text.length; ) {
    const next = hidden.indexOf(hidden[at] ? 0 : 1, at);
    const end = next < 0 ? text.length : next;
    shown += hidden[at] ? "***" : text.slice(at, end);
    at = end;
  }
  return shown;
}
