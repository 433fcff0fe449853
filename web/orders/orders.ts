import { type Receipt, receiptSchema } from "../../shared/model/api/replies.ts";
import type { Status } from "../../shared/model/api/views.ts";
import type { Reason } from "../../shared/model/reasons.ts";
import { call } from "../api/call.ts";
import { counted } from "../parts/numbers.ts";

/** An action, and what its giver confirms. */
export interface Order {
  verb: string;
  subject: string;
  effect: string;
  grave?: boolean;
  send(reason: string | undefined): Promise<Receipt>;
}

/** What was on the screen. If that has changed since, the server refuses the order. */
export type Addressee = Pick<Status, "upgrade" | "rollout" | "revision"> & { phase?: string };

export type Aim = { cluster: string; node?: string } | { failedWith: Reason | undefined; clusters: string[] };

function sender(
  operation: "pause" | "resume" | "abort" | "retry" | "skip",
  { upgrade, rollout, revision }: Addressee,
  aim?: Aim | { clusters: string[] } | { stage: string },
): Order["send"] {
  return (reason) => call(operation, { upgrade, rollout, revision, ...aim, reason }, receiptSchema);
}

function subjectOf(aim: Aim): string {
  if ("failedWith" in aim) return `what failed with ${aim.failedWith} (${counted(aim.clusters.length, "cluster")})`;
  return aim.node === undefined ? `cluster ${aim.cluster}` : `node ${aim.node} of ${aim.cluster}`;
}

export function approve({ upgrade, rollout, revision, targets }: Status, stage: string, clusters: number): Order {
  const versions = [...new Set(targets.map(({ version }) => version))].join(", ");
  return {
    verb: "Approve",
    subject: `stage ${stage}`,
    effect: `Its ${counted(clusters, "cluster")}, and any that join it, will be upgraded to ${versions} once the stages before it have passed. The approval holds for rollout ${rollout} only.`,
    send: (reason) => call("approve", { upgrade, rollout, revision, stage, reason }, receiptSchema),
  };
}

/** It names no rollout: whoever wants to stop an Upgrade also wants to stop its newest target. */
export function pause({ upgrade }: Addressee): Order {
  return {
    verb: "Pause",
    subject: `Upgrade ${upgrade}`,
    effect: "No node starts, one that is draining is uncordoned, and one whose upgrade has begun finishes.",
    send: sender("pause", { upgrade }),
  };
}

export function resume(to: Addressee): Order {
  return {
    verb: "Resume",
    subject: `Upgrade ${to.upgrade}`,
    effect: "Nodes start again, wherever windows and approvals allow it.",
    send: sender("resume", to),
  };
}

/** It names only the rollout, whose versions are what it stops. An edit or a failure meanwhile is no reason to go on. */
export function abort({ upgrade, rollout }: Addressee): Order {
  return {
    verb: "Abort",
    subject: `rollout ${rollout}`,
    effect: "No further node starts, and nothing is rolled back. Only a retry revives this version.",
    grave: true,
    send: sender("abort", { upgrade, rollout }),
  };
}

/** With a bare list of the failed clusters, it is for the whole rollout. */
export function retry(to: Addressee, aim: Aim | { clusters: string[] }): Order {
  const whole = to.rollout ? `rollout ${to.rollout}` : `Upgrade ${to.upgrade}`;
  return {
    verb: "Retry",
    subject: "failedWith" in aim || "cluster" in aim ? subjectOf(aim) : whole,
    effect:
      "What has failed is tried again, so remove the cause first. If the rollout was aborted or has failed, all of it goes on again, in every cluster.",
    grave: to.phase === "Aborted",
    send: sender("retry", to, aim),
  };
}

export function skip(to: Addressee, aim: Aim): Order {
  return {
    verb: "Skip",
    subject: subjectOf(aim),
    effect:
      "It stays as it is, cordoned or not. The rollout goes on without it, also if it had stopped for this failure.",
    grave: true,
    send: sender("skip", to, aim),
  };
}

export function skipStage(to: Addressee, stage: string): Order {
  return {
    verb: "Skip",
    subject: `stage ${stage}`,
    effect: `Later stages start although this one has not shown that the release is safe. That holds for rollout ${to.rollout} only.`,
    grave: true,
    send: sender("skip", to, { stage }),
  };
}
