import type { Key } from "../../shared/adapters/store.ts";
import { chunksOf } from "../../shared/data/collections.ts";
import { sameData } from "../../shared/data/digest.ts";
import type { Message, MessageOf } from "../../shared/model/messages.ts";
import { keys, messageForDueKey } from "../../shared/state/keys.ts";
import { ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { enqueue, paceOf, putRecord, type State } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { EMBEDDED_PACE } from "../../shared/time/pace.ts";
import { dueAnalyses } from "./analyses.ts";
import { BACKLOG, backlogKey, chooseSends, type Overdue } from "./backlog.ts";
import { prune } from "./prune.ts";

const PAGE = 500;
/** For one run of the handler. Another continues. */
const MAX_PAGES = 50;
/** A record that is only just due still has its own message on the way. */
const GRACE_MS = 5 * SECOND;
/** 10,000 clusters have about 14 due each minute. An invocation may get ten messages. */
const REFRESHES_PER_MESSAGE = 20;

type Wanted = (message: Message) => boolean;

/** The records that are due by then, oldest first. If there are too many, or time runs out, also where to continue. */
async function readDue(
  state: State,
  by: number,
  wanted: Wanted,
  from?: string,
): Promise<{ overdue: Overdue[]; rollouts: Key[]; after?: string }> {
  const overdue: Overdue[] = [];
  const rollouts: Key[] = [];
  let after = from;
  let pages = 0;
  do {
    const { entries, next } = await state.store.due(by, PAGE, after);
    for (const { key, due } of entries) {
      const message = messageForDueKey(key);
      if (message && wanted(message)) overdue.push({ message, due });
      if (message?.type === "advance-rollout") rollouts.push(key);
    }
    after = next;
  } while (after !== undefined && ++pages < MAX_PAGES && !state.timeIsUp?.());
  return { overdue, rollouts, after };
}

/** `advance-rollout` reads only the newest rollout. One that was replaced with its timer set would stay overdue. */
async function clearTimerIfReplaced(state: State, key: Key): Promise<void> {
  const rollout = await state.table.get(ROLLOUT, key);
  const upgrade = rollout && (await state.table.get(UPGRADE, keys.upgrade(rollout.upgrade)));
  if (rollout?.due === undefined || !upgrade) return;
  if (rollout.number < upgrade.newest || rollout.number <= upgrade.buried)
    await putRecord(state, ROLLOUT, { ...rollout, due: undefined }, rollout);
}

/** On AWS each message may cost an invocation, and most of those of an idle fleet are regular refreshes. */
function groupRefreshes(messages: Message[]): Message[] {
  const isRefresh = (message: Message): message is MessageOf<"observe-cluster"> =>
    message.type === "observe-cluster" && !message.fromRun;
  const groups = chunksOf(messages.filter(isRefresh), REFRESHES_PER_MESSAGE).flatMap(([first, ...others]) =>
    first ? { ...first, others: others.map(({ cluster }) => cluster) } : [],
  );
  return [...messages.filter((message) => !isRefresh(message)), ...groups];
}

async function send(state: State, messages: Message[]): Promise<void> {
  for (const chunk of chunksOf(messages, PAGE)) await enqueue(state, ...chunk);
}

/** Sends a message for every record that is due by then, whatever was sent before. */
export async function wakeDue(state: State, by: number, wanted: Wanted, from?: string): Promise<void> {
  const { overdue, after } = await readDue(state, by, wanted, from);
  await send(
    state,
    overdue.map(({ message }) => message),
  );
  if (after !== undefined) await wakeDue(state, by, wanted, after);
}

/** Makes up for lost messages and for waits longer than the queue's longest delay, then prunes history. */
export async function sweep(
  state: State,
  wanted: Wanted,
  options: { after?: string; part?: number; retentionMs?: number } = {},
): Promise<void> {
  const { part = 0 } = options;
  const now = state.clock.now();
  const backlog = await state.table.get(BACKLOG, backlogKey(part));
  const earlier = backlog?.batches ?? [];
  const { overdue, rollouts, after } = await readDue(state, now - GRACE_MS, wanted, options.after);
  const { messages, batches } = chooseSends(overdue, earlier, now);
  await send(state, paceOf(state) === EMBEDDED_PACE ? messages : groupRefreshes(messages));
  // After the messages, so that a crash repeats them. A conflict means that another sweep has just done the same.
  if (!sameData(batches, earlier)) await putRecord(state, BACKLOG, { part, batches }, backlog);
  for (const key of rollouts) await clearTimerIfReplaced(state, key);
  if (after !== undefined) return enqueue(state, { type: "sweep", after, part: part + 1 });
  await send(state, (await dueAnalyses(state)).filter(wanted));
  await prune(state, options.retentionMs);
}
