import { standing } from "../../model/version.ts";
import type { Observing } from "../observing.ts";
import { hazardOf } from "./hazards.ts";
import { blockedBy, giveBack, holdOn, type Move, soon, type Turn } from "./turn.ts";

/** What to do instead, when a node that is still untouched may not be cordoned or get its upgrade Job now. */
export function* insteadOfDisturbing(turn: Turn): Observing<Move | undefined> {
  const { task, node, gate, now, work } = turn;
  if (gate.kind === "closed") return giveBack(task, gate.why, now);
  if (gate.kind === "hold") return holdOn(task, now);
  const target = task.run.kubernetes ? task.version : undefined;
  if (target !== undefined && standing(node.kubeletVersion, target) !== "older") {
    const message = `Node ${node.name} has come to run ${node.kubeletVersion} by other means.`;
    return giveBack(task, { reason: "AlreadyNewer", message }, now);
  }
  const hazard = yield* hazardOf(node, target);
  if (!hazard) return undefined;
  const restarting = work.active.some((other) => other.node === hazard.node && other.run.touched);
  if (!restarting) return giveBack(task, hazard, now);
  const message = `Node ${node.name} waits for server ${hazard.node} to come back from its own upgrade.`;
  return blockedBy(task, { reason: "NodeNotReady", message }, { checkAt: soon(turn) });
}
