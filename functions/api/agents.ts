import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import type { AgentLogin } from "../../shared/model/records/agent.ts";
import { type ClusterRecord, isImported } from "../../shared/model/records/cluster-record.ts";
import { hashOf, newAgentToken } from "../../shared/secrets/tokens.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { retryTransaction } from "../../shared/state/transaction.ts";
import { durationMs } from "../../shared/time/duration.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { clusterNamed } from "./lookup.ts";

function replacementWarnings(before: ClusterRecord | undefined, { previous }: AgentLogin): string[] {
  if (before && isImported(before) && !before.agent)
    return [`The stored credential of cluster ${before.name} was deleted. Nothing reaches it until its agent calls.`];
  if (!before?.agent?.hash) return [];
  return [
    `The previous token ${previous ? `works until ${formatTime(previous.until)}` : "no longer works"}. Put this one in the agent's Secret.`,
  ];
}

/** Adds a cluster that is reached through an agent, or gives its agent another token. */
export async function importAgent(
  context: ApiContext,
  { name, labels: given, timeZone, grace }: Input<"importAgent">,
): Promise<Output<"importAgent">> {
  const token = newAgentToken();
  const warnings = await retryTransaction(context, async (transaction) => {
    const now = context.clock.now();
    const before = await context.table.get(CLUSTER, keys.cluster(name));
    const live = before?.deletedAt === undefined ? before : undefined;
    const [hash, graceMs] = [live?.agent?.hash, durationMs(grace)];
    const agent = { hash: hashOf(token), previous: hash && graceMs > 0 ? { hash, until: now + graceMs } : undefined };
    const { [CLUSTER_NAME_LABEL]: _own, ...labels } = { ...live?.labels, ...given };
    const cluster: ClusterRecord = {
      ...live,
      ...{ name, labels, spec: { ...live?.spec, ...(timeZone && { timeZone }) }, importedAt: live?.importedAt ?? now },
      ...{ uid: before?.uid, server: `agent://${name}`, agent, credentialId: context.newId(), due: now },
      ...{ credentialExpiresAt: undefined, expiryReported: undefined, problem: undefined, leftBehind: undefined },
    };
    transaction.put(CLUSTER, cluster, before);
    transaction.discard(keys.credential(name));
    // A token that was tried in the wrong cluster must not tie the next token to that cluster.
    if (cluster.uid === undefined) transaction.discard(keys.presence(name));
    const message = live?.agent
      ? `The agent of cluster ${name} was given a new token.`
      : `Cluster ${name} was imported, to be reached through an agent.`;
    recordEvent(transaction, { type: "Imported", cluster: name, by: context.by, message });
    return replacementWarnings(live, agent);
  });
  await assignInAllRollouts(context, name);
  return { name, token, warnings };
}

export function revokeAgent(context: ApiContext, { name }: Input<"revokeAgent">): Promise<Receipt> {
  return retryTransaction(context, async (transaction) => {
    const cluster = await clusterNamed(context.table, name, "or-deleted");
    if (!cluster.agent)
      throw new UserError(`Cluster ${name} has no agent. To remove its credential: fleetroll delete cluster ${name}`);
    const message = `The token of the agent of cluster ${name} was revoked.`;
    transaction.put(CLUSTER, { ...cluster, agent: {} }, cluster);
    recordEvent(transaction, { type: "TokenRevoked", cluster: name, by: context.by, message });
    return { message, warnings: [] };
  });
}
