import { type Arrival, afterVainVisit, type Stay, stayOf, whyUnfit } from "../../shared/engine/presence.ts";
import { lookAgain } from "../../shared/engine/timing.ts";
import { UserError } from "../../shared/errors.ts";
import type { Poll, PollResponse } from "../../shared/model/agent/protocol.ts";
import type { AgentCall } from "../../shared/model/records/agent.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { removeCall, storeReply } from "../../shared/state/calls.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CALL, CLUSTER, PRESENCE } from "../../shared/state/record-types.ts";
import { retryOnConflict, Transaction } from "../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { type Desk, type Hosting, signalsOf } from "./desk.ts";
import { handOver, openAmong } from "./hand-over.ts";

const QUICKEST_POLL_MS = 25;
const VAIN_AGAIN_MS = 10 * SECOND;

export interface Visitor {
  /** As it was when the token was first checked. */
  cluster: ClusterRecord;
  /** The same now. Throws if the token no longer holds. */
  admitted(): Promise<ClusterRecord>;
  visit: Poll;
  hasLeft(): boolean;
}

/** Records that the agent is there. One that cannot work gets no stay. */
function checkIn(
  desk: Desk,
  { cluster: first, admitted }: Visitor,
  arrival: Arrival,
  notes: AgentCall[],
): Promise<{ stay?: Stay; unfit?: string }> {
  const { table, clock } = desk;
  const { visit, cluster: name } = arrival;
  let tries = 0;
  return retryOnConflict(async () => {
    const cluster = tries++ === 0 ? first : await admitted();
    const before = await table.get(PRESENCE, keys.presence(name));
    const unfit = whyUnfit(cluster, before, visit);
    const stay = unfit || visit.uid === undefined ? undefined : stayOf(arrival, before, clock.now());
    const presence = stay ? stay.presence : afterVainVisit(name, before, visit, unfit, clock.now());
    const transaction = new Transaction(desk);
    if (presence) transaction.put(PRESENCE, presence, before);
    // Or else it could outlive a cluster that has just been deleted.
    if (!before) transaction.requireUnchanged(CLUSTER, cluster);
    for (const note of stay ? notes : []) transaction.discard(CALL.key(note));
    if (stay?.lookInMs !== undefined) transaction.send({ type: "observe-cluster", cluster: name }, stay.lookInMs);
    return (await transaction.commit()) ? { stay, unfit } : undefined;
  });
}

async function takeReplies(desk: Desk, { cluster, visit: { replies = [] } }: Visitor): Promise<boolean> {
  const stored = await Promise.all(replies.map(({ id, packed }) => storeReply(desk, cluster.name, id, packed)));
  for (const { id } of replies) signalsOf(desk).notify(`call ${id}`);
  return stored.includes(true);
}

async function awaitCalls(
  desk: Desk,
  visitor: Visitor,
  arrivedAt: number,
  holdMs: number,
  pollMs: number,
): Promise<PollResponse["calls"]> {
  const { table, clock } = desk;
  const { name } = visitor.cluster;
  // The next call most often follows a reply at once.
  const quickestMs = visitor.visit.replies ? QUICKEST_POLL_MS : pollMs;
  for (;;) {
    const now = clock.now();
    const leftMs = arrivedAt + holdMs - now;
    const pauseMs = lookAgain(now, arrivedAt, quickestMs, pollMs) - now;
    const rung = leftMs > 0 && signalsOf(desk).wait(`agent ${name}`, Math.min(leftMs, pauseMs));
    const open = openAmong(await table.all(CALL, ranges.calls(name)), now);
    if (visitor.hasLeft()) return undefined;
    const calls = open.length > 0 ? await handOver(desk, open, visitor.admitted, arrivedAt) : [];
    if (calls.length > 0) return calls;
    if (!rung) return undefined;
    await rung;
  }
}

/** One request of an agent: it delivers replies and news, and takes calls away. `useful` if a call moved on. */
export async function exchange(
  desk: Desk,
  hosting: Hosting,
  visitor: Visitor,
): Promise<{ mail: PollResponse; useful: boolean }> {
  const { visit, cluster } = visitor;
  const arrivedAt = desk.clock.now();
  const waiting = await desk.table.all(CALL, ranges.calls(cluster.name));
  const notes = waiting.filter(({ state }) => !visit.brief && (state === "wanted" || state === "missed"));
  const news = visit.changed === true || notes.some(({ state }) => state === "missed");
  const busy = news || notes.length > 0 || waiting.some(({ until }) => arrivedAt < until);
  const { stay, unfit } = await checkIn(
    desk,
    visitor,
    { cluster: cluster.name, visit, busy, news, holdFor: hosting.holdFor },
    notes,
  );
  if (unfit) throw new UserError(unfit, "conflict");
  if (!stay) return { mail: { againInMs: VAIN_AGAIN_MS }, useful: false };

  const answered = await takeReplies(desk, visitor);
  // What a handler that crashed has left.
  const abandoned = waiting.filter(({ until }) => until > 0 && until + MINUTE < arrivedAt);
  await Promise.all(abandoned.map((call) => removeCall(desk, call)));
  const listens = !visit.brief && (stay.holdMs > 0 || busy);
  const calls = listens ? await awaitCalls(desk, visitor, arrivedAt, stay.holdMs, hosting.pollMs) : undefined;
  return { mail: calls ? { calls } : { againInMs: stay.againInMs }, useful: answered || calls !== undefined };
}
