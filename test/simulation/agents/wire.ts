import { LONGEST_HOLD_MS } from "../../../shared/model/agent/protocol.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { Agents } from "./agents.ts";
import type { Office, Request, Response } from "./office.ts";

/** As uplink.ts has it. */
const REQUEST_MS = LONGEST_HOLD_MS + 15 * SECOND;

/** The way from one cluster to one home. */
export class Wire {
  /** Each way. */
  latencyMs = 0;
  /** The next reply that has calls in it is held up for this long. */
  holdUpMs = 0;
  readonly #agents: Agents;
  readonly #office: Office;
  readonly #name: string;
  readonly #onChange: () => void;
  #outages = 0;
  #refuses = false;

  constructor(agents: Agents, office: Office, name: string, onChange: () => void) {
    this.#agents = agents;
    this.#office = office;
    this.#name = name;
    this.#onChange = onChange;
  }

  get isDown(): boolean {
    return this.#outages > 0;
  }

  /** Meanwhile a request is refused at once, or else vanishes. This outlasts the other faults, if it is long enough. */
  drop(ms: number, refuses: boolean): void {
    const { world } = this.#agents;
    this.#outages++;
    this.#refuses = refuses;
    this.#onChange();
    this.#agents.troubleLasts(ms);
    world.scheduler.after(ms, () => {
      world.trace?.note(`the link of ${this.#name} is back`);
      this.#outages--;
      this.#onChange();
    });
  }

  /** Calls back once. */
  post(request: Request, onResponse: (response: Response) => void): void {
    const { odds, dice, world } = this.#agents;
    let over = false;
    const end = (response: Response): void => {
      if (over) return;
      over = true;
      cancel();
      onResponse(response);
    };
    const cancel = world.scheduler.after(REQUEST_MS, () => {
      request.abandoned ||= !this.isDown;
      end({ problem: "it did not answer in time" });
    });
    const respond = (response: Response): void => {
      let extraMs = odds.strikes("replyHeldUp", this.#name) ? this.#aWhile() : 0;
      if ("body" in response && response.body.includes('"calls"')) {
        extraMs += this.holdUpMs;
        this.holdUpMs = 0;
      }
      if (odds.strikes("replyLost", this.#name)) lose();
      else this.#carry(extraMs, () => end(response));
    };
    const lose = (): void => {
      if (dice.chance(0.6)) this.#carry(0, () => end({ problem: "the connection was reset" }));
    };
    const deliver = (extraMs: number): void => this.#carry(extraMs, () => this.#office.receive(request, respond));

    if (this.isDown && this.#refuses) world.scheduler.soon(() => end({ problem: "the network is unreachable" }));
    else if (odds.strikes("requestLost", this.#name)) lose();
    else deliver(odds.strikes("requestHeldUp", this.#name) ? this.#aWhile() : 0);
    // As by a proxy that tries again. The agent gets whichever reply comes first.
    if (odds.strikes("requestDuplicated", this.#name)) deliver(dice.pick([0, this.#aWhile()]));
  }

  #aWhile(): number {
    const { dice } = this.#agents;
    return dice.between(SECOND, dice.pick([4, 8, 20, 60, 300]) * SECOND);
  }

  #carry(extraMs: number, arrive: () => void): void {
    if (this.isDown) return;
    const { scheduler } = this.#agents.world;
    const unlessDown = (): void => void (this.isDown || arrive());
    if (extraMs > 0) this.#agents.troubleLasts(extraMs);
    if (this.latencyMs + extraMs > 0) scheduler.after(this.latencyMs + extraMs, unlessDown);
    else scheduler.soon(unlessDown);
  }
}
