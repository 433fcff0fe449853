import type { Message } from "../model/messages.ts";
import { outgoing, type State } from "../state/transaction.ts";
import { SECOND } from "../time/clock.ts";

/** The cluster's agent is not late, but takes no call until then. Nothing was sent. */
export class AgentAsleep extends Error {
  readonly wakesAt: number;

  constructor(wakesAt: number) {
    super("The agent dozes");
    this.wakesAt = wakesAt;
  }
}

/** A handler does not wait for an agent that dozes. It ends as if it had crashed, and has its message come again. */
export async function unlessAsleep({ queue, clock }: State, message: Message, handling: Promise<void>): Promise<void> {
  try {
    await handling;
  } catch (error) {
    if (!(error instanceof AgentAsleep)) throw error;
    await queue.send([outgoing(message, Math.max(0, error.wakesAt - clock.now()) + 2 * SECOND)]);
  }
}
