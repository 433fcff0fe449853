import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import type { NodeView } from "../../model/observations.ts";
import { type ActiveTask, isActive } from "../../model/records/node-task.ts";
import { CLOCK_SPREAD_MS } from "../../time/clock.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import { type ActionBatch, type ReconcileContext, revisionOf } from "../context.ts";
import type { Gate } from "../gate.ts";
import { isHazard, whyRefused } from "../refusals.ts";
import { earliest } from "../timing.ts";
import { removalTaintOf } from "./autoscalers.ts";
import { insteadOfAwaitingPod } from "./clearance.ts";
import { drainNode } from "./drain.ts";
import { runJob } from "./job.ts";
import { whenNodeIsGone } from "./node-gone.ts";
import { releaseNode } from "./release.ts";
import { blockedBy, type NodeContext, type StepResult, soon, withRun } from "./step-result.ts";
import { checkAfterNode, verifyNode } from "./verify.ts";
import { heedWebhooks } from "./webhook-refusals.ts";

export interface NodeMove extends StepResult {
  order?: ActionBatch;
}

async function nodeOf(reader: ClusterReader, task: ActiveTask): Promise<NodeView | null> {
  const cached = await reader.read({ kind: "node", name: task.node });
  const node = cached?.uid === task.uid ? cached : await reader.read({ kind: "node", name: task.node, fresh: true });
  return node?.uid === task.uid ? node : null;
}

async function takeStep(
  reader: ClusterReader,
  turn: Omit<NodeContext, "node">,
  node: NodeView | null,
): Promise<StepResult> {
  const { task, now } = turn;
  const { step, ending: end } = task.run;
  if (end) return await releaseNode(reader, task, end, node, now);
  if (!node) return await whenNodeIsGone(reader, turn);
  switch (step) {
    case "pull":
    case "snapshot":
    case "prepare":
    case "upgrade": {
      const move = await runJob({ ...turn, node }, step);
      if (move.onward || !isActive(move.task)) return move;
      return (await insteadOfAwaitingPod({ ...turn, node, task: move.task })) ?? move;
    }
    case "drain":
      return await drainNode({ ...turn, node });
    case "verify":
      return await verifyNode({ ...turn, node });
    case "check":
      return await checkAfterNode({ ...turn, node });
    case "release":
      throw new Error(`Node ${task.node} is being released without an ending`);
  }
}

async function takeSteps(turn: Omit<NodeContext, "node">): Promise<StepResult> {
  const node = await nodeOf(turn.reader, turn.task);
  const task = node ? withRun(turn.task, { removalTaint: removalTaintOf(node) }) : turn.task;
  let move: StepResult = { task, onward: true };
  while (move.onward && isActive(move.task)) {
    move = await takeStep(turn.reader, { ...turn, task: move.task }, node);
    if (node) move = await heedWebhooks({ ...turn, node }, move);
  }
  return move;
}

/** An action that was refused is shown as the obstacle, and is not sent again before its time. */
function heedRefusal(move: StepResult, now: number): StepResult {
  if (!isActive(move.task) || !move.task.run.refusal) return move;
  const { refusal } = move.task.run;
  if (!move.intents?.some(({ kind }) => kind === refusal.action)) {
    // A TTL that cannot be set is not asked for again.
    return refusal.action === "expireJob" ? move : { ...move, task: withRun(move.task, { refusal: undefined }) };
  }
  const blocked = blockedBy(move.task, whyRefused(refusal));
  if (now >= refusal.retryAt) return { ...move, ...blocked };
  return { ...blocked, requeueAt: earliest(refusal.retryAt, move.requeueAt) };
}

/** Takes one node in progress as far as it can go on what the cluster shows now. */
export async function stepNode(
  work: ReconcileContext,
  task: ActiveTask,
  gate: Gate,
  sendBy: number,
): Promise<NodeMove> {
  const { now } = work;
  const plan = task.run.revision === undefined ? undefined : revisionOf(work, task.run.revision).plan;
  const turn = { work, reader: work.reader, now, task, plan, gate };
  const decided = await unlessForbidden(takeSteps(turn), (why) => blockedBy(task, why, { requeueAt: soon(turn) }));
  const move = heedRefusal(decided, now);
  if (!move.intents?.length || !isActive(move.task)) return move;

  const { intents, atOnce } = move;
  const order: ActionBatch = { run: task.run.id, node: task.node, actions: intents, atOnce, expiresAt: sendBy };
  if (!intents.some(isHazard)) return { ...move, order };
  const open = move.task.run.unsettled;
  // It expires by this worker's clock, and may be waited out by another's.
  const until = Math.max(open?.until ?? 0, order.expiresAt + CALL_DEADLINE_MS + CLOCK_SPREAD_MS);
  const unsettled = { count: (open && open.until > now ? open.count : 0) + 1, until };
  const closesAt = gate.kind === "open" ? gate.until : undefined;
  return {
    ...move,
    task: withRun(move.task, { unsettled }),
    order: { ...order, expiresAt: Math.min(order.expiresAt, closesAt === undefined ? order.expiresAt : closesAt - 1) },
  };
}
