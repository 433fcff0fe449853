import { type Applied, allApplied, idOfApplied } from "../../../shared/apply/deletions.ts";
import type { Bundle } from "../../../shared/apply/edits.ts";
import type { PruneInput } from "../../../shared/apply/input.ts";
import { secretsUsedBy } from "../../../shared/engine/jobs/plan-steps.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import type { ResourceProblem } from "../../../shared/errors.ts";
import { idOf, type ResourceId, titleOf } from "../../../shared/model/api/changes.ts";
import { hasEnded } from "../../../shared/model/phases.ts";
import { isImported } from "../../../shared/model/records/cluster-record.ts";
import { rolloutName } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { plansOf, privateSecrets } from "../../../shared/model/upgrade.ts";
import { readSlots } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { RESOLUTION, SECRET, UPGRADE } from "../../../shared/state/record-types.ts";
import { newestRollout } from "../../../shared/state/rollouts.ts";
import type { Table } from "../../../shared/state/table.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { remainingResources } from "./problems.ts";

/** The set's resources that the files lack. */
export async function findPruned(table: Table, { resources, applySet, prune }: PruneInput): Promise<Applied[]> {
  if (!prune) return [];
  const given = new Set(resources.map((resource) => titleOf(idOf(resource))));
  return (await allApplied(table)).filter(
    (applied) => applied.record.applySet === applySet && !given.has(titleOf(idOfApplied(applied))),
  );
}

function refusal({ kind, name }: ResourceId, cause: string, remedy: string): ResourceProblem {
  return { kind, name, path: [], message: `is not in these files, but cannot be pruned: ${cause}. ${remedy}` };
}

/** Deleting such an Upgrade would end its rollout, or forget a stop, so that adding its file again would start it. */
async function whyUpgradeStays(state: State, upgrade: UpgradeRecord): Promise<string | undefined> {
  const rollout = await newestRollout(state, upgrade);
  if (checkPaused(upgrade)) return "it is paused";
  if (!rollout) return undefined;
  const name = rolloutName(rollout);
  if (rollout.rollback) return "its last release was rolled back";
  if (rollout.phase === "Aborted") return `its rollout ${name} was aborted`;
  if (!hasEnded(rollout.phase) || (await readSlots(state.table, rollout)).size > 0)
    return `its rollout ${name} is in progress`;
  const resolution = await state.table.get(RESOLUTION, keys.resolution(rollout.upgrade));
  const blocking = resolution?.aborted?.find(({ holds }) => holds);
  return blocking && `its rollout ${blocking.rollout} was aborted, which still keeps it from ${blocking.version}`;
}

async function upgradeProblems(state: State, id: ResourceId): Promise<ResourceProblem[]> {
  const upgrade = await state.table.get(UPGRADE, keys.upgrade(id.name));
  const cause = upgrade && (await whyUpgradeStays(state, upgrade));
  const remedy = `Put its file back, or delete it first: fleetroll delete upgrade ${id.name}`;
  return cause ? [refusal(id, cause, remedy)] : [];
}

function clusterProblems(pruned: Applied[]): ResourceProblem[] {
  const [name, ...others] = pruned.flatMap(({ kind, record }) =>
    kind === "Cluster" && isImported(record) ? record.name : [],
  );
  if (name === undefined) return [];
  const also = others.length > 0 ? `. The same goes for ${listOf(others, 10)}` : "";
  const cause = `it is imported, and would lose its credential${also}`;
  return [refusal({ kind: "Cluster", name }, cause, "Put its file back, or add --prune-clusters.")];
}

/** The Plans and Secrets that this change deletes, with the resources that stay and name them. */
export async function stillNamed(table: Table, bundle: Bundle): Promise<{ id: ResourceId; by: string[] }[]> {
  const { plans, upgrades } = await remainingResources(table, bundle);
  const stored = await table.all(SECRET, ranges.secrets());
  const secrets = stored.map(({ name, namespace }): ResourceId => ({ kind: "Secret", name, namespace }));
  const kept = new Set(
    [...secrets.filter((id) => !bundle.deletes(id)), ...bundle.secrets.map(idOf)].map(({ name }) => name),
  );
  const found = new Map<string, { id: ResourceId; by: string[] }>();
  function note(id: ResourceId, user: ResourceId): void {
    const by = found.get(titleOf(id))?.by ?? [];
    if (bundle.deletes(id)) found.set(titleOf(id), { id, by: [...new Set([...by, titleOf(user)])] });
  }
  for (const upgrade of upgrades) {
    for (const name of plansOf(upgrade.spec)) note({ kind: "Plan", name }, idOf(upgrade));
    // An Upgrade finds its Secrets in any namespace, so one may move to another.
    const missed = privateSecrets(upgrade).flatMap(({ name }) => (kept.has(name) ? [] : name));
    for (const id of secrets.filter(({ name }) => missed.includes(name))) note(id, idOf(upgrade));
  }
  for (const plan of plans) {
    const { namespace } = plan.metadata;
    for (const { name } of secretsUsedBy(plan)) note({ kind: "Secret", name, namespace }, idOf(plan));
  }
  return [...found.values()];
}

/** Why the apply must not prune these. */
export async function pruneProblems(
  state: State,
  { pruneClusters }: PruneInput,
  bundle: Bundle,
  pruned: Applied[],
): Promise<ResourceProblem[]> {
  if (pruned.length === 0) return [];
  const upgrades = pruned.filter(({ kind }) => kind === "Upgrade").map(idOfApplied);
  const named = (await stillNamed(state.table, bundle)).map(({ id, by }) =>
    refusal(id, `it is named by ${listOf(by)}`, "Put its file back, or remove what names it too."),
  );
  return [
    ...(await Promise.all(upgrades.map((id) => upgradeProblems(state, id)))).flat(),
    ...named,
    ...(pruneClusters ? [] : clusterProblems(pruned)),
  ];
}
