import { Undecryptable } from "../../shared/adapters/vault.ts";
import type { ActionBatch, ClusterContext, Intent, Result } from "../../shared/engine/context.ts";
import { isHazard } from "../../shared/engine/refusals.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { BorrowedClient } from "../../shared/kube/client-pool.ts";
import type { Action, Outcome } from "../../shared/model/actions.ts";
import type { Precondition } from "../../shared/model/records/agent.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { recheckPrecondition, revisionOfCluster } from "../../shared/state/clusters.ts";
import { keys } from "../../shared/state/keys.ts";
import { SECRET } from "../../shared/state/record-types.ts";
import { openSecret } from "../../shared/state/sealed.ts";

const UNPROCESSABLE = 422;

export interface ActionResults {
  results: Result[];
  /** The cluster stopped answering meanwhile. */
  silence?: ClusterError;
}

/** Nothing, if the Secret has been edited since the decision. */
async function actionFor(
  { table, vault }: HandlerContext,
  { upgrade }: ClusterContext,
  intent: Intent,
): Promise<Action | undefined> {
  if (intent.kind !== "copySecret") return intent;
  const { namespace, name, hash, resourceVersion } = intent;
  const record = await table.get(SECRET, keys.secret(namespace, name, ownerOf(upgrade)));
  if (record?.hash !== hash) return undefined;
  return { kind: "putSecret", namespace, name, resourceVersion, content: await openSecret(vault, record) };
}

function basisOf({ table }: HandlerContext, { upgrade, cluster, protections }: ClusterContext): Precondition {
  return {
    upgrade: upgrade.resource.metadata.name,
    ofUpgrade: table.revisionOf(upgrade),
    ofCluster: revisionOfCluster(table, cluster, protections?.cluster),
  };
}

export async function execute(
  context: HandlerContext,
  client: BorrowedClient,
  orders: ActionBatch[],
  on: ClusterContext,
): Promise<ActionResults> {
  const basis = basisOf(context, on);
  let silence: ClusterError | undefined;

  async function send(action: Action, { order, outcomes }: Result): Promise<Outcome> {
    if (!isHazard(action)) return client.act(action, order.expiresAt);
    // A stop may have come while the action before was on its way. An agent's calls are checked as they are handed over.
    const follows = !order.atOnce && outcomes.length > 0 && !on.cluster.agent;
    if (follows && !(await recheckPrecondition(context.table, on.cluster, basis))) return { result: "expired" };
    return client.act(action, order.expiresAt, basis);
  }

  async function attempt(intent: Intent, result: Result): Promise<boolean> {
    try {
      const action = await actionFor(context, on, intent);
      const outcome: Outcome = action ? await send(action, result) : { result: "stale" };
      result.outcomes.push({ intent, outcome });
      return outcome.result === "done";
    } catch (error) {
      if (error instanceof Undecryptable) {
        const message = "the stored copy cannot be decrypted, so apply it again";
        result.outcomes.push({ intent, outcome: { result: "refused", status: UNPROCESSABLE, message } });
        return false;
      }
      if (!(error instanceof ClusterError)) throw error;
      silence = error;
      result.unknown = true;
      return false;
    }
  }

  async function follow(order: ActionBatch): Promise<Result> {
    const result: Result = { order, outcomes: [], unknown: false };
    if (order.atOnce) {
      await Promise.all(order.intents.map((intent) => attempt(intent, result)));
      // In the order given and not the order answered, so that the same obstacle is named each time.
      result.outcomes.sort((a, b) => order.intents.indexOf(a.intent) - order.intents.indexOf(b.intent));
    } else {
      for (const intent of order.intents) if (!(await attempt(intent, result))) break;
    }
    return result;
  }

  const results = await Promise.all(orders.map(follow));
  return { results, silence };
}
