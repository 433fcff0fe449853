import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { strikeSometime } from "../timing.ts";
import type { User } from "../user.ts";
import type { Agents } from "./agents.ts";
import { AGENT_CALL_FAULTS } from "./odds.ts";
import type { Station } from "./station.ts";

/** Gives false if there was nothing for it to strike. */
type Mishap = (station: Station, agents: Agents, user: User) => unknown;

function addReplica(station: Station, { dice }: Agents): void {
  station.addReplica(dice.maybe(0.6, dice.pick(station.cluster.nodes()).name));
}

const MISHAPS: Record<string, Mishap> = {
  agentKilled: ({ running }, { dice }) => running.length > 0 && dice.pick(running).die(),
  secondAgent: addReplica,
  linkDown: ({ wire }, { dice }) => wire.drop(dice.between(1, dice.pick([8, 30, 200]) * SECOND), dice.chance(0.5)),
  linkDownLong: ({ wire }, { dice }) => wire.drop(dice.pick([dice.between(4 * MINUTE, HOUR), HOUR]), dice.chance(0.5)),
  lobbyFull({ office }, { dice, world }) {
    const seats = dice.pick([500, 1500]);
    const leave = office.crowd(seats);
    // Idle agents keep their seats for good, and those at work do not.
    if (leave && seats > 500) world.lasting(dice.between(2, 100) * SECOND, leave);
  },
  pausedWhileActionWaits({ office, wire, cluster }, { dice, world }, user) {
    let struck = false;
    office.log.onHazard.push((name, upgrade) => {
      if (struck || name !== cluster.name || world.healedAt !== undefined) return;
      struck = true;
      if (dice.chance(0.5)) office.stall(dice.between(3, 12) * SECOND);
      else wire.holdUpMs = dice.between(3, 30) * SECOND;
      void user.does({ kind: "pause", upgrade });
      world.lasting(dice.between(5, 60) * SECOND, () => void user.does({ kind: "resume", upgrade }));
    });
  },
};

export const AGENT_FAULTS = [...AGENT_CALL_FAULTS, ...Object.keys(MISHAPS), "agentDiesWithNode"];

/** Gives most clusters an agent, and lays down what is to befall the agents in the next `stormMs`. */
export function stageAgents(agents: Agents, users: User[], stormMs: number): void {
  const { world, dice } = agents;
  agents.odds.begin();
  for (const { home } of users) {
    for (const cluster of world.clusters) {
      if (agents.stations.length > 0 && dice.chance(0.2)) continue;
      const station = agents.addStation(home, cluster);
      station.wire.latencyMs = dice.pick([0, 0, 0, 0, 5, 5, 5, 40, 40, 150, 300, 500]);
      world.trace?.note(`${station.name} has an agent, ${station.wire.latencyMs} ms away`);
      addReplica(station, agents);
    }
  }
  for (let left = dice.pick([0, 1, 1, 2, 3, 5]); left > 0; left--) {
    const name = dice.pick([...Object.keys(MISHAPS), "agentKilled", "secondAgent", "linkDown"]);
    const station = dice.pick(agents.stations);
    const user = users.find(({ home }) => home === station.office.home);
    strikeSometime(world, stormMs, () => {
      if (MISHAPS[name](station, agents, user) === false) return false;
      return world.faults.record(name, station.name);
    });
  }
}
