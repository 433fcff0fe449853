import type { Input, Receipt } from "../../shared/model/api/operations.ts";
import { UserError } from "../../shared/model/errors.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import type { ClusterRef } from "../../shared/model/records/cluster-record.ts";
import type { NewEvent } from "../../shared/model/records/event.ts";
import type { Member } from "../../shared/model/records/member.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { usesRunCluster } from "../../shared/model/records/upgrade-record.ts";
import { privateSecrets } from "../../shared/model/upgrade.ts";
import { listOf } from "../../shared/model/wording.ts";
import { upgradeDeleted } from "../../shared/rules/rollout/stage-gate.ts";
import { Batch, untilWritten } from "../../shared/state/batch.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, PLAN, RESOLUTION, ROLLOUT, SECRET, UPGRADE } from "../../shared/state/kinds.ts";
import { pruneChannels, pruneUrls } from "../../shared/state/prune-urls.ts";
import { enrolEverywhere } from "../enrol.ts";
import { forgetCluster, membersOf } from "../observe-cluster/forget-cluster.ts";
import { type Library, storedLibrary } from "../revisions.ts";
import { newestRollout } from "../rollout-facts.ts";
import { pruneRunFiles } from "../sweep/run-files.ts";
import { replayJournal } from "./apply/replay.ts";
import type { Call } from "./call.ts";
import { inputsOf, nextGeneration, putGeneration } from "./generations.ts";
import { leftBehind, membersAtWork } from "./left-behind.ts";
import { clusterNamed, liveUpgrades, notFound, planNamed, standingUpgrades, upgradeNamed } from "./lookup.ts";
import { retiringClusters, wakeRuns } from "./runs/upkeep.ts";
import { SHORT_LIST } from "./similar-names.ts";
import { untilClustersStop, untilUpgradesStop } from "./steer/in-flight.ts";

/** A deletion that has been added to its batch. */
interface Deletion {
  subject: string;
  place?: Pick<NewEvent, "upgrade" | "cluster">;
  cluster?: ClusterRef;
  warnings: string[];
}

async function leftBehindBy(call: Call, upgrade: UpgradeRecord): Promise<string[]> {
  const rollout = await newestRollout(call, upgrade);
  return rollout ? leftBehind(call.table, await membersAtWork(call.table, rollout)) : [];
}

/** Its record stays, so that its nodes in progress are seen through. */
async function deleteUpgrade(call: Call, batch: Batch, name: string): Promise<Deletion> {
  const { table, clock } = call;
  const upgrade = await upgradeNamed(table, name);
  const warnings = await leftBehindBy(call, upgrade);
  // Read last, since a busy rollout changes while the fleet is being read.
  const resolution = await table.get(RESOLUTION, keys.resolution(name));
  const rollout = await newestRollout(call, upgrade);
  batch.put(UPGRADE, { ...upgrade, deletedAt: clock.now() }, upgrade);
  if (resolution) batch.remove(RESOLUTION, resolution);
  if (rollout) {
    const why = upgradeDeleted(name);
    const end = hasEnded(rollout.phase) ? {} : { phase: "Aborted" as const, why, since: clock.now() };
    batch.put(ROLLOUT, { ...rollout, ...end, due: undefined }, rollout);
  }
  batch.send({ type: "advance-rollout", upgrade: name });
  return { subject: `Upgrade ${name}`, place: { upgrade: name }, warnings };
}

function unheededSign({ standing, upgrade, stage, why }: Member): string[] {
  if (standing !== "ailing") return [];
  return [
    `It was unwell after its upgrade (${why?.reason}), and still counts against the maxFailures of stage ${stage}, whose other clusters now go on. If the release may be at fault: fleetroll pause ${upgrade}`,
  ];
}

/** The run has a record and a credential of its own, and goes on. */
async function runsOn({ table }: Call, { name, fromRun }: ClusterRef): Promise<string[]> {
  const runs = fromRun ? [] : (await liveUpgrades(table)).filter((upgrade) => usesRunCluster(upgrade, name));
  return runs.map(
    ({ resource: { metadata } }) =>
      `Upgrade ${metadata.name}, from fleetroll run, still reaches it with its own credential. To end that: fleetroll delete upgrade ${metadata.name}`,
  );
}

async function deleteCluster(call: Call, batch: Batch, name: string): Promise<Deletion> {
  const { table, clock } = call;
  const cluster = await clusterNamed(table, name);
  batch.put(CLUSTER, { ...cluster, deletedAt: clock.now(), due: clock.now() }, cluster);
  const members = await membersOf(call, cluster);
  const warnings = [
    ...(await leftBehind(table, members)),
    ...members.flatMap(unheededSign),
    ...(await runsOn(call, cluster)),
  ];
  return { subject: `Cluster ${name}`, place: { cluster: name }, cluster, warnings };
}

/** Has every Upgrade that loses something by the deletion take that in, and gives a warning for each. */
async function tellUsers(call: Call, batch: Batch, without: Library, consequence: string): Promise<string[]> {
  const warnings: string[] = [];
  for (const upgrade of await standingUpgrades(call.table)) {
    const inputs = await inputsOf(upgrade, without);
    if (inputs === upgrade.inputs) continue;
    await putGeneration(batch, nextGeneration(upgrade, inputs, call.clock.now()), upgrade);
    warnings.push(`Upgrade ${upgrade.resource.metadata.name} ${consequence}`, ...(await leftBehindBy(call, upgrade)));
  }
  return warnings;
}

async function deletePlan(call: Call, batch: Batch, name: string): Promise<Deletion> {
  batch.remove(PLAN, await planNamed(call.table, name));
  const stored = storedLibrary(call.table, undefined);
  const without: Library = { ...stored, plan: async (other) => (other === name ? undefined : stored.plan(other)) };
  const consequence = "names it, and starts no further node until it is applied again.";
  return { subject: `Plan ${name}`, warnings: await tellUsers(call, batch, without, consequence) };
}

async function deleteSecret(call: Call, batch: Batch, given: string): Promise<Deletion> {
  const [name = "", namespace] = given.split("/", 2).reverse();
  const all = isDnsSubdomain(name) ? await call.table.all(SECRET, ranges.secrets(name)) : [];
  const [secret, ...others] = all.filter((each) => namespace === undefined || each.namespace === namespace);
  if (!secret) {
    const { records } = await call.table.page(SECRET, { ...ranges.secrets(), limit: SHORT_LIST });
    const known = records.map((each) => (namespace === undefined ? each.name : `${each.namespace}/${each.name}`));
    throw notFound("Secret", given, known, "Write its name, or namespace/name.");
  }
  if (others.length > 0) {
    throw new UserError(
      `Several Secrets have that name. Choose one of: ${listOf(
        all.map((each) => `${each.namespace}/${name}`),
        10,
      )}.`,
    );
  }
  batch.remove(SECRET, secret);
  const stored = storedLibrary(call.table, undefined);
  const without: Library = {
    ...stored,
    secretHash: async (place) =>
      place.name === name && place.namespace === secret.namespace ? undefined : stored.secretHash(place),
  };
  const users = (await standingUpgrades(call.table)).filter(({ resource }) =>
    privateSecrets(resource).some((used) => used.name === name),
  );
  const warnings = [
    ...(await tellUsers(call, batch, without, "has a Plan that uses it, and reads it from each cluster from now on.")),
    ...users.map(({ resource }) => `Upgrade ${resource.metadata.name} has a check or a notification that needs it.`),
  ];
  return { subject: `Secret ${secret.namespace}/${name}`, warnings };
}

async function usersOfPlan({ table }: Call, name: string): Promise<string[]> {
  const upgrades = await standingUpgrades(table);
  return upgrades.flatMap(({ resource }) => (resource.spec.plans?.includes(name) ? resource.metadata.name : []));
}

const DELETERS = { upgrades: deleteUpgrade, clusters: deleteCluster, plans: deletePlan, secrets: deleteSecret };

async function afterUpgradeDeleted(call: Call, name: string): Promise<void> {
  await untilUpgradesStop(call, [name]);
  await pruneRunFiles(call, await upgradeNamed(call.table, name, "or-deleted"));
}

async function afterClusterDeleted(call: Call, { name, fromRun }: ClusterRef): Promise<void> {
  await untilClustersStop(call, [name]);
  // `observe-cluster` would do this too, but its credential should not wait for a pipeline that may not be running.
  await enrolEverywhere(call, name, fromRun);
  const cluster = await call.table.get(CLUSTER, keys.cluster(name, fromRun));
  if (cluster?.deletedAt !== undefined) await forgetCluster(call, cluster);
}

async function remove(call: Call, { kind, name, reason }: Input<"delete">): Promise<Receipt> {
  const { cluster, ...receipt } = await untilWritten(async () => {
    await replayJournal(call);
    const batch = new Batch(call);
    batch.requireAbsent(keys.journal());
    const { subject, place, cluster, warnings } = await DELETERS[kind](call, batch, name);
    const message = `${subject} was deleted.`;
    recordEvent(batch, {
      ...place,
      type: "Deleted",
      by: call.by,
      note: reason,
      message: [message, ...warnings.slice(0, 5)].join(" "),
    });
    return (await batch.commit()) ? { message, warnings, cluster } : undefined;
  });
  if (kind === "upgrades") await afterUpgradeDeleted(call, name);
  if (kind === "plans") await untilUpgradesStop(call, await usersOfPlan(call, name));
  if (kind === "plans" || kind === "upgrades") await Promise.all([pruneUrls(call), pruneChannels(call)]);
  if (cluster) await afterClusterDeleted(call, cluster);
  return receipt;
}

export async function deleteResource(call: Call, input: Input<"delete">): Promise<Receipt> {
  const receipt = await retiringClusters(call, () => remove(call, input));
  await wakeRuns(call);
  return receipt;
}
