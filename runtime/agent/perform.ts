import { subjectOf } from "../../shared/engine/refusals.ts";
import { type AccessReason, ClusterError, messageOf } from "../../shared/errors.ts";
import { pack } from "../../shared/kube/packing.ts";
import { parseAsk } from "../../shared/model/agent/asks.ts";
import { type AskResult, type HandedCall, MAX_PACKED_BYTES, type Reply } from "../../shared/model/agent/protocol.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import { formatLimit } from "../../shared/model/limits.ts";
import { VERSION } from "../../shared/product.ts";
import { excerpt } from "../../shared/text/wording.ts";
import type { Log } from "../embedded/serve/log.ts";

export type OwnCluster = Pick<ClusterClient, "read" | "act">;

function failure(message: string, reason: AccessReason = "Unreachable"): AskResult {
  return { error: { reason, message: message.slice(0, 2000) } };
}

async function resultOf(cluster: OwnCluster, data: unknown, expiresAt: number, log: Log): Promise<AskResult> {
  const { kind, read, action } = parseAsk(data);
  try {
    if (read) return { answer: await cluster.read(read) };
    if (!action)
      return failure(
        `The agent (${VERSION}) does not know what it was asked (${excerpt(kind, 40)}), and did nothing. Give it the pipeline's version.`,
      );
    const outcome = await cluster.act(action, expiresAt);
    log("info", `Asked to ${subjectOf(action)}: ${outcome.result}`);
    return { answer: outcome };
  } catch (error) {
    return error instanceof ClusterError
      ? failure(error.message, error.reason)
      : failure(`The agent has failed: ${messageOf(error)}`);
  }
}

/** `sentAt` is when the request left that this call came back with. */
export async function perform(
  cluster: OwnCluster,
  { id, asks, withinMs }: HandedCall,
  sentAt: number,
  log: Log,
): Promise<Reply> {
  const packed = pack(await Promise.all(asks.map((ask) => resultOf(cluster, ask, sentAt + withinMs, log))));
  if (packed.length <= MAX_PACKED_BYTES) return { id, packed };
  const tooLarge = failure(
    `The agent's answer is past the limit of ${formatLimit(MAX_PACKED_BYTES)}, compressed. Reach this cluster directly.`,
  );
  return { id, packed: pack(asks.map(() => tooLarge)) };
}
