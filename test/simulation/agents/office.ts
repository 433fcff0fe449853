import { Allowances } from "../../../functions/agent/allowance.ts";
import { type Desk, LAMBDA_HOSTING } from "../../../functions/agent/desk.ts";
import { exchange } from "../../../functions/agent/exchange.ts";
import { clusterOf, NotAdmitted } from "../../../functions/agent/login.ts";
import { LongPolls } from "../../../runtime/embedded/serve/long-polls.ts";
import { Signals } from "../../../shared/agent/signals.ts";
import { visitSchema } from "../../../shared/model/agent/protocol.ts";
import { createTable } from "../../../shared/state/table.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { Home } from "../home.ts";
import type { Worker } from "../worker.ts";
import type { Agents } from "./agents.ts";
import { CallLog } from "./call-log.ts";

export interface Request {
  cluster: string;
  token: string;
  body: string;
  /** The agent has given it up, and its connection's end has got through. */
  abandoned: boolean;
}

export type Response = { body: string } | { problem: string } | { refusal: Error };

/** `serve`, or one instance of the agents' function. */
interface Clerk {
  worker: Worker;
  desk: Desk;
  allowances: Allowances;
  longPolls?: LongPolls;
  /** Each breaks the connection of a request that is open. */
  resets: Set<() => void>;
}

/** One home's end of the exchange. It does what route.ts does, without HTTP. */
export class Office {
  readonly home: Home;
  readonly log: CallLog;
  readonly #agents: Agents;
  readonly #signals = new WeakMap<Worker, Signals>();
  readonly #idle: Clerk[] = [];
  #serve: Clerk | undefined;
  #stalledUntil = 0;

  constructor(agents: Agents, home: Home) {
    this.#agents = agents;
    this.home = home;
    this.log = new CallLog(home.world);
  }

  /** No bell rings from one process to another. */
  signalsOf(worker: Worker): Signals {
    const { scheduler } = worker.world;
    if (!this.#signals.has(worker)) this.#signals.set(worker, new Signals((ms, ring) => scheduler.after(ms, ring)));
    return this.#signals.get(worker);
  }

  /** The home is embedded, and this process is now its `serve`. */
  servedBy(worker: Worker): void {
    this.#serve = { ...this.#clerkOf(worker), longPolls: new LongPolls(this.signalsOf(worker)) };
  }

  /** Other clusters' agents take that many seats, until the result is called. Nothing, unless `serve` runs. */
  crowd(seats: number): (() => void) | undefined {
    const longPolls = this.#serve?.longPolls;
    if (!longPolls) return undefined;
    let leave: () => void;
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    for (let seat = 0; seat < seats; seat++) void longPolls.host("other", async ({ holdFor }) => holdFor(true) && left);
    return leave;
  }

  /** For that long the table's answers reach the handlers, and not the exchanges. */
  stall(ms: number): void {
    this.#stalledUntil = this.home.world.timeline.now() + ms;
  }

  /** It may never answer, as when a machine dies. */
  receive(request: Request, respond: (response: Response) => void): void {
    const clerk = this.#serve ?? this.#idle.pop() ?? this.#clerkOf(this.home.newWorker("exchange"));
    const reset = (): void => respond({ problem: "the connection was reset" });
    if (clerk.worker.dead) {
      reset();
      return;
    }
    clerk.resets.add(reset);
    void this.#answer(clerk, request).then((response) => {
      if (clerk.worker.dead) return;
      clerk.resets.delete(reset);
      if (!clerk.longPolls) this.#idle.push(clerk);
      respond(response);
    });
  }

  async #answer({ worker, desk, allowances, longPolls }: Clerk, request: Request): Promise<Response> {
    const { cluster: name, token, body } = request;
    const admitted = () => clusterOf(desk, name, token);
    try {
      const cluster = await admitted();
      if (!allowances.spend(name)) return { problem: "it calls too often" };
      const visit = visitSchema.parse(JSON.parse(body));
      // A function is not told that its caller has gone.
      const visitor = { cluster, admitted, visit, hasLeft: () => longPolls !== undefined && request.abandoned };
      const { mail, useful } = await (longPolls
        ? longPolls.host(name, (hosting) => exchange(desk, hosting, visitor))
        : exchange(desk, LAMBDA_HOSTING, visitor));
      if (useful) allowances.refund(name);
      for (const { id } of mail.calls ?? []) this.log.handedOver(name, id);
      return { body: JSON.stringify(mail) };
    } catch (error) {
      if (error instanceof NotAdmitted) return { refusal: error };
      worker.world.sawError(`${worker.name}, at an exchange,`, error);
      return { problem: "the server has failed" };
    }
  }

  #clerkOf(worker: Worker): Clerk {
    const { dice, odds } = this.#agents;
    const { scheduler, timeline } = worker.world;
    const context = this.home.contextOf(worker);
    const resets = new Set<() => void>();
    const { onCrash } = worker;
    worker.onCrash = () => {
      onCrash();
      if (dice.chance(0.8)) for (const reset of resets) reset();
    };
    const pause = (ms: number) => new Promise<void>((resolve) => scheduler.after(ms, resolve));
    const faulty =
      (call) =>
      async (...args) => {
        const result = await call(...args);
        if (timeline.now() < this.#stalledUntil) await pause(this.#stalledUntil - timeline.now());
        if (odds.strikes("exchangeCrashes", worker.name)) worker.die();
        else if (odds.strikes("exchangeStalls", worker.name))
          await pause(dice.between(SECOND, dice.pick([8, 8, 30, 150]) * SECOND));
        return worker.dead ? new Promise(() => {}) : result;
      };
    const { get, query, transact } = context.store;
    const store = { ...context.store, get: faulty(get), query: faulty(query), transact: faulty(transact) };
    const desk = { ...context, store, table: createTable(store), signals: this.signalsOf(worker) };
    return { worker, desk, allowances: new Allowances(worker.clock), resets };
  }
}
