import type { Random } from "../random.ts";

/** Faults that occur at a call, each with its probability per call. */
export const CALL_FAULTS = {
  crashBeforeWrite: 0.008,
  crashAfterWrite: 0.008,
  crashBeforeAction: 0.02,
  crashAfterAction: 0.02,
  workerStalls: 0.002,
  deadlineNear: 0.4,
  callDelayed: 0.02,
  messageDuplicated: 0.08,
  messageLost: 0.05,
  messageLate: 0.08,
  messagesReordered: 0.5,
  writeReportedFailed: 0.015,
  staleIndex: 0.4,
  shortPage: 0.05,
  throttled: 0.002,
  clockSkew: 1,
  apiSlow: 0.01,
  apiStale: 0.03,
  readFails: 0.004,
  actionAnswerLost: 0.04,
  actionLandsLate: 0.05,
  webhookFails: 0.3,
};

export type CallFault = keyof typeof CALL_FAULTS;

/** Faults that may cost time, but must never fail a good release. */
export const HARMLESS = [
  ...["messageDuplicated", "messageLost", "messageLate", "messagesReordered", "staleIndex", "shortPage"],
  ...["callDelayed", "clockSkew", "webhookFails", "userLabelsNode"],
  ...["workloadScaled", "workloadRedeployed", "workloadDeleted"],
];

/** For scripted tests: failed calls and message faults at that rate. Crashes are rarer, since a restart takes time. */
export function heavyFaults(rate: number): Partial<typeof CALL_FAULTS> {
  const crash = rate / 8;
  return {
    ...{ messageLost: rate, messageDuplicated: rate, messageLate: rate },
    ...{ writeReportedFailed: rate, actionAnswerLost: rate, readFails: rate / 5, throttled: rate / 40 },
    ...{ crashBeforeWrite: crash, crashAfterWrite: crash, crashBeforeAction: rate, crashAfterAction: rate },
  };
}

/** What a simulated fault throws. Any other error out of a handler is the product's own. */
export class Injected extends Error {}

export type Counts = Record<string, number>;

export function countIn(counts: Counts, name: string, amount = 1): void {
  counts[name] = (counts[name] ?? 0) + amount;
}

/** Decides at each call whether a fault occurs, and counts all faults that were injected. */
export class Faults<Name extends string> {
  readonly injected: Counts = {};
  readonly #defaults: Record<Name, number>;
  readonly #random: Random;
  readonly #onInject: (name: string, where: string) => void;
  #probabilities: Partial<Record<Name, number>> = {};

  constructor(defaults: Record<Name, number>, random: Random, onInject: (name: string, where: string) => void) {
    this.#defaults = defaults;
    this.#random = random;
    this.#onInject = onInject;
  }

  /** Enables a random subset. With every fault at once, few rollouts would get anywhere. */
  enableSome(harmlessOnly = false): void {
    const share = this.#random.pick([0.15, 0.3, 0.3, 0.6]);
    for (const [name, probability] of Object.entries(this.#defaults)) {
      if (harmlessOnly && !HARMLESS.includes(name)) continue;
      if (this.#random.chance(share)) this.#probabilities[name] = probability * this.#random.pick([0.5, 1, 1, 3]);
    }
  }

  enable(probabilities: Partial<Record<Name, number>>): void {
    this.#probabilities = { ...probabilities };
  }

  end(): void {
    this.#probabilities = {};
  }

  occurs(name: Name, where: string): boolean {
    const probability = this.#probabilities[name];
    if (probability === undefined || !this.#random.chance(probability)) return false;
    this.record(name, where);
    return true;
  }

  record(name: string, where: string): void {
    countIn(this.injected, name);
    this.#onInject(name, where);
  }
}
