import { isDeepStrictEqual } from "node:util";
import { AgentUnauthorized } from "../../../functions/agent/handler.ts";
import { Agent, type AgentDependencies } from "../../../runtime/agent/agent.ts";
import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import { Signals } from "../../../shared/agent/signals.ts";
import type { Action } from "../../../shared/model/actions.ts";
import { pollResponseSchema } from "../../../shared/model/agent/protocol.ts";
import { HOUR, SECOND } from "../../../shared/time/clock.ts";
import { faultyClient, type Sender } from "../faults/faulty-client.ts";
import { Worker } from "../worker.ts";
import type { Agents } from "./agents.ts";
import type { ExchangeServer, Request } from "./exchange-server.ts";
import { Network } from "./network.ts";

/** Runs the real agent until its worker dies. It stalls, crashes and has its actions land late as any worker does. */
function startAgent(deployment: AgentDeployment, name: string, onEnd: (refused: boolean) => void): Worker {
  const { agents, server, cluster, network, token } = deployment;
  const { world, random, faults } = agents;
  const worker = new Worker(world, name, "agent");
  const offMs = faults.occurs("agentClockOff", name) ? random.between(-14 * HOUR, 14 * HOUR) : 0;
  worker.clock.now = () => world.timeline.now() + offMs;
  const open = new Set<Request>();
  let asked: { call: string; ask: unknown }[] = [];
  let refused = false;

  const poll: AgentDependencies["poll"] = (body) =>
    new Promise((resolve, reject) => {
      if (worker.dead) return;
      const request = { cluster: cluster.name, token, body: JSON.stringify(body), abandoned: false };
      open.add(request);
      network.post(request, (response) =>
        worker.schedule(() => {
          open.delete(request);
          if ("refusal" in response) return reject(response.refusal);
          if ("problem" in response) return resolve(response);
          const mail = pollResponseSchema.parse(JSON.parse(response.body));
          if (mail.calls) asked = mail.calls.flatMap(({ id, asks }) => asks.map((ask) => ({ call: id, ask })));
          for (const call of mail.calls ?? []) call.withinMs = world.sabotage.agentDeadlineMs ?? call.withinMs;
          resolve(mail);
        }),
      );
    });

  // The action was serialised and parsed on its way, so it is matched to its call by content.
  const [calls, senders] = [new WeakMap<Action, string>(), new WeakMap<Action, Sender>()];
  const onSend = (action: Action): void =>
    void senders.set(action, server.log.sent(cluster.name, calls.get(action), action));
  const client = faultyClient(worker, cluster, (action) => senders.get(action), onSend);
  async function act(action: Action, expiresAt: number) {
    const place = asked.findIndex(({ ask }) => isDeepStrictEqual(ask, JSON.parse(JSON.stringify(action))));
    if (place < 0) world.sawError(name, new Error(`It was never asked for ${JSON.stringify(action)}`));
    calls.set(action, asked.splice(place, 1)[0].call);
    const outcome = await client.act(action, expiresAt);
    if (faults.occurs("agentKilledBeforeReplying", name)) worker.die();
    else deployment.onActed?.(action, worker);
    return outcome;
  }

  const watched = cluster.client();
  worker.onCrash = () => {
    watched.close();
    if (!network.isDown && random.chance(0.7)) for (const request of open) request.abandoned = true;
    onEnd(refused);
  };
  const log: AgentDependencies["log"] = (level, message) => {
    if (level === "error") world.sawError(name, new Error(message));
    if (!worker.dead) world.trace?.note(`${name}: ${message}`, level === "info");
  };
  const signals = new Signals((ms, fire) => world.scheduler.after(ms, () => worker.dead || fire()));
  const own = { read: client.read, act };
  new Agent({ cluster: own, watched, poll, clock: worker.clock, signals, random: () => random.fraction(), log })
    .run()
    .catch((error) => {
      refused = error instanceof AgentUnauthorized;
      if (!refused) world.sawError(name, error);
      worker.die();
    });
  return worker;
}

interface Replica {
  /** Absent for one that runs beside the cluster. */
  node?: string;
  worker?: Worker;
  /** It would be refused again with this token, so it waits for a new one. */
  refusedToken?: string;
  restarting?: boolean;
}

/** The agents that one cluster runs for one home, kept running as a Deployment keeps them. */
export class AgentDeployment {
  readonly agents: Agents;
  readonly server: ExchangeServer;
  readonly cluster: SandboxCluster;
  readonly name: string;
  readonly network: Network;
  /** What its Secret holds. */
  token: string | undefined;
  /** Called after an action, before the agent replies. */
  onActed: ((action: Action, worker: Worker) => void) | undefined;
  readonly replicas: Replica[] = [];
  #started = 0;

  constructor(agents: Agents, server: ExchangeServer, cluster: SandboxCluster) {
    this.agents = agents;
    this.server = server;
    this.cluster = cluster;
    this.name = `${server.home.name}.${cluster.name}`;
    this.network = new Network(agents, server, this.name, () => this.#tellChecker());
    cluster.client().watch(() => this.replicas.some(({ node }) => node) && this.#reconcileSoon());
  }

  get running(): Worker[] {
    return this.replicas.flatMap(({ worker }) => worker ?? []);
  }

  addReplica(node?: string): void {
    this.replicas.push({ node });
    this.#reconcileSoon();
  }

  /** A running agent keeps its old token until that is refused. */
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
          replica.node = this.agents.random.pick(nodes).name;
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
    const { random, world } = agents;
    replica.worker = startAgent(this, `${this.name}.agent${++this.#started}`, (refused) => {
      world.trace?.note(`${replica.worker.name} has ${refused ? "been refused" : "died"}`);
      Object.assign(replica, { worker: undefined, restarting: true, refusedToken: refused ? token : undefined });
      this.#tellChecker();
      const ms = random.between(0, random.pick([1, 1, 10, 10, 80]) * SECOND);
      // On a node that flaps permanently, the restarts never end.
      if (!world.flapping.has(`${this.cluster.name}/${replica.node}`)) agents.disruptFor(ms);
      world.scheduler.after(ms, () => {
        replica.restarting = false;
        this.#reconcileSoon();
      });
    });
  }

  #tellChecker(): void {
    const away = this.network.isDown || this.running.length === 0;
    this.agents.world.checker.agentAway(this.server.home.name, this.cluster.name, away);
  }
}
