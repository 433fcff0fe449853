import type { QueueName } from "../shared/model/messages.ts";

/** A folder of functions/. One with the name of a queue handles that queue. */
export type HandlerName = QueueName | "api" | "agent" | "publish-events" | "prepare-table";

interface Handler {
  job: string;
  /** Every queue that it sends to, including by the timers of the records that it writes. */
  sends: QueueName[];
}

/**
 * Who sends what to whom. A message's type is the name of the handler that receives it.
 *
 * On AWS a function gets the address of, and the permission to send to, only the queues in its row. The tests confine
 * each handler in the same way, so a message that is missing here fails them. The table imports no handler, which
 * keeps each Lambda bundle to its own; runtime/handlers.ts gives each row its function.
 */
export const PIPELINE: Record<HandlerName, Handler> = {
  api: {
    job: "Validates a request, stores it and wakes the handlers that it concerns. Also answers reads",
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify", "finish-apply"],
  },
  "resolve-channel": {
    job: "Turns Plans, channels and a schedule into a target. A new target is a new rollout",
    sends: ["resolve-channel", "advance-rollout", "notify"],
  },
  "advance-rollout": {
    job: "Sorts clusters into stages, hands out slots, and decides how the rollout ends",
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify"],
  },
  "plan-cluster": {
    job: "Reads a whole cluster, runs the preflight, and writes a task for each node and Plan",
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify"],
  },
  "step-cluster": {
    job: "Moves a cluster's nodes through their steps",
    sends: ["advance-rollout", "plan-cluster", "step-cluster", "observe-cluster", "notify"],
  },
  "observe-cluster": {
    job: "Refreshes a cluster's inventory, and wakes the rollouts that a change concerns",
    sends: ["advance-rollout", "step-cluster", "observe-cluster", "notify"],
  },
  notify: {
    job: "Delivers events to an Upgrade's receivers, and keeps its alerts firing until their troubles are over",
    sends: ["notify"],
  },
  "analyse-rollout": {
    job: "Reads all clusters of a large rollout, and stores what `status` says of them as a whole",
    sends: [],
  },
  "finish-apply": {
    job: "Stores the rest of a large apply whose caller was killed",
    sends: ["finish-apply", "resolve-channel", "advance-rollout", "observe-cluster", "notify"],
  },
  sweep: {
    job: "Runs on a timer: sends a message for every overdue record, and prunes history",
    sends: [
      "resolve-channel",
      "advance-rollout",
      "step-cluster",
      "observe-cluster",
      "notify",
      "analyse-rollout",
      "finish-apply",
      "sweep",
    ],
  },
  agent: {
    job: "Hands calls to the agent of a cluster that cannot be dialled, and takes its replies",
    sends: ["observe-cluster"],
  },
  "cluster-events": {
    job: "On AWS only: takes cluster-changed events from the public queue",
    sends: ["observe-cluster"],
  },
  "publish-events": {
    job: "On AWS only: puts each new event of the audit trail on an EventBridge bus, from the table's stream",
    sends: [],
  },
  "prepare-table": {
    job: "On AWS only: stops a deployment whose settings do not fit the table, and turns the table's stream on",
    sends: [],
  },
};

/** The table as a Mermaid flowchart. A message that a handler sends to itself is dotted. */
export function pipelineDiagram(): string {
  const arrows = Object.entries(PIPELINE).flatMap(([from, { sends }]) =>
    sends.map((to) => `  ${from} ${from === to ? "-.->" : "-->"} ${to}`),
  );
  return ["flowchart LR", ...arrows].join("\n");
}
