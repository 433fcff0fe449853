import { ClusterError } from "../../errors.ts";
import type { Read } from "../../model/observations.ts";
import { MAX_LOG_LINES, maskedLog, valuesOfSecrets } from "../../secrets/values.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, pathOf } from "../api-paths.ts";
import { succeeded } from "../api-reply.ts";
import { getObject } from "../fetch-objects.ts";
import { logSourceSchema } from "../views/pod.ts";
import { secretSchema } from "../views/secret.ts";

/** The kubelet keeps the last 2,048 bytes of a log as a termination message, and the last 4,096 of a written one. */
const CUT_MESSAGE_BYTES = 2040;

export async function readLogs(api: ApiClient, { namespace, pod, mask }: Read<"logs">): Promise<string[]> {
  const path = pathOf("pods", { namespace, name: pod });
  try {
    const [source, ...secrets] = await Promise.all([
      getObject(api, path, logSourceSchema),
      ...mask.map((name) => getObject(api, pathOf("secrets", { namespace, name }), secretSchema)),
    ]);
    if (!source) return [];
    const output = (await tail(api, path, source.container)).trimEnd() || wholeLines(source.terminationMessage);
    return maskedLog(output, valuesOfSecrets(secrets.flatMap((secret) => secret ?? [])));
  } catch (error) {
    // Without a Secret's values, no line is known to be safe.
    if (error instanceof ClusterError && error.reason === "Forbidden") return [];
    throw error;
  }
}

/** The log comes from the node's kubelet, which may well be down. That is not worth a wait, nor a sign of an outage. */
async function tail(api: ApiClient, pod: ApiPath, container: string | undefined): Promise<string> {
  const query = { container, tailLines: String(MAX_LOG_LINES) };
  const signal = AbortSignal.timeout(Math.ceil(api.deadlineMs / 3));
  try {
    const reply = await api.request({ method: "GET", path: [...pod, "log"], query, once: true, signal });
    return succeeded(reply) ? reply.body : "";
  } catch (error) {
    if (error instanceof ClusterError) return "";
    throw error;
  }
}

/** A message that the kubelet has cut may begin with the end of a value, which would not be recognised. */
function wholeLines(message: string): string {
  return (Buffer.byteLength(message) < CUT_MESSAGE_BYTES ? message : message.replace(/^[^\n]*\n?/, "")).trimEnd();
}
