import type { HandlerContext } from "../../../shared/handler-context.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import { Dice } from "../dice.ts";
import type { Sender } from "../faulty-link.ts";
import type { Home } from "../home.ts";
import type { Worker } from "../worker.ts";
import type { World } from "../world.ts";
import { Odds } from "./odds.ts";
import { Office } from "./office.ts";
import { Station } from "./station.ts";

/** All of one seed's agents, and the homes' ends of their exchanges. */
export class Agents {
  readonly world: World;
  /** Its own, so that a seed has the same fleet and the same Upgrades as it has without agents. */
  readonly dice: Dice;
  readonly odds: Odds;
  readonly stations: Station[] = [];
  /** When the last outage, restart or held-up request is over. */
  troubledUntil = 0;
  readonly #offices = new Map<Home, Office>();

  constructor(world: World, seed: number) {
    this.world = world;
    this.dice = new Dice(~seed);
    this.odds = new Odds(world, this.dice);
  }

  officeOf(home: Home): Office {
    if (!this.#offices.has(home)) this.#offices.set(home, new Office(this, home));
    return this.#offices.get(home);
  }

  /** That home is to reach that cluster through an agent, from its import on. */
  addStation(home: Home, cluster: Station["cluster"]): Station {
    const station = new Station(this, this.officeOf(home), cluster);
    this.stations.push(station);
    return station;
  }

  /** Nothing, for a cluster that is dialled. */
  import(home: Home, api: Api, name: string, labels?: Record<string, string>): Promise<void> | undefined {
    const station = this.stations.find(({ office, cluster }) => office.home === home && cluster.name === name);
    return station && api.importAgent({ name, labels, grace: "0s" }).then(({ token }) => station.setToken(token));
  }

  /** Has a handler wait on its own process's bells. */
  equip(home: Home, worker: Worker, context: HandlerContext): HandlerContext {
    return { ...context, signals: this.officeOf(home).signalsOf(worker) };
  }

  /** Notes whose the calls are that are made with this context. */
  signing(home: Home, context: HandlerContext, sender: Sender): HandlerContext {
    const newId = (): string => {
      const id = context.newId();
      this.officeOf(home).log.senders.set(id, sender);
      return id;
    };
    return { ...context, newId };
  }

  troubleLasts(ms: number): void {
    this.troubledUntil = Math.max(this.troubledUntil, this.world.timeline.now() + ms);
  }
}
