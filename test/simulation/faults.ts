import type { Dice } from "./dice.ts";

/** Faults that strike at a call, with their odds at each call that they could strike. */
const ODDS = {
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

export type CallFault = keyof typeof ODDS;
export const CALL_FAULTS = Object.keys(ODDS);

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
  readonly struck: Counts = {};
  readonly #dice: Dice;
  readonly #onStrike: (name: string, where: string) => void;
  #odds: Partial<typeof ODDS> = {};

  constructor(dice: Dice, onStrike: (name: string, where: string) => void) {
    this.#dice = dice;
    this.#onStrike = onStrike;
  }

  begin(calm: boolean): void {
    const share = this.#dice.pick([0.15, 0.3, 0.3, 0.6]);
    for (const [name, odds] of Object.entries(ODDS)) {
      if (calm && !HARMLESS.includes(name)) continue;
      if (this.#dice.chance(share)) this.#odds[name] = odds * this.#dice.pick([0.5, 1, 1, 3]);
    }
  }

  end(): void {
    this.#odds = {};
  }

  strikes(name: CallFault, where: string): boolean {
    const odds = this.#odds[name];
    if (odds === undefined || !this.#dice.chance(odds)) return false;
    this.record(name, where);
    return true;
  }

  record(name: string, where: string): void {
    countIn(this.struck, name);
    this.#onStrike(name, where);
  }
}
