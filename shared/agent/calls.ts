import { SEE_ITS_LOG, whyAway } from "../engine/presence.ts";
import { lookAgain } from "../engine/timing.ts";
import { ClusterError } from "../errors.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { Message } from "../model/messages.ts";
import type { AgentCall } from "../model/records/agent.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { readReply, removeCall } from "../state/calls.ts";
import { keys } from "../state/keys.ts";
import { CALL, PRESENCE } from "../state/record-types.ts";
import { outgoing, type State, Transaction } from "../state/transaction.ts";
import { SECOND } from "../time/clock.ts";
import { formatDuration } from "../time/duration.ts";
import { systemSignals } from "./signals.ts";

/** The cluster's agent is not late, but takes no call until then. Nothing was sent. */
export class AgentBetweenPolls extends Error {
  readonly wakesAt: number;

  constructor(wakesAt: number) {
    super("The agent dozes");
    this.wakesAt = wakesAt;
  }
}

/** A handler does not wait for an agent that dozes. It ends as if it had crashed, and has its message come again. */
export async function requeueIfBetweenPolls(
  { queue, clock }: State,
  message: Message,
  handling: Promise<void>,
): Promise<void> {
  try {
    await handling;
  } catch (error) {
    if (!(error instanceof AgentBetweenPolls)) throw error;
    await queue.send([outgoing(message, Math.max(0, error.wakesAt - clock.now()) + 2 * SECOND)]);
  }
}

const TAKE_MS = 10 * SECOND;
const [QUICKEST_POLL_MS, SLOWEST_POLL_MS] = [25, SECOND];

export type Content = Pick<AgentCall, "asks" | "sealed" | "expiresAt" | "basis">;

async function leaveNote(state: State, cluster: string, note: "wanted" | "missed"): Promise<void> {
  if (await state.table.get(CALL, keys.call(cluster, note))) return;
  const transaction = new Transaction(state);
  transaction.overwrite(CALL, { cluster, id: note, state: note, until: 0 });
  await transaction.commit();
}

/** From when the agent takes calls. Throws if it is away, or if it dozes and this caller does not wait. */
async function listensFrom({ mailbox, ...own }: HandlerContext, cluster: ClusterRecord): Promise<number> {
  const state = mailbox ?? own;
  const presence = await state.table.get(PRESENCE, keys.presence(cluster.name));
  const now = state.clock.now();
  const away = whyAway(cluster, presence, now);
  const from = Math.max(now, presence?.wakesAt ?? 0);
  if (!mailbox && (away || from > now)) await leaveNote(state, cluster.name, away ? "missed" : "wanted");
  if (away) throw new ClusterError(away.reason, away.message);
  if (!mailbox && from > now) throw new AgentBetweenPolls(from);
  return from;
}

/** The call as it last stood. It has been removed by then, so one that was still open is never handed over. */
async function waitOn(
  context: HandlerContext,
  posted: AgentCall,
  takeBy: number,
): Promise<{ state?: AgentCall["state"]; packed?: string }> {
  const { signals = systemSignals } = context;
  const state = context.mailbox ?? context;
  const since = state.clock.now();
  for (;;) {
    const now = state.clock.now();
    const rung = signals.wait(`call ${posted.id}`, lookAgain(now, since, QUICKEST_POLL_MS, SLOWEST_POLL_MS) - now);
    const call = await state.table.get(CALL, CALL.key(posted));
    if (!call) return {};
    if (
      call.state === "answered" ||
      call.state === "overtaken" ||
      now >= (call.state === "open" ? takeBy : call.until)
    ) {
      const packed = call.state === "answered" ? await readReply(state, call) : undefined;
      if (await removeCall(state, call)) return { state: call.state, packed };
    }
    await rung;
  }
}

/** Gives the agent's packed reply, or nothing if the actions were not handed over because they no longer hold. */
export async function callAgent(
  context: HandlerContext,
  cluster: ClusterRecord,
  content: Content,
  answerMs: number,
): Promise<string | undefined> {
  const { signals = systemSignals, mailbox } = context;
  const state = mailbox ?? context;
  const from = await listensFrom(context, cluster);
  const call: AgentCall = {
    ...content,
    cluster: cluster.name,
    id: state.newId(),
    state: "open",
    until: from + answerMs,
  };
  const transaction = new Transaction(state);
  transaction.overwrite(CALL, call);
  await transaction.commit();
  signals.notify(`agent ${cluster.name}`);

  const end = await waitOn(context, call, from + TAKE_MS);
  if (end.state === "answered" || end.state === "overtaken") return end.packed;
  // It may have been told to doze just as the call was made.
  if (end.state === "open" && (await listensFrom(context, cluster)) > state.clock.now())
    return callAgent(context, cluster, content, answerMs);
  if (!mailbox) await leaveNote(state, cluster.name, "missed");
  const waited = formatDuration(end.state === "open" ? TAKE_MS : answerMs);
  throw new ClusterError(
    "Unreachable",
    `The agent of cluster ${cluster.name} did not answer within ${waited}. ${SEE_ITS_LOG}`,
  );
}
