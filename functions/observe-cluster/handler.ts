import { ClusterError } from "../../shared/model/errors.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { afterClusterChange, expiryWarning, nextLookAt } from "../../shared/rules/cluster/upkeep.ts";
import { stageOf } from "../../shared/rules/rollout/enrolment.ts";
import { endOf } from "../../shared/rules/rollout/stage-gate.ts";
import { Batch, type State, untilWritten } from "../../shared/state/batch.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, MEMBER, ROLLOUT, UPGRADE } from "../../shared/state/kinds.ts";
import { putMember } from "../../shared/state/members.ts";
import type { Context } from "../context.ts";
import { enrolEverywhere } from "../enrol.ts";
import { sighted, withProblem } from "../sighting.ts";
import { forgetCluster } from "./forget-cluster.ts";

/** Each transaction can hold only so many. */
const MOST_NOTIFIED = 40;

async function look(context: Context, batch: Batch, cluster: ClusterRecord): Promise<ClusterRecord> {
  try {
    return await context.links.use(context, cluster, (link) => sighted(batch, cluster, link));
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return withProblem(cluster, { reason: error.reason, message: error.message }, context.clock.now());
  }
}

/** Once for each credential, to every Upgrade that selects the cluster and notifies. */
async function reportExpiry(batch: Batch, cluster: ClusterRecord): Promise<ClusterRecord> {
  const message = cluster.expiryReported ? undefined : expiryWarning(cluster, batch.state.clock.now());
  if (message === undefined) return cluster;
  const notifying = (await batch.state.table.all(UPGRADE, ranges.upgrades)).filter(
    (upgrade) =>
      upgrade.deletedAt === undefined &&
      upgrade.resource.spec.notify?.length &&
      stageOf(upgrade, upgrade.scope, cluster) !== undefined,
  );
  for (const upgrade of notifying.length > 0 ? notifying.slice(0, MOST_NOTIFIED) : [undefined]) {
    const place = { cluster: cluster.name, upgrade: upgrade?.resource.metadata.name };
    recordEvent(batch, { ...place, type: "CredentialExpiring", message }, upgrade);
  }
  return { ...cluster, expiryReported: true };
}

async function wakeMember(state: State, upgradeName: string, cluster: string): Promise<true | undefined> {
  const { table, clock } = state;
  const member = await table.get(MEMBER, keys.member(upgradeName, cluster));
  const upgrade = await table.get(UPGRADE, keys.upgrade(upgradeName));
  const rollout = member && (await table.get(ROLLOUT, keys.rollout(upgradeName, member.rollout)));
  if (!member || !upgrade || !rollout || endOf(upgrade, rollout)) return true;
  const after = afterClusterChange(member, clock.now());
  if (after === member) return true;
  const batch = new Batch(state);
  putMember(batch, after, member);
  batch.send({ type: "step-cluster", upgrade: upgradeName, cluster });
  return (await batch.commit()) || undefined;
}

/** Refreshes a cluster's inventory, and wakes whatever a change in that cluster concerns. */
export async function observeCluster(context: Context, { cluster: name }: { cluster: string }): Promise<void> {
  const { table, clock } = context;
  await enrolEverywhere(context, name);
  const answered = await untilWritten(async () => {
    const cluster = await table.get(CLUSTER, keys.cluster(name));
    if (!cluster) return false;
    if (cluster.deletedAt !== undefined) return (await forgetCluster(context, cluster)) ? false : undefined;
    const batch = new Batch(context);
    const seen = await reportExpiry(batch, await look(context, batch, cluster));
    batch.put(CLUSTER, { ...seen, due: nextLookAt(seen, clock.now()) }, cluster);
    return (await batch.commit()) ? seen.problem === undefined : undefined;
  });
  if (!answered) return;
  for (const { upgrade } of await table.all(MEMBER, ranges.members(name))) {
    await untilWritten(() => wakeMember(context, upgrade, name));
  }
}
