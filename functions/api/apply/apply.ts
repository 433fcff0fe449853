import type { Input, Output } from "../../../shared/model/api/operations.ts";
import { InvalidResources } from "../../../shared/model/errors.ts";
import { Batch, untilWritten } from "../../../shared/state/batch.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES, MAX_WRITES } from "../../../shared/store/store.ts";
import { enrolEverywhere } from "../../enrol.ts";
import type { Call } from "../call.ts";
import { liveUpgrades } from "../lookup.ts";
import { untilClustersStop } from "../steer/in-flight.ts";
import { type Bundle, bundleOf } from "./bundle.ts";
import { clusterEdit, type Edit, knockOnEdit, planEdit, secretEdit, upgradeEdit } from "./edits.ts";
import { outlookAfter } from "./outlook.ts";
import { problemsOf } from "./problems.ts";
import { refreshChannels } from "./refresh.ts";

const WRITES_PER_EDIT = 4;
/** A Secret grows by base64, twice. */
const GROWTH = 2;

/** Upgrades come last, so that nothing starts before all that it depends on is stored. */
async function editsOf(call: Call, bundle: Bundle, run: Input<"apply">["run"]): Promise<Edit[]> {
  const given = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const others = (await liveUpgrades(call.table)).filter(({ resource }) => !given.has(resource.metadata.name));
  const edits = await Promise.all([
    ...bundle.clusters.map((cluster) => clusterEdit(call, cluster)),
    ...bundle.secrets.map((secret) => secretEdit(call, secret)),
    ...bundle.plans.map((plan) => planEdit(call, plan)),
    ...bundle.upgrades.map((upgrade) => upgradeEdit(call, bundle, upgrade, run)),
    ...others.map((upgrade) => knockOnEdit(call, bundle, upgrade)),
  ]);
  return edits.flat();
}

/** One transaction if it fits. A larger apply takes several, and one that is cut short is finished by applying again. */
async function commit(call: Call, edits: Edit[]): Promise<boolean> {
  let batch = new Batch(call);
  let bytes = 0;
  for (const { resource, result, write, event } of edits) {
    if (!write) continue;
    if (batch.size + WRITES_PER_EDIT > MAX_WRITES || bytes + MAX_ITEM_BYTES * GROWTH > MAX_TRANSACTION_BYTES) {
      if (!(await batch.commit())) return false;
      [batch, bytes] = [new Batch(call), 0];
    }
    await write(batch);
    bytes += GROWTH * Buffer.byteLength(JSON.stringify(resource));
    const itself = result === "created" || result === "changed";
    if (!itself && !event?.message) continue;
    const message =
      `${itself ? `${resource.kind} ${resource.metadata.name} was ${result}.` : ""} ${event?.message ?? ""}`.trim();
    recordEvent(batch, { ...event, type: "Applied", by: call.by, message });
  }
  return batch.commit();
}

/** Hundreds of Clusters do not push Plans that belong together into two transactions, with a rollout in between. */
async function commitAll(call: Call, edits: Edit[]): Promise<boolean> {
  const writes = edits.filter(({ write }) => write);
  if (writes.length * WRITES_PER_EDIT <= MAX_WRITES) return commit(call, writes);
  const clusters = writes.filter(({ resource }) => resource.kind === "Cluster");
  return (await commit(call, clusters)) && commit(call, writes.slice(clusters.length));
}

/** Stores every resource, or none of them if one is invalid. */
export async function apply(call: Call, { resources, run, dryRun }: Input<"apply">): Promise<Output<"apply">> {
  const bundle = bundleOf(resources, call.table);
  const attempts: Edit[][] = [];
  await untilWritten(async () => {
    const problems = await problemsOf(call.table, resources, bundle);
    if (problems.length > 0) throw new InvalidResources(problems);
    const edits = await editsOf(call, bundle, run);
    attempts.push(edits);
    return dryRun || (await commitAll(call, edits)) || undefined;
  });
  // A later attempt takes what an earlier one has written for unchanged.
  const [edits = []] = attempts;
  const items = edits.flatMap(({ resource, result }) =>
    result ? { kind: resource.kind, name: resource.metadata.name, result } : [],
  );
  if (dryRun) return { items, notes: [], warnings: [] };

  for (const { resource, write } of edits) {
    if (write && resource.kind === "Cluster") await enrolEverywhere(call, resource.metadata.name);
  }
  await refreshChannels(call, bundle, edits);
  await untilClustersStop(
    call,
    bundle.clusters.flatMap(({ metadata, spec }) => (spec?.paused ? metadata.name : [])),
  );
  const touched = edits.flatMap(({ resource }) => (resource.kind === "Upgrade" ? resource.metadata.name : []));
  const { notes, warnings } = await outlookAfter(call, bundle, touched);
  return {
    items,
    notes,
    warnings: [...edits.flatMap((edit) => edit.warnings ?? []), ...warnings],
  };
}
