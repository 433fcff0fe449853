import type { Why } from "../../model/reasons.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../model/records/cluster-record.ts";
import {
  isFinal,
  isStageName,
  LEFT,
  type Member,
  NO_STAGE,
  NOT_IMPORTED,
  type Standing,
} from "../../model/records/cluster-rollout.ts";
import { type Rollout, slotPool } from "../../model/records/rollout.ts";
import { documentFor, type UpgradeRecord, usesRunCluster } from "../../model/records/upgrade-record.ts";
import { settle } from "../cluster/settle.ts";
import { matches } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";
import { inCaseLost } from "../timing.ts";
import { clusterDeleted } from "./stage-gate.ts";

export interface Enrolment {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  cluster: ClusterRecord;
}

/** The fleet and a run may each have a record of one name, and an Upgrade goes by only one of the two. */
export function isRecordFor(upgrade: UpgradeRecord, { name, fromRun = false }: ClusterRecord): boolean {
  return fromRun === usesRunCluster(upgrade, name);
}

/** `run --imported` means the clusters that were imported when it was given. */
export function cameAfterRun({ run, appliedAt }: UpgradeRecord, { fromRun, importedAt }: ClusterRecord): boolean {
  return run !== undefined && !fromRun && importedAt !== undefined && importedAt > appliedAt;
}

/** A cluster's stage, or nothing if the Upgrade does not select it. */
export function stageOf(
  upgrade: UpgradeRecord,
  scope: string[] | undefined,
  cluster: ClusterRecord,
): string | undefined {
  const { spec } = upgrade.resource;
  const labels = labelsOf({ name: cluster.name, labels: documentFor(upgrade, cluster.name)?.labels ?? cluster.labels });
  if (!isRecordFor(upgrade, cluster) || cameAfterRun(upgrade, cluster)) return undefined;
  if (cluster.deletedAt !== undefined || scope?.includes(cluster.name) === false) return undefined;
  if (!matches(spec.clusters, labels)) return undefined;
  return stagesOf(spec).find(({ clusters }) => matches(clusters ?? {}, labels))?.name ?? NO_STAGE;
}

/** Has `step-cluster` look at it now, with a timer in case that message is lost. */
export function woken(member: Member, now: number, standing: Standing = member.standing): Member {
  if (standing === member.standing) return { ...member, due: Math.min(member.due ?? Infinity, inCaseLost(now)) };
  const why = standing === "rechecking" ? member.why : undefined;
  return settle(member, now, { standing, why, checkAt: inCaseLost(now) });
}

/** With a node in progress it is only told, and becomes Skipped once that node is seen through. */
export function dropped(member: Member, why: Why, now: number): Member {
  const told = { ...member, dropped: why };
  return member.slot ? woken(told, now) : settle(told, now, { standing: "skipped", why });
}

/** To be planned again, and not to count as finished until then. */
export function lookedAtAgain(member: Member, now: number): Member {
  const marked = { ...member, replan: true };
  if (member.dropped) return member;
  if (!isFinal(member.standing)) return marked;
  return woken(marked, now, member.standing === "failed" ? "rechecking" : "looking");
}

/** Or else each new rollout of a release that kills clusters would be allowed to kill as many again. */
function lostToSameRelease({ standing, lostTo }: Member, { plans }: Rollout): boolean {
  const failed = standing === "failed" || standing === "rechecking";
  return failed && plans.some(({ name, version }) => name === lostTo?.plan && version === lostTo.version);
}

/** A slot, with its Lease, passes from one rollout to the next. */
function joined({ now, rollout, cluster }: Enrolment, stage: string, old: Member | undefined): Member {
  const fresh: Member = {
    ...{ upgrade: rollout.upgrade, cluster: cluster.name, fromRun: cluster.fromRun, rollout: rollout.number, stage },
    ...{ standing: "waiting", since: now, look: rollout.look, replan: true },
  };
  if (old && lostToSameRelease(old, rollout)) {
    return woken({ ...fresh, why: old.why, lostTo: old.lostTo }, now, "rechecking");
  }
  if (!old?.slot) return fresh;
  const { lease, unreachableSince, reachableSince } = old;
  const slot = { stage: old.slot.stage, pool: slotPool(rollout) };
  return woken({ ...fresh, slot, lease, unreachableSince, reachableSince }, now, "running");
}

function inNoStage({ upgrade, cluster }: Enrolment): Why {
  return {
    reason: "NoStage",
    message: `Upgrade ${upgrade.resource.metadata.name} selects cluster ${cluster.name}, but none of its stages does. Label the cluster, or add a last stage with no selector.`,
  };
}

export function notImported(cluster: string): Why {
  return {
    reason: "NotImported",
    message: `Cluster ${cluster} is declared, and has no credential yet. To import it: fleetroll import ${cluster} --kubeconfig FILE`,
  };
}

function leaving({ upgrade, cluster }: Enrolment): Why {
  if (cluster.deletedAt !== undefined) return clusterDeleted(cluster.name);
  const { name } = upgrade.resource.metadata;
  return { reason: "NotSelected", message: `Upgrade ${name} no longer selects cluster ${cluster.name}.` };
}

/** What a cluster is to this rollout. The very member that was given, if nothing changes. */
export function enrol(enrolment: Enrolment, member: Member | undefined): Member | undefined {
  const { now, upgrade, rollout, cluster } = enrolment;
  if ((member && member.rollout > rollout.number) || !isRecordFor(upgrade, cluster)) return member;
  const stage = stageOf(upgrade, rollout.scope, cluster);
  const current = member?.rollout === rollout.number ? member : undefined;
  if (stage === undefined) {
    return !current || current.stage === LEFT ? member : dropped({ ...current, stage: LEFT }, leaving(enrolment), now);
  }
  const outside = (stage: string, why: Why): Member =>
    current?.stage === stage ? current : dropped({ ...(current ?? joined(enrolment, stage, member)), stage }, why, now);
  if (!isImported(cluster)) return outside(NOT_IMPORTED, notImported(cluster.name));
  if (stage === NO_STAGE) return outside(NO_STAGE, inNoStage(enrolment));
  if (!current || !isStageName(current.stage)) return joined(enrolment, stage, member);
  const { fromRun } = cluster;
  const placed = current.stage === stage && current.fromRun === fromRun ? current : { ...current, stage, fromRun };
  return placed.look === rollout.look ? placed : lookedAtAgain({ ...placed, look: rollout.look }, now);
}

/** Whether an edit to its Upgrade or its Cluster can change what this member does next. */
export function heedsEdits(member: Member, upgrade: UpgradeRecord): boolean {
  if (member.standing === "waiting" || member.standing === "halted") return false;
  const { stages } = upgrade.resource.spec;
  const soaks = stages?.some(({ name, soak }) => name === member.stage && soak !== undefined);
  return !isFinal(member.standing) || (member.standing === "succeeded" && soaks === true);
}
