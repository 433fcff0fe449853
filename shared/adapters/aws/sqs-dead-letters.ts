import { chunksOf } from "../../data/collections.ts";
import { MINUTE } from "../../time/clock.ts";
import {
  deleteMessages,
  MAX_BATCH,
  type Received,
  receiveMessages,
  sendMessages,
  showMessages,
  type Target,
} from "./sqs-calls.ts";

/** If the process dies with dead letters in hand, they come back after this. */
const HOLD_MS = MINUTE;
/** SQS may answer with nothing while it still has messages, so one such reply is not the end. */
const EMPTY_REPLIES = 2;

export interface DeadLetterQueue extends Target {
  waitSeconds: number;
}

/**
 * SQS shows messages only by handing them out. This takes up to `max`, oldest first, and afterwards makes visible
 * again those that `use` leaves in the map. Until then, nobody else sees them.
 */
async function holding<T>(
  dead: DeadLetterQueue,
  max: number,
  use: (letters: Received[], held: Map<string, Received>) => Promise<T>,
): Promise<T> {
  const held = new Map<string, Received>();
  try {
    for (let empty = 0; held.size < max && empty < EMPTY_REPLIES; ) {
      const before = held.size;
      const wanted = { max: max - before, visibilityMs: HOLD_MS, waitSeconds: dead.waitSeconds };
      for (const letter of await receiveMessages(dead, wanted)) held.set(letter.MessageId, letter);
      empty = held.size > before ? 0 : empty + 1;
    }
    const letters = [...held.values()].sort((a, b) => a.Attributes.SentTimestamp - b.Attributes.SentTimestamp);
    return await use(letters, held);
  } finally {
    await showMessages(dead, receiptsOf([...held.values()]), 0);
  }
}

function receiptsOf(letters: Received[]): string[] {
  return letters.map(({ ReceiptHandle }) => ReceiptHandle);
}

export function listDeadLetters(dead: DeadLetterQueue, max: number): Promise<Received[]> {
  return holding(dead, max, async (letters) => letters);
}

/** All are taken before any is sent, so one that dies again is not met again. A fault may double one, but loses none. */
export function redriveDeadLetters(dead: DeadLetterQueue, live: Target, max: number): Promise<number> {
  return holding(dead, max, async (letters, held) => {
    for (const batch of chunksOf(letters, MAX_BATCH)) {
      const messages = batch.map(({ Body }) => ({ body: Body }));
      await sendMessages(live, messages);
      await deleteMessages(dead, receiptsOf(batch));
      for (const { MessageId } of batch) held.delete(MessageId);
    }
    return letters.length;
  });
}
