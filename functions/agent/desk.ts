import { type Signals, systemSignals } from "../../shared/agent/signals.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { State } from "../../shared/state/transaction.ts";

/** All that serving the agents takes. It reaches no cluster. */
export type Desk = State & Pick<HandlerContext, "vault" | "signals">;

export function signalsOf({ signals }: Desk): Signals {
  return signals ?? systemSignals;
}

/** How a home keeps an agent's request waiting for calls. */
export interface Hosting {
  /** 0 sends the agent off to doze. An attentive agent has had work lately. */
  holdFor(attentive: boolean): number;
  /** The longest between two looks for calls that rang no bell here. */
  pollMs: number;
}

/** Each moment of a hold is billed, and no bell rings from one function to another. */
export const LAMBDA_HOSTING: Hosting = { holdFor: (attentive) => (attentive ? 10_000 : 0), pollMs: 250 };
