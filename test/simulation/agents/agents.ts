import type { HandlerContext } from "../../../shared/handler-context.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import type { Sender } from "../faults/faulty-client.ts";
import type { Home } from "../home.ts";
import { Random } from "../random.ts";
import type { Worker } from "../worker.ts";
import type { World } from "../world.ts";
import { AgentDeployment } from "./deployment.ts";
import { ExchangeServer } from "./exchange-server.ts";
import { Odds } from "./faults.ts";

/** All of one seed's agents, and the homes' ends of their exchanges. */
export class Agents {
  readonly world: World;
  /** Its own, so that a seed has the same fleet and the same Upgrades as it has without agents. */
  readonly random: Random;
  readonly probability: Odds;
  readonly deployments: AgentDeployment[] = [];
  /** When the last outage, restart or held-up request is over. */
  disruptedUntil = 0;
  readonly #servers = new Map<Home, ExchangeServer>();

  constructor(world: World, seed: number) {
    this.world = world;
    this.random = new Random(~seed);
    this.probability = new Odds(world, this.random);
  }

  serverOf(home: Home): ExchangeServer {
    if (!this.#servers.has(home)) this.#servers.set(home, new ExchangeServer(this, home));
    return this.#servers.get(home);
  }

  /** That home is to reach that cluster through an agent, from its import on. */
  addDeployment(home: Home, cluster: AgentDeployment["cluster"]): AgentDeployment {
    const deployment = new AgentDeployment(this, this.serverOf(home), cluster);
    this.deployments.push(deployment);
    return deployment;
  }

  /** Nothing, for a cluster that is dialled. */
  import(home: Home, api: Api, name: string, labels?: Record<string, string>): Promise<void> | undefined {
    const deployment = this.deployments.find(({ server, cluster }) => server.home === home && cluster.name === name);
    return deployment && api.importAgent({ name, labels, grace: "0s" }).then(({ token }) => deployment.setToken(token));
  }

  /** Has a handler wait on its own process's bells. */
  withSignals(home: Home, worker: Worker, context: HandlerContext): HandlerContext {
    return { ...context, signals: this.serverOf(home).signalsOf(worker) };
  }

  /** Notes whose the calls are that are made with this context. */
  recordingSender(home: Home, context: HandlerContext, sender: Sender): HandlerContext {
    const newId = (): string => {
      const id = context.newId();
      this.serverOf(home).log.senders.set(id, sender);
      return id;
    };
    return { ...context, newId };
  }

  disruptFor(ms: number): void {
    this.disruptedUntil = Math.max(this.disruptedUntil, this.world.timeline.now() + ms);
  }
}
