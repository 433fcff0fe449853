import { isDeepStrictEqual } from "node:util";
import { NotAdmitted } from "../../../functions/agent/login.ts";
import { Agent, type AgentParts } from "../../../runtime/agent/agent.ts";
import { Signals } from "../../../shared/agent/signals.ts";
import type { Action } from "../../../shared/model/actions.ts";
import { mailSchema } from "../../../shared/model/agent/protocol.ts";
import { HOUR } from "../../../shared/time/clock.ts";
import { faultyClient, type Sender } from "../faulty-link.ts";
import { Worker } from "../worker.ts";
import type { Request } from "./office.ts";
import type { Station } from "./station.ts";

/** Runs the real agent until its worker dies. It stalls, crashes and has its actions land late as any worker does. */
export function startAgent(station: Station, name: string, onEnd: (refused: boolean) => void): Worker {
  const { agents, office, cluster, wire, token } = station;
  const { world, dice, odds } = agents;
  const worker = new Worker(world, name);
  const offMs = odds.strikes("agentClockOff", name) ? dice.between(-14 * HOUR, 14 * HOUR) : 0;
  worker.clock.now = () => world.timeline.now() + offMs;
  const open = new Set<Request>();
  let asked: { call: string; ask: unknown }[] = [];
  let refused = false;

  const visit: AgentParts["visit"] = (body) =>
    new Promise((resolve, reject) => {
      if (worker.dead) return;
      const request = { cluster: cluster.name, token, body: JSON.stringify(body), abandoned: false };
      open.add(request);
      wire.post(request, (response) =>
        worker.turn(() => {
          open.delete(request);
          if ("refusal" in response) return reject(response.refusal);
          if ("problem" in response) return resolve(response);
          const mail = mailSchema.parse(JSON.parse(response.body));
          if (mail.calls) asked = mail.calls.flatMap(({ id, asks }) => asks.map((ask) => ({ call: id, ask })));
          resolve(mail);
        }),
      );
    });

  // An action has been through JSON and a schema, so it is known by its content.
  const [calls, senders] = [new WeakMap<Action, string>(), new WeakMap<Action, Sender>()];
  const onSend = (action: Action): void =>
    void senders.set(action, office.log.sent(cluster.name, calls.get(action), action));
  const client = faultyClient(worker, cluster, (action) => senders.get(action), onSend);
  async function act(action: Action, expiresAt: number) {
    const place = asked.findIndex(({ ask }) => isDeepStrictEqual(ask, JSON.parse(JSON.stringify(action))));
    if (place < 0) world.sawError(name, new Error(`It was never asked for ${JSON.stringify(action)}`));
    calls.set(action, asked.splice(place, 1)[0].call);
    const outcome = await client.act(action, expiresAt);
    if (odds.strikes("agentKilledBeforeReplying", name)) worker.die();
    else station.onActed?.(action, worker);
    return outcome;
  }

  const watched = cluster.client();
  worker.onCrash = () => {
    watched.close();
    if (!wire.isDown && dice.chance(0.7)) for (const request of open) request.abandoned = true;
    onEnd(refused);
  };
  const log: AgentParts["log"] = (level, message) => {
    if (level === "error") world.sawError(name, new Error(message));
    if (!worker.dead) world.trace?.note(`${name}: ${message}`, message.startsWith("Asked"));
  };
  const signals = new Signals((ms, ring) => world.scheduler.after(ms, () => worker.dead || ring()));
  const own = { read: client.read, act };
  new Agent({ cluster: own, watched, visit, clock: worker.clock, signals, random: () => dice.fraction(), log })
    .run()
    .catch((error) => {
      refused = error instanceof NotAdmitted;
      if (!refused) world.sawError(name, error);
      worker.die();
    });
  return worker;
}
