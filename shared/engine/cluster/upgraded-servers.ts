import { isChore } from "../../model/recipe.ts";
import type { Member } from "../../model/records/cluster-rollout.ts";
import type { Task } from "../../model/records/node-task.ts";
import { look, type Observing, together } from "../cluster-reader.ts";
import type { Situation } from "../context.ts";

// A server that is deleted after its upgrade is in no list of nodes that are down. So the cluster remembers its upgraded
// servers until its stage has passed, and planning fails one that has left.

type Servers = Member["upgradedServers"];

export function withUpgradedServers({ upgradedServers }: Member, tasks: Task[]): Servers {
  const added = tasks
    .filter(({ server, phase, part }) => server && phase === "Succeeded" && !isChore(part))
    .filter(({ uid }) => !upgradedServers?.some((known) => known.uid === uid))
    .map(({ node, uid }) => ({ name: node, uid }));
  return added.length > 0 ? [...(upgradedServers ?? []), ...added] : upgradedServers;
}

function serversOnTrial({ member, rollout }: Situation): NonNullable<Servers> {
  const passed = rollout.stages.some(({ name, passedAt }) => name === member.stage && passedAt !== undefined);
  return passed && member.planned?.verdict?.standing === "succeeded" ? [] : (member.upgradedServers ?? []);
}

export function isServerOnTrial(situation: Situation, { uid }: Task): boolean {
  return serversOnTrial(situation).some((server) => server.uid === uid);
}

/** Without those whose loss the new plan records. */
export function serversAfterPlanning(situation: Situation, tasks: Task[]): Servers {
  const present = new Set(tasks.flatMap(({ uid, phase }) => (phase === "Failed" || phase === "Skipped" ? [] : uid)));
  const kept = serversOnTrial(situation).filter(({ uid }) => present.has(uid));
  return kept.length > 0 ? kept : undefined;
}

export function* upgradedServerHasLeft(situation: Situation): Observing<boolean> {
  const servers = serversOnTrial(situation);
  const nodes = yield* together(servers.map(({ name }) => look({ kind: "node", name })));
  return servers.some(({ uid }, index) => nodes[index]?.uid !== uid);
}
