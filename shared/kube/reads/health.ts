import { ClusterError } from "../../errors.ts";
import type { Answer, DeprecatedApi } from "../../model/observations.ts";
import { excerpt } from "../../text/wording.ts";
import type { ApiClient } from "../api-client.ts";
import { errorOf, succeeded } from "../api-reply.ts";

const MAX_LINES = 50;
const MAX_APIS = 200;
const METRIC = "apiserver_requested_deprecated_apis{";

export async function readReadiness(api: ApiClient): Promise<Answer<"readiness">> {
  const reply = await api.request({ method: "GET", path: ["readyz"], query: { verbose: "true" }, once: true });
  if (succeeded(reply)) return { ready: true, failing: [] };
  if (reply.status === 429) throw errorOf(reply);
  if (reply.status < 500) return { unread: errorOf(reply).message };
  const failing = reply.body.split("\n").filter((line) => line.startsWith("[-]"));
  return { ready: false, failing: failing.slice(0, MAX_LINES).map((line) => excerpt(line, 200)) };
}

function apiIn(line: string): DeprecatedApi {
  const label = (name: string): string => new RegExp(`[{,]${name}="([\\w./-]{0,253})"`).exec(line)?.[1] ?? "";
  const [group, version] = [label("group"), label("version")];
  return {
    apiVersion: group ? `${group}/${version}` : version,
    resource: [label("resource"), label("subresource")].filter(Boolean).join("/"),
    removedIn: label("removed_release"),
  };
}

/** The metrics come to several MB, so they are read as they come, and only as far as the end of the one wanted. */
export async function readDeprecatedApis(api: ApiClient): Promise<Answer<"deprecatedApis">> {
  const reading = new AbortController();
  const timer = setTimeout(() => reading.abort(), api.deadlineMs);
  const apis: DeprecatedApi[] = [];
  let fromApiServer = false;
  try {
    for await (const lines of await api.stream({ method: "GET", path: ["metrics"], signal: reading.signal })) {
      fromApiServer ||= lines.some((line) => line.startsWith("apiserver_"));
      const wanted = lines.filter((line) => line.startsWith(METRIC));
      apis.push(...wanted.slice(0, MAX_APIS - apis.length).map(apiIn));
      if (apis.length === MAX_APIS || (apis.length > 0 && lines.at(-1)?.startsWith(METRIC) === false)) break;
    }
    return fromApiServer ? { apis } : { unread: `${api.server} answered GET /metrics with no API server's metrics.` };
  } catch (error) {
    if (error instanceof ClusterError && error.reason === "Unauthorized") throw error;
    const refused = error instanceof ClusterError && !reading.signal.aborted;
    return { unread: refused ? error.message : `${api.server} did not finish its answer to GET /metrics.` };
  } finally {
    clearTimeout(timer);
  }
}
