import { listOf } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { Finding } from "./finding.ts";

const OF_ETCD = /^\[-\]etcd(-readiness)? /;

export async function failingReadiness(reader: ClusterReader): Promise<Finding[]> {
  const answer = await reader.read({ kind: "readiness" });
  if ("unread" in answer) {
    const message = `The API server's readiness was not checked. ${answer.unread}`;
    return [{ effect: "warns", reason: "ApiServerNotReady", message }];
  }
  if (answer.ready) return [];
  const quoted = (lines: string[]): string =>
    listOf(
      lines.map((line) => `"${line}"`),
      5,
    ) || "it names no check";
  const etcd = answer.failing.filter((line) => OF_ETCD.test(line));
  const others = answer.failing.filter((line) => !OF_ETCD.test(line));
  const ofEtcd: Finding = {
    ...{ effect: "blocks", reason: "EtcdNotReady" },
    message: `The API server's /readyz finds its datastore unwell: ${quoted(etcd)}. Bring every member back to health.`,
  };
  const ofOthers: Finding = {
    ...{ effect: "blocks", reason: "ApiServerNotReady" },
    message: `The API server's /readyz fails: ${quoted(others)}. Its log gives the cause.`,
  };
  return [...(etcd.length > 0 ? [ofEtcd] : []), ...(others.length > 0 || etcd.length === 0 ? [ofOthers] : [])];
}
