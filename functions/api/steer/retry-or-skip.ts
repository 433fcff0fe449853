import type { Input, Receipt } from "../../../shared/model/api/operations.ts";
import { UserError } from "../../../shared/model/errors.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import { isStageName, type Member, type Standing } from "../../../shared/model/records/member.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import { count, listOf } from "../../../shared/model/wording.ts";
import { assess } from "../../../shared/rules/rollout/assess.ts";
import { retried, revived, skipped } from "../../../shared/rules/rollout/orders.ts";
import { holdOf } from "../../../shared/rules/rollout/stage-gate.ts";
import { Batch, untilWritten } from "../../../shared/state/batch.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { MEMBER, RESOLUTION, ROLLOUT, TASK } from "../../../shared/state/kinds.ts";
import { changeMember, readMembers } from "../../../shared/state/members.ts";
import { loadFacts } from "../../rollout-facts.ts";
import type { Call } from "../call.ts";
import { leftBehind } from "../left-behind.ts";
import { clusterNamed, notFound } from "../lookup.ts";
import { untilClustersStop } from "./in-flight.ts";
import { batchFor, rolloutFor } from "./order.ts";

type AimedOrder = Input<"retry">;

/** The cluster that the order names, or else all that stand like this. */
async function aimOf({ table }: Call, order: AimedOrder, rollout: Rollout, standings: Standing[]): Promise<Member[]> {
  const { cluster, node, failedWith } = order;
  if (cluster === undefined) {
    if (node !== undefined) throw new UserError("A node needs its cluster: write CLUSTER/NODE.");
    const pages = standings.map((standing) =>
      readMembers(table, rollout, { standing, limit: Number.POSITIVE_INFINITY }),
    );
    const all = (await Promise.all(pages)).flatMap(({ members }) => members);
    const aimed = all.filter(({ why }) => failedWith === undefined || why?.reason === failedWith);
    if (aimed.length > 0 || failedWith === undefined) return aimed;
    throw new UserError(`No cluster of rollout ${rolloutName(rollout)} has failed with ${failedWith}.`, "conflict");
  }
  if (failedWith !== undefined) throw new UserError("Give either cluster or failedWith.");
  await clusterNamed(table, cluster);
  const member = await table.get(MEMBER, keys.member(order.upgrade, cluster));
  if (member?.rollout !== rollout.number || !isStageName(member.stage)) {
    throw new UserError(
      `Cluster ${cluster} takes no part in rollout ${rolloutName(rollout)}. To see why: fleetroll explain ${cluster}`,
      "not-found",
    );
  }
  if (node === undefined || node === member.why?.node || !member.planned?.total) return [member];
  const nodes = (await table.all(TASK, ranges.tasks(order.upgrade, cluster))).map((task) => task.node);
  if (nodes.includes(node)) return [member];
  throw notFound("node", node, nodes, `To list those that the Plans select: fleetroll get nodes --cluster ${cluster}`);
}

async function changeMembers(call: Call, members: Member[], change: (member: Member) => Member): Promise<void> {
  await Promise.all(members.map((member) => changeMember(call, member, change)));
}

function afterAbort(before: Rollout, after: Rollout): string | undefined {
  if (before.phase !== "Aborted" || after.phase === "Aborted") return undefined;
  return `Rollout ${rolloutName(after)} had been aborted, and now goes on in every cluster. To stop it again: fleetroll abort ${after.upgrade}`;
}

/** Comes after the clusters' own changes, or else their failures would end the rollout again at once. */
function revive(call: Call, order: AimedOrder, from: Rollout["phase"][], event: NewEvent): Promise<Receipt> {
  return untilWritten(async () => {
    const addressee = await rolloutFor(call, order);
    const { upgrade, rollout } = addressee;
    const after = from.includes(rollout.phase) ? revived(rollout, call.clock.now()) : { ...rollout };
    const batch = batchFor(call, order, addressee, { ...event, cluster: order.cluster, node: order.node });
    batch.put(ROLLOUT, after, rollout);
    if (!(await batch.commit())) return undefined;
    const failed = assess(await loadFacts(call, upgrade, after)).stages.find(({ phase }) => phase === "Failed");
    const warnings = [
      order.cluster !== undefined || order.failedWith !== undefined ? afterAbort(rollout, after) : undefined,
      failed &&
        `Stage ${failed.name} still has ${count(failed.counts.failed ?? 0, "failed cluster")}, past its maxFailures, so no node starts. Retry or skip those too.`,
      after.phase === "Aborted" ? after.why?.message : holdOf(upgrade, after)?.message,
    ];
    return { message: event.message, warnings: warnings.filter((warning) => warning !== undefined) };
  });
}

/** Lets a channel start a target again whose rollout had failed or was aborted. True if there was one. */
function liftBars(call: Call, upgrade: string): Promise<boolean> {
  return untilWritten(async () => {
    const resolution = await call.table.get(RESOLUTION, keys.resolution(upgrade));
    if (!resolution?.barred?.length) return false;
    const batch = new Batch(call);
    batch.put(RESOLUTION, { ...resolution, barred: undefined, due: call.clock.now() }, resolution);
    return (await batch.commit()) || undefined;
  });
}

function subjectOf({ cluster, node }: AimedOrder, members: Member[]): string {
  if (node !== undefined) return `node ${node} of cluster ${cluster}`;
  return `${members.length === 1 ? "cluster" : "clusters"} ${listOf(members.map((member) => member.cluster))}`;
}

export async function retry(call: Call, order: AimedOrder): Promise<Receipt> {
  const { rollout } = await rolloutFor(call, order);
  const members = await aimOf(
    call,
    order,
    rollout,
    rollout.phase === "Failed" ? ["failed", "rechecking", "unmatched"] : ["failed", "rechecking"],
  );
  const name = rolloutName(rollout);
  const stopped = rollout.phase === "Failed" || rollout.phase === "Aborted";
  const unbarred = order.cluster === undefined && (await liftBars(call, order.upgrade));
  if (members.length === 0 && !stopped && !unbarred)
    return { message: `Rollout ${name} has nothing to retry.`, warnings: [] };
  await changeMembers(call, members, (member) => retried(member, order.node, call.clock.now()));
  const message =
    members.length > 0
      ? `Rollout ${name} tries ${subjectOf(order, members)} again.`
      : `Upgrade ${order.upgrade} goes on.`;
  const { warnings } = await revive(call, order, ["Failed", "Aborted"], { type: "Retried", message });
  const lost = members.filter(({ lostTo }) => lostTo).map(({ cluster }) => cluster);
  const stillLost = `A lost cluster stays Failed unless it answers: ${listOf(lost)}. To go on without one: fleetroll skip ${order.upgrade} CLUSTER`;
  return { message, warnings: lost.length > 0 ? [stillLost, ...warnings] : warnings };
}

export async function skip(call: Call, order: AimedOrder): Promise<Receipt> {
  const { rollout } = await rolloutFor(call, order);
  const members = await aimOf(call, order, rollout, ["failed"]);
  const name = rolloutName(rollout);
  if (members.length === 0) {
    throw new UserError(
      `Rollout ${name} has no failed cluster. Name what to skip: fleetroll skip ${order.upgrade} CLUSTER[/NODE]`,
      "conflict",
    );
  }
  if (order.node === undefined && members.every(({ standing }) => standing === "succeeded")) {
    return { message: `Cluster ${order.cluster} has succeeded already, so there is nothing to skip.`, warnings: [] };
  }
  const left = await leftBehind(call.table, members, order.node);
  await changeMembers(call, members, (member) => skipped(member, order.node, call.by, call.clock.now()));
  const message = `Rollout ${name} skips ${subjectOf(order, members)}.`;
  const { warnings } = await revive(call, order, ["Failed"], { type: "Skipped", message });
  await untilClustersStop(
    call,
    members.flatMap(({ cluster, slot }) => (slot ? cluster : [])),
  );
  return { message, warnings: [...left, ...warnings] };
}
