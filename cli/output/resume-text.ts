import type { ClusterStatus, Status } from "../../shared/model/api/views.ts";
import { listOf } from "../../shared/text/wording.ts";
import { isMidStep } from "./status-text.ts";

type Stop = "interrupted" | "timed-out";

const MAX_NAMED = 20;

function midStep(clusters: ClusterStatus[]): string[] {
  return clusters.flatMap(({ name, nodes }) =>
    nodes.filter(isMidStep).map((node) => `${name}/${node.name} (${node.phase})`),
  );
}

export function stoppedText(how: Stop): string {
  return how === "interrupted" ? "Interrupted." : "The timeout has run out.";
}

export function howToResume(how: Stop, statuses: Status[], workedHere: boolean): string[] {
  const stopped = stoppedText(how);
  const unfinished = statuses.filter(({ ended }) => !ended);
  if (!workedHere) {
    const commands = unfinished.map(({ upgrade }) => `fleetroll status ${upgrade} --watch`);
    return [`${stopped} The rollout goes on without this command. To follow it: ${commands.join("; ")}`];
  }
  const busy = unfinished.filter(({ clusters }) => midStep(clusters).length > 0);
  if (busy.length === 0) return [`${stopped} No node is mid-step. To resume, run the same command again.`];
  const nodes = midStep(busy.flatMap(({ clusters }) => clusters));
  const aborts = busy.map(({ upgrade }) => `fleetroll abort ${upgrade}`);
  return [
    `${stopped} Mid-step: ${listOf(nodes, MAX_NAMED)}. A Job that has started goes on, and a cordon stays.`,
    `To resume, run the same command again. To give the nodes back instead: ${aborts.join("; ")}`,
  ];
}

/** A warning about the nodes in progress outside the clusters that are named now. */
export function leftMidStep(statuses: Status[], named: string[]): string[] {
  const nodes = midStep(statuses.flatMap(({ clusters }) => clusters).filter(({ name }) => !named.includes(name)));
  if (nodes.length === 0) return [];
  return [
    `An earlier run left ${listOf(nodes, MAX_NAMED)} mid-step, and perhaps cordoned. This one changes nothing there. To finish it, repeat that run afterwards.`,
  ];
}
