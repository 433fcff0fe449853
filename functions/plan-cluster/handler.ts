import { unlessAsleep } from "../../shared/agent/asleep.ts";
import { whenUnreachable } from "../../shared/engine/cluster/unreachable.ts";
import type { Witness } from "../../shared/engine/cluster-reader.ts";
import type { Situation } from "../../shared/engine/context.ts";
import { planCluster as layOutCluster, type Planned, stopped } from "../../shared/engine/planning/plan-cluster.ts";
import { keptOfSurvey } from "../../shared/engine/planning/survey.ts";
import type { Context } from "../../shared/handler-context.ts";
import { witnessOf } from "../../shared/kube/memoised-reader.ts";
import { sameData } from "../../shared/model/digest.ts";
import { ClusterError } from "../../shared/model/errors.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { isActive } from "../../shared/model/records/node-task.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER, TASK } from "../../shared/state/kinds.ts";
import { loadSituation, type MemberKey } from "../../shared/state/load-cluster-context.ts";
import { recordDecision } from "../../shared/state/record-decision.ts";
import { sighted, twinOf, withProblem } from "../../shared/state/refresh-inventory.ts";
import { withRevisions } from "../../shared/state/revisions.ts";
import { openRevisions } from "../../shared/state/sealed-urls.ts";
import { Batch, nudge, untilWritten } from "../../shared/state/transaction.ts";
import { observe } from "../observe.ts";

/** Planning sees all that the inventory needs. A write that loses its race is made up for by the next look. */
async function recordSighting(batch: Batch, cluster: ClusterRecord, seen: ClusterRecord): Promise<void> {
  const undated = ({ inventory, ...rest }: ClusterRecord): unknown => [rest, { ...inventory, at: 0 }];
  if (sameData(undated(seen), undated(cluster))) return;
  batch.put(CLUSTER, seen, cluster);
  await batch.commit();
}

/** Or else the fleet would list the versions from before a run, until its own next look. */
async function shareInventory(context: Context, { protections }: Situation, seen: ClusterRecord): Promise<void> {
  const fleets = protections?.cluster;
  if (!seen.fromRun || seen.problem || fleets?.uid === undefined || fleets.uid !== seen.uid) return;
  await recordSighting(new Batch(context), fleets, { ...fleets, inventory: seen.inventory });
}

async function planAndRecord(context: Context, situation: Situation, witness: Witness): Promise<boolean> {
  const { upgrade, cluster } = situation.member;
  const existing = await context.table.all(TASK, ranges.tasks(upgrade, cluster));
  let planned: Planned;
  try {
    const twin = await twinOf(context.table, situation.cluster, witness);
    planned = twin
      ? stopped(situation, existing, { standing: "failed", why: twin })
      : await observe(layOutCluster(situation, existing), witness);
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    const { reason, message } = error;
    const failed = existing.filter(({ phase }) => phase === "Failed");
    const later = { ...situation, now: context.clock.now(), active: existing.filter(isActive), failed };
    if (
      !(await recordDecision(context, situation, keptOfSurvey(situation, whenUnreachable(later, { reason, message }))))
    )
      return false;
    await recordSighting(
      new Batch(context),
      situation.cluster,
      withProblem(situation.cluster, { reason, message }, later.now),
    );
    return true;
  }
  const made = planned.changes.length > 0 ? (planned.made ?? []) : [];
  const answered = { ...planned, member: { ...planned.member, lostTo: undefined } };
  const decision = keptOfSurvey(situation, answered);
  if (!(await withRevisions(context, made, () => recordDecision(context, situation, decision)))) return false;
  const batch = new Batch(context);
  const { cluster: seen } = await sighted(batch, situation.cluster, witness);
  await recordSighting(batch, situation.cluster, seen);
  await shareInventory(context, situation, seen);
  if (planned.unresolved) await nudge(context, { type: "resolve-channel", upgrade, cluster });
  await nudge(context, { type: "step-cluster", upgrade, cluster });
  return true;
}

async function planIfAsked(context: Context, key: MemberKey): Promise<void> {
  await untilWritten(async () => {
    const situation = await loadSituation(context, key);
    if (!situation?.member.replan) return true;
    await openRevisions(context, situation.revisions);
    const written = await context.links.use(context, situation.cluster, (link) =>
      planAndRecord(context, situation, witnessOf(context, situation, link)),
    );
    return written || undefined;
  });
}

/** Only reads the cluster. Whether it may be read yet is decided by `step-cluster`, which alone asks for a plan. */
export function planCluster(context: Context, { upgrade, cluster }: MemberKey): Promise<void> {
  return unlessAsleep(context, { type: "step-cluster", upgrade, cluster }, planIfAsked(context, { upgrade, cluster }));
}
