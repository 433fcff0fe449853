import { MAX_LONG_POLL_MS } from "../../../shared/model/agent/protocol.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { Agents } from "./agents.ts";
import type { ExchangeServer, Request, Response } from "./exchange-server.ts";

/** The real agent's request timeout. */
const REQUEST_MS = MAX_LONG_POLL_MS + 15 * SECOND;

/** The network between one cluster and one home. */
export class Network {
  /** Each way. */
  latencyMs = 0;
  /** The next reply that carries calls is delayed by this much. */
  nextCallDelayMs = 0;
  readonly #agents: Agents;
  readonly #server: ExchangeServer;
  readonly #name: string;
  readonly #onChange: () => void;
  #outages = 0;
  #refuses = false;

  constructor(agents: Agents, server: ExchangeServer, name: string, onChange: () => void) {
    this.#agents = agents;
    this.#server = server;
    this.#name = name;
    this.#onChange = onChange;
  }

  get isDown(): boolean {
    return this.#outages > 0;
  }

  /** Takes the network down: requests are refused at once, or else vanish. This can outlast the other faults. */
  drop(ms: number, refuses: boolean): void {
    const { world } = this.#agents;
    this.#outages++;
    this.#refuses = refuses;
    this.#onChange();
    this.#agents.disruptFor(ms);
    world.scheduler.after(ms, () => {
      world.trace?.note(`the network of ${this.#name} is back`);
      this.#outages--;
      this.#onChange();
    });
  }

  /** Calls back once. */
  post(request: Request, onResponse: (response: Response) => void): void {
    const { faults, random, world } = this.#agents;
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
      let extraMs = faults.occurs("replyHeldUp", this.#name) ? this.#randomDelay() : 0;
      if ("body" in response && response.body.includes('"calls"')) {
        extraMs += this.nextCallDelayMs;
        this.nextCallDelayMs = 0;
      }
      if (faults.occurs("replyLost", this.#name)) lose();
      else this.#carry(extraMs, () => end(response));
    };
    const lose = (): void => {
      if (random.chance(0.6)) this.#carry(0, () => end({ problem: "the connection was reset" }));
    };
    const deliver = (extraMs: number): void => this.#carry(extraMs, () => this.#server.receive(request, respond));

    if (this.isDown && this.#refuses) world.scheduler.soon(() => end({ problem: "the network is unreachable" }));
    else if (faults.occurs("requestLost", this.#name)) lose();
    else deliver(faults.occurs("requestHeldUp", this.#name) ? this.#randomDelay() : 0);
    // As if a proxy had retried it. The agent gets whichever reply comes first.
    if (faults.occurs("requestDuplicated", this.#name)) deliver(random.pick([0, this.#randomDelay()]));
  }

  #randomDelay(): number {
    const { random } = this.#agents;
    return random.between(SECOND, random.pick([4, 8, 20, 60, 300]) * SECOND);
  }

  #carry(extraMs: number, arrive: () => void): void {
    if (this.isDown) return;
    const { scheduler } = this.#agents.world;
    const unlessDown = (): void => void (this.isDown || arrive());
    if (extraMs > 0) this.#agents.disruptFor(extraMs);
    if (this.latencyMs + extraMs > 0) scheduler.after(this.latencyMs + extraMs, unlessDown);
    else scheduler.soon(unlessDown);
  }
}
