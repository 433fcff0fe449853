import type { Condition } from "../../model/reasons.ts";
import { listOf } from "../../text/wording.ts";
import { isoTime } from "../../time/clock.ts";
import { type ClusterContext, revisionOf } from "../context.ts";
import { calendarGate } from "./gate.ts";

type Setting = Pick<ClusterContext, "now" | "upgrade" | "rollout" | "cluster" | "protections" | "revisions">;

/** What the calendar says of each of the rollout's Plans, whether or not that is what the cluster waits for now. */
export function calendarOf(setting: Setting): { closed: Condition[]; notes: string[] } {
  const gates = setting.rollout.plans.map(({ distribution, revision }) =>
    calendarGate(setting, distribution ? undefined : revisionOf(setting, revision).plan),
  );
  const closed = new Map(gates.flatMap((gate) => (gate.kind === "closed" ? [[gate.why.message, gate.why]] : [])));
  const closings = gates.flatMap((gate) => (gate.kind === "open" && gate.until !== undefined ? gate.until : []));
  const notes = closings.length > 0 ? [`Nodes can start until ${isoTime(Math.min(...closings))}.`] : [];
  return { closed: [...closed.values()], notes };
}

export function checkNotes({ upgrade }: Pick<ClusterContext, "upgrade">): string[] {
  const names = (upgrade.resource.spec.checks ?? []).map(({ name }) => name);
  return names.length > 0 ? [`Checked before and after each node: ${listOf(names, 10)}.`] : [];
}
