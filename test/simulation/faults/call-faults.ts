import type { Random } from "../random.ts";

/** Faults that strike at a call, with their odds at each call that they could strike. */
const PROBABILITIES = {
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

export type CallFault = keyof typeof PROBABILITIES;
export const CALL_FAULTS = Object.keys(PROBABILITIES);

/** What may cost time, and must never fail a good release. */
export const HARMLESS = [
  ...["messageDuplicated", "messageLost", "messageLate", "messagesReordered", "staleIndex", "shortPage"],
  ...["callDelayed", "clockSkew", "webhookFails", "userLabelsNode"],
  ...["workloadScaled", "workloadRedeployed", "workloadDeleted"],
];

/** What a simulated fault throws. Any other error out of a handler is the product's own. */
export class Injected extends Error {}

export type Counts = Record<string, number>;

export function countIn(counts: Counts, name: string, amount = 1): void {
  counts[name] = (counts[name] ?? 0) + amount;
}

/** Each seed has only some of the faults, so that its rollouts still get somewhere. */
export class Faults {
  readonly injected: Counts = {};
  readonly #random: Random;
  readonly #onInject: (name: string, where: string) => void;
  #probability: Partial<typeof PROBABILITIES> = {};

  constructor(random: Random, onInject: (name: string, where: string) => void) {
    this.#random = random;
    this.#onInject = onInject;
  }

  begin(harmlessOnly: boolean): void {
    const share = this.#random.pick([0.15, 0.3, 0.3, 0.6]);
    for (const [name, probability] of Object.entries(PROBABILITIES)) {
      if (harmlessOnly && !HARMLESS.includes(name)) continue;
      if (this.#random.chance(share)) this.#probability[name] = probability * this.#random.pick([0.5, 1, 1, 3]);
    }
  }

  end(): void {
    this.#probability = {};
  }

  occurs(name: CallFault, where: string): boolean {
    const probability = this.#probability[name];
    if (probability === undefined || !this.#random.chance(probability)) return false;
    this.record(name, where);
    return true;
  }

  record(name: string, where: string): void {
    countIn(this.injected, name);
    this.#onInject(name, where);
  }
}
