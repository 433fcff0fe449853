import { type AvailableCommand, type Receipt, receiptSchema } from "../../shared/model/api/replies.ts";
import type { StageStatus, Status } from "../../shared/model/api/views.ts";
import type { Reason } from "../../shared/model/reasons.ts";
import { call } from "../api.ts";
import { formatCount, totalOf } from "../parts/status.tsx";

/** What a user can ask of a rollout or a cluster, with the text of its confirmation dialog. */
export interface Command {
  /** Its button is shown only while the server lists this. */
  action: AvailableCommand;
  verb: string;
  subject: string;
  effect: string;
  dangerous?: boolean;
  /** The label of a day that the dialog must ask for. */
  asksForDay?: string;
  send(reason: string | undefined, day: string): Promise<Receipt>;
}

/** What was on the screen. If that has changed since, the server refuses the command. */
type RolloutRef = Pick<Status, "upgrade" | "rollout" | "revision"> & { phase?: string };

type Selection = { cluster: string; node?: string } | { failedWith: Reason | undefined; clusters: string[] };

type Request = Pick<Command, "action" | "send">;

function request(
  operation: Exclude<AvailableCommand["operation"], "hold" | "unhold">,
  { upgrade, rollout, revision }: RolloutRef,
  selection?: Selection | { clusters: string[] } | { stage: string },
): Request {
  const input = { upgrade, rollout, revision, ...selection };
  return { action: { operation, ...input }, send: (reason) => call(operation, { ...input, reason }, receiptSchema) };
}

function subjectOf(selection: Selection): string {
  if ("failedWith" in selection)
    return `what failed with ${selection.failedWith} (${formatCount(selection.clusters.length, "cluster")})`;
  return selection.node === undefined
    ? `cluster ${selection.cluster}`
    : `node ${selection.node} of ${selection.cluster}`;
}

export function approve(status: Status, { name: stage, counts }: StageStatus): Command {
  const { rollout, targets } = status;
  const versions = [...new Set(targets.map(({ version }) => version))].join(", ");
  return {
    verb: "Approve",
    subject: `stage ${stage}`,
    effect: `Its ${formatCount(totalOf(counts), "cluster")}, and any that join it, will be upgraded to ${versions} once the stages before it have passed. The approval holds for rollout ${rollout} only.`,
    ...request("approve", status, { stage }),
  };
}

/** It names no rollout: whoever wants to stop an Upgrade also wants to stop its newest target. */
export function pause({ upgrade }: RolloutRef): Command {
  return {
    verb: "Pause",
    subject: `Upgrade ${upgrade}`,
    effect: "No node starts, one that is draining is uncordoned, and one whose upgrade has begun finishes.",
    ...request("pause", { upgrade }),
  };
}

export function resume(ref: RolloutRef): Command {
  return {
    verb: "Resume",
    subject: `Upgrade ${ref.upgrade}`,
    effect: "Nodes start again, wherever windows and approvals allow it.",
    ...request("resume", ref),
  };
}

/** It names no revision, so that an edit or a failure since the page was read cannot prevent the abort. */
export function abort({ upgrade, rollout }: RolloutRef): Command {
  return {
    verb: "Abort",
    subject: `rollout ${rollout}`,
    effect: "No further node starts, and each keeps the version that it has. Only a retry revives this version.",
    dangerous: true,
    ...request("abort", { upgrade, rollout }),
  };
}

/** With only a list of the failed clusters, it retries the whole rollout. */
export function retry(ref: RolloutRef, selection: Selection | { clusters: string[] }): Command {
  const whole = ref.rollout ? `rollout ${ref.rollout}` : `Upgrade ${ref.upgrade}`;
  return {
    verb: "Retry",
    subject: "failedWith" in selection || "cluster" in selection ? subjectOf(selection) : whole,
    effect:
      "What has failed is tried again, so remove the cause first. If the rollout was aborted or has failed, all of it goes on again, in every cluster.",
    dangerous: ref.phase === "Aborted",
    ...request("retry", ref, selection),
  };
}

export function skip(ref: RolloutRef, selection: Selection): Command {
  return {
    verb: "Skip",
    subject: subjectOf(selection),
    effect:
      "It stays as it is, cordoned or not. The rollout goes on without it, also if it had stopped for this failure.",
    dangerous: true,
    ...request("skip", ref, selection),
  };
}

export function skipStage(ref: RolloutRef, stage: string): Command {
  return {
    verb: "Skip",
    subject: `stage ${stage}`,
    effect: `Later stages start although this one has not shown that the release is safe. That holds for rollout ${ref.rollout} only.`,
    dangerous: true,
    ...request("skip", ref, { stage }),
  };
}

export function expedite(ref: RolloutRef, cluster: string): Command {
  return {
    verb: "Expedite",
    subject: `cluster ${cluster} in rollout ${ref.rollout}`,
    effect:
      "It takes its stage's next slot, even if the stages before have not shown that the release is safe. It still waits for its stage's approval, and for its windows and freezes.",
    dangerous: true,
    ...request("expedite", ref, { cluster }),
  };
}

export function hold(cluster: string): Command {
  return {
    verb: "Hold",
    subject: `cluster ${cluster}`,
    effect:
      "It keeps its version under every Upgrade, and its stages go on without it. A node whose upgrade has begun finishes. It catches up when the hold ends.",
    asksForDay: "Last day, in the cluster's time zone",
    action: { operation: "hold", cluster },
    send: (reason, until) => call("hold", { cluster, until, reason }, receiptSchema),
  };
}

export function unhold(cluster: string): Command {
  return {
    verb: "Unhold",
    subject: `cluster ${cluster}`,
    effect: "It catches up, as soon as its stages, windows and freezes allow.",
    action: { operation: "unhold", cluster },
    send: (reason) => call("unhold", { cluster, reason }, receiptSchema),
  };
}
