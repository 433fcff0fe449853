import { Undecryptable } from "../../shared/adapters/vault.ts";
import { takeBy } from "../../shared/engine/cluster/lease.ts";
import type { ActionBatch, BatchResult, ClusterContext, PlannedAction } from "../../shared/engine/context.ts";
import type { HookAnswer, HookCall } from "../../shared/engine/hooks.ts";
import { isDisruptive } from "../../shared/engine/refusals.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { callHook } from "../../shared/hooks/hooks.ts";
import type { BorrowedClient } from "../../shared/kube/client-pool.ts";
import { withMemoisedReader } from "../../shared/kube/memoised-reader.ts";
import type { Action, Outcome } from "../../shared/model/actions.ts";
import type { Precondition } from "../../shared/model/records/agent.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { recheckPrecondition, revisionOfCluster } from "../../shared/state/clusters.ts";
import { keys } from "../../shared/state/keys.ts";
import { SECRET } from "../../shared/state/record-types.ts";
import { openSecret } from "../../shared/state/sealed.ts";
import { excerpt } from "../../shared/text/wording.ts";

const UNPROCESSABLE = 422;

export interface ActionResults {
  results: BatchResult[];
  answers: HookAnswer[];
  /** Set if the cluster stopped answering meanwhile. */
  error?: ClusterError;
}

/**
 * Sends the batches, and calls the hooks, in parallel. `decidedOn` has the records that they were decided on.
 *
 * Before a cordon, an eviction or a Job, the Upgrade and the Cluster are read again. The action is on its task by then,
 * and a pause reads the tasks after its own write. So either this sees the pause, or the pause waits for the action.
 * A condition in the task's transaction would do too, but on DynamoDB all clusters would then contend for the Upgrade.
 */
export async function execute(
  context: HandlerContext,
  client: BorrowedClient,
  { batches, calls }: { batches: ActionBatch[]; calls: HookCall[] },
  decidedOn: ClusterContext,
): Promise<ActionResults> {
  const { upgrade, cluster, protections } = decidedOn;
  const precondition: Precondition = {
    upgrade: upgrade.resource.metadata.name,
    ofUpgrade: context.table.revisionOf(upgrade),
    ofCluster: revisionOfCluster(context.table, cluster, protections?.cluster),
  };
  let clusterError: ClusterError | undefined;
  let firstCheck: Promise<boolean> | undefined;

  /** Actions that go out together share a check. A later one has its own, as a pause may have come meanwhile. */
  function isStillWanted({ batch, outcomes }: BatchResult): Promise<boolean> {
    if (!batch.atOnce && outcomes.length > 0) return recheckPrecondition(context.table, cluster, precondition);
    firstCheck ??= recheckPrecondition(context.table, cluster, precondition);
    return firstCheck;
  }

  async function send(planned: PlannedAction, result: BatchResult): Promise<Outcome> {
    const { batch } = result;
    const action = planned.kind === "copySecret" ? await withSecretValues(context, decidedOn, planned) : planned;
    return action ? actIfWanted(action, batch.expiresAt, () => isStillWanted(result)) : { result: "stale" };
  }

  async function actIfWanted(action: Action, expiresAt: number, isWanted: () => Promise<boolean>): Promise<Outcome> {
    if (!isDisruptive(action)) return client.act(action, expiresAt);
    // An agent's calls are checked when it fetches them.
    if (!cluster.agent && !(await isWanted())) return { result: "expired" };
    return client.act(action, expiresAt, precondition);
  }

  /** Adds the outcome to `result`, and returns whether the action succeeded. */
  async function attempt(action: PlannedAction, result: BatchResult): Promise<boolean> {
    try {
      const outcome = await send(action, result);
      result.outcomes.push({ action, outcome });
      return outcome.result === "done";
    } catch (error) {
      if (error instanceof Undecryptable) {
        const message = "the stored copy cannot be decrypted, so apply it again";
        result.outcomes.push({ action, outcome: { result: "refused", status: UNPROCESSABLE, message } });
        return false;
      }
      if (!(error instanceof ClusterError)) throw error;
      clusterError = error;
      result.unknown = true;
      return false;
    }
  }

  async function executeBatch(batch: ActionBatch): Promise<BatchResult> {
    const result: BatchResult = { batch, outcomes: [], unknown: false };
    if (batch.atOnce) {
      await Promise.all(batch.actions.map((action) => attempt(action, result)));
      // Answers come in any order. Sorted, they name the same obstacle each time.
      result.outcomes.sort((a, b) => batch.actions.indexOf(a.action) - batch.actions.indexOf(b.action));
    } else {
      for (const action of batch.actions) if (!(await attempt(action, result))) break;
    }
    return result;
  }

  /** If the cluster stops answering, the call has no result, and is made again. */
  async function executeCall(call: HookCall): Promise<HookAnswer[]> {
    const isWanted = (): Promise<boolean> => recheckPrecondition(context.table, cluster, precondition);
    if (call.hook.when === "beforeCluster" && !(await isWanted())) return [{ call, answer: { result: "expired" } }];
    try {
      const answer = await withMemoisedReader(context, decidedOn, client, (reader) => {
        const act = (action: Action): Promise<Outcome> =>
          actIfWanted(action, takeBy({ reader, now: context.clock.now() }), isWanted);
        return callHook({ ...context, owner: ownerOf(upgrade), records: decidedOn, reader, act }, call);
      });
      return [{ call, answer }];
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      if (error.reason === "Forbidden")
        return [{ call, answer: { result: "problem", problem: excerpt(error.message) } }];
      clusterError = error;
      return [];
    }
  }

  // If one throws, none may go on after the client is returned.
  const [sending, calling] = [batches.map(executeBatch), calls.map(executeCall)];
  await Promise.allSettled([...sending, ...calling]);
  return { results: await Promise.all(sending), answers: (await Promise.all(calling)).flat(), error: clusterError };
}

/** Returns nothing if the Secret has been edited since the decision. */
async function withSecretValues(
  { table, vault }: HandlerContext,
  { upgrade }: ClusterContext,
  { namespace, name, hash, resourceVersion }: Extract<PlannedAction, { kind: "copySecret" }>,
): Promise<Action | undefined> {
  const record = await table.get(SECRET, keys.secret(namespace, name, ownerOf(upgrade)));
  if (record?.hash !== hash) return undefined;
  return { kind: "putSecret", namespace, name, resourceVersion, content: await openSecret(vault, record) };
}
