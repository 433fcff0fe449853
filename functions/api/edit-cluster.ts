// The commands that change one cluster's record: `hold`, `unhold` and `label`.

import { sameData } from "../../shared/data/digest.ts";
import { endOfDay } from "../../shared/engine/calendar/gates.ts";
import { formatInClusterZone } from "../../shared/engine/calendar/hold.ts";
import { stageOf } from "../../shared/engine/rollout/assignment.ts";
import { checkEnded } from "../../shared/engine/rollout/stage-gate.ts";
import { matches } from "../../shared/engine/selectors.ts";
import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { isDate } from "../../shared/model/calendar.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import { type ClusterRecord, holdAt, labelsOf } from "../../shared/model/records/cluster-record.ts";
import { type ClusterRollout, NO_STAGE } from "../../shared/model/records/cluster-rollout.ts";
import type { EventType } from "../../shared/model/records/event.ts";
import { storedCalendars } from "../../shared/state/calendars.ts";
import { loadClusterContext } from "../../shared/state/cluster-context.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT } from "../../shared/state/record-types.ts";
import { appliedUpgrades, assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { retryTransaction } from "../../shared/state/transaction.ts";
import { clusterNamed } from "./lookup.ts";
import { wakeRuns } from "./runs.ts";
import { untilClustersStop } from "./steer/in-flight.ts";

interface Change extends Receipt {
  /** Absent if there is nothing to change. */
  after?: ClusterRecord;
}

/** Stores the change with its event, and returns once no node can start on the record as it was. */
async function changeCluster(
  context: ApiContext,
  { cluster: name, reason }: Input<"unhold">,
  type: EventType,
  decide: (cluster: ClusterRecord) => Change | Promise<Change>,
): Promise<Receipt> {
  const { after, ...receipt } = await retryTransaction(context, async (transaction) => {
    const cluster = await clusterNamed(context.table, name);
    if (cluster.fromRun)
      throw new UserError(
        `Only fleetroll run knows cluster ${name}. Import it first: fleetroll import ${name} --kubeconfig FILE`,
        "conflict",
      );
    const change = await decide(cluster);
    if (!change.after) return change;
    // Being due makes `observe-cluster` tell the rollouts, should this process end before it has.
    transaction.put(CLUSTER, { ...change.after, due: context.clock.now() }, cluster);
    recordEvent(transaction, { type, cluster: name, by: context.by, note: reason, message: change.message });
    return change;
  });
  if (!after) return receipt;
  await assignInAllRollouts(context, name);
  await wakeRuns(context);
  await untilClustersStop(context, [name]);
  return receipt;
}

function whatHoldLeaves({ upgrade, cluster, standing, begun, slot }: ClusterRollout): string | undefined {
  if (standing === "failed" || standing === "rechecking")
    return `It has failed under Upgrade ${upgrade}, and that still counts. To go on without it: fleetroll skip ${upgrade} ${cluster}`;
  if (!(begun || slot) || standing === "succeeded" || standing === "skipped") return undefined;
  return `Upgrade ${upgrade} has begun there. A node whose upgrade has started finishes, and the others keep their version. Its stage goes on once the cluster is seen to be healthy.`;
}

async function holdWarnings(context: ApiContext, name: string): Promise<string[]> {
  const listed = await context.table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name));
  const loaded = await Promise.all(listed.map((each) => loadClusterContext(context, each)));
  return loaded.flatMap((records) => {
    if (!records || checkEnded(records.upgrade, records.rollout)?.reason === "UpgradeDeleted") return [];
    const { rollout, clusterRollout } = records;
    if (rollout.rollback && rollout.phase === "Running")
      return `The rollback of Upgrade ${rollout.upgrade} waits for it too.`;
    return whatHoldLeaves(clusterRollout) ?? [];
  });
}

export function hold(context: ApiContext, input: Input<"hold">): Promise<Receipt> {
  const { cluster: name, reason } = input;
  return changeCluster(context, input, "Held", async (cluster) => {
    const at = context.clock.now();
    const until = isDate(input.until) ? endOfDay(cluster.spec.timeZone ?? "UTC", input.until) : Date.parse(input.until);
    if (until <= at) {
      throw new UserError(
        `--until ${input.until} is in the past: in cluster ${name} it is now ${formatInClusterZone(cluster, at)}. Give a later date. To end a hold: fleetroll unhold ${name}`,
      );
    }
    const earlier = holdAt(cluster, at);
    const replaces =
      earlier && earlier.until !== until
        ? ` That replaces the hold by ${earlier.by} until ${formatInClusterZone(cluster, earlier.until)}.`
        : "";
    return {
      after: { ...cluster, hold: { until, by: context.by, at, reason } },
      message: `Cluster ${name} is held until ${formatInClusterZone(cluster, until)}, and then catches up.${replaces}`,
      warnings: await holdWarnings(context, name),
    };
  });
}

export function unhold(context: ApiContext, input: Input<"unhold">): Promise<Receipt> {
  return changeCluster(context, input, "Unheld", (cluster) => {
    const lifted = holdAt(cluster, context.clock.now());
    if (!lifted) return { message: `Cluster ${cluster.name} is not held.`, warnings: [] };
    const message = `Cluster ${cluster.name} is no longer held, and catches up. That ends the hold by ${lifted.by}${lifted.reason ? ` (${lifted.reason})` : ""}.`;
    return { after: { ...cluster, hold: undefined }, message, warnings: [] };
  });
}

/** A label decides a cluster's stage and its freezes, which its author may not have in mind. */
async function labelEffects({ table }: ApiContext, before: ClusterRecord, after: ClusterRecord): Promise<string[]> {
  const ofUpgrades = (await appliedUpgrades(table)).flatMap((upgrade) => {
    const [was, is] = [before, after].map((cluster) => stageOf(upgrade, undefined, cluster));
    const subject = `Upgrade ${upgrade.resource.metadata.name}`;
    if (was === is) return [];
    if (is === undefined) return `${subject} no longer selects it.`;
    return is === NO_STAGE ? `${subject} has no stage for it.` : `It is now in stage ${is} of ${subject}.`;
  });
  const ofCalendars = (await storedCalendars(table)).flatMap(({ metadata, spec }) => {
    const [was, is] = [before, after].map((cluster) => matches(spec.clusters, labelsOf(cluster)));
    return was === is ? [] : `Calendar ${metadata.name} ${is ? "now" : "no longer"} binds it.`;
  });
  return [...ofUpgrades, ...ofCalendars];
}

export function label(context: ApiContext, input: Input<"label">): Promise<Receipt> {
  const { cluster: name, set = {}, remove = [] } = input;
  if ([...Object.keys(set), ...remove].includes(CLUSTER_NAME_LABEL))
    throw new UserError(`The label ${CLUSTER_NAME_LABEL} is always the cluster's name. Leave it out.`);
  const both = remove.find((key) => Object.hasOwn(set, key));
  if (both !== undefined) throw new UserError(`The label ${both} is both set and removed. Keep one of the two.`);
  return changeCluster(context, input, "Labelled", async (cluster) => {
    const labels = Object.fromEntries(
      Object.entries({ ...cluster.labels, ...set }).filter(([key]) => !remove.includes(key)),
    );
    const has = (key: string): boolean => Object.hasOwn(cluster.labels, key);
    const warnings = remove.flatMap((key) => (has(key) ? [] : `Cluster ${name} has no label ${key}.`));
    if (sameData(labels, cluster.labels)) return { message: `The labels of cluster ${name} are unchanged.`, warnings };
    const changes = [
      ...Object.entries(set).flatMap(([key, value]) =>
        cluster.labels[key] === value ? [] : `${key}=${value}${has(key) ? ` (was ${cluster.labels[key]})` : ""}`,
      ),
      ...remove.filter(has).map((key) => `${key} removed (was ${cluster.labels[key]})`),
    ];
    if (cluster.applySet !== undefined) {
      warnings.push(
        `Cluster ${name} is in the set ${cluster.applySet}. If its file has labels, the next apply puts those back, so change them there too.`,
      );
    }
    const after = { ...cluster, labels };
    const message = [
      `Cluster ${name} was labelled: ${changes.join(", ")}.`,
      ...(await labelEffects(context, cluster, after)),
    ];
    return { after, message: message.join(" "), warnings };
  });
}
