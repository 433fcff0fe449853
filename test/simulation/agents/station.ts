import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import type { Action } from "../../../shared/model/actions.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { Worker } from "../worker.ts";
import { startAgent } from "./agent-process.ts";
import type { Agents } from "./agents.ts";
import type { Office } from "./office.ts";
import { Wire } from "./wire.ts";

interface Replica {
  /** Absent for one that runs beside the cluster. */
  node?: string;
  worker?: Worker;
  /** It would only be refused again, so it waits for another. */
  refusedToken?: string;
  restarting?: boolean;
}

/** The agents that one cluster runs for one home, kept running as a Deployment keeps them. */
export class Station {
  readonly agents: Agents;
  readonly office: Office;
  readonly cluster: SandboxCluster;
  readonly name: string;
  readonly wire: Wire;
  /** What its Secret holds. */
  token: string | undefined;
  /** Called between an action and the reply that would tell of it. */
  onActed: ((action: Action, worker: Worker) => void) | undefined;
  readonly replicas: Replica[] = [];
  #started = 0;

  constructor(agents: Agents, office: Office, cluster: SandboxCluster) {
    this.agents = agents;
    this.office = office;
    this.cluster = cluster;
    this.name = `${office.home.name}.${cluster.name}`;
    this.wire = new Wire(agents, office, this.name, () => this.#tellChecker());
    cluster.client().watch(() => this.replicas.some(({ node }) => node) && this.#reconcileSoon());
  }

  get running(): Worker[] {
    return this.replicas.flatMap(({ worker }) => worker ?? []);
  }

  addReplica(node?: string): void {
    this.replicas.push({ node });
    this.#reconcileSoon();
  }

  /** One that runs keeps its old token until that is refused. */
  setToken(token: string): void {
    this.token = token;
    this.#reconcileSoon();
  }

  #reconcileSoon(): void {
    this.agents.world.scheduler.soon(() => {
      const nodes = this.cluster.nodes();
      for (const replica of this.replicas) {
        if (replica.node && !nodes.some(({ name }) => name === replica.node)) {
          replica.worker?.die();
          replica.node = this.agents.dice.pick(nodes).name;
        }
        if (nodes.some(({ name, ready }) => name === replica.node && !ready)) this.#goDown(replica);
        else if (!replica.worker && !replica.restarting && this.token !== replica.refusedToken) this.#start(replica);
      }
      this.#tellChecker();
    });
  }

  #goDown({ worker }: Replica): void {
    if (!worker) return;
    this.agents.world.faults.record("agentDiesWithNode", worker.name);
    worker.die();
  }

  #start(replica: Replica): void {
    const { token, agents } = this;
    const { dice, world } = agents;
    replica.worker = startAgent(this, `${this.name}.agent${++this.#started}`, (refused) => {
      world.trace?.note(`${replica.worker.name} has ${refused ? "been refused" : "died"}`);
      Object.assign(replica, { worker: undefined, restarting: true, refusedToken: refused ? token : undefined });
      this.#tellChecker();
      const ms = dice.between(0, dice.pick([1, 1, 10, 10, 80]) * SECOND);
      // On a node that flaps for good, the trouble never ends.
      if (!world.flapping.has(`${this.cluster.name}/${replica.node}`)) agents.troubleLasts(ms);
      world.scheduler.after(ms, () => {
        replica.restarting = false;
        this.#reconcileSoon();
      });
    });
  }

  #tellChecker(): void {
    const away = this.wire.isDown || this.running.length === 0;
    this.agents.world.checker.agentAway(this.office.home.name, this.cluster.name, away);
  }
}
