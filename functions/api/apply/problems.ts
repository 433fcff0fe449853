import pMap from "p-map";
import type { Bundle } from "../../../shared/apply/edits.ts";
import { validateChecks } from "../../../shared/checks/checks.ts";
import { secretsUsedBy } from "../../../shared/engine/jobs/plan-steps.ts";
import type { ResourceProblem } from "../../../shared/errors.ts";
import { idOf } from "../../../shared/model/api/changes.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Cluster } from "../../../shared/model/cluster.ts";
import { CLUSTER_NAME_LABEL } from "../../../shared/model/labels.ts";
import { formatLimit, MAX_RESOURCE_BYTES } from "../../../shared/model/limits.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import type { Secret } from "../../../shared/model/secret.ts";
import { plansOf, privateSecrets, type Upgrade } from "../../../shared/model/upgrade.ts";
import { BOUNDED } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL, PLAN } from "../../../shared/state/record-types.ts";
import { appliedUpgrades } from "../../../shared/state/rollouts.ts";
import type { Table } from "../../../shared/state/table.ts";
import { nearest } from "../../../shared/text/suggest.ts";

// Validation that a schema cannot do, since it needs the other resources or what is stored.

/** For a reply that could have one for each cluster. */
export const MAX_PROBLEMS = 20;

function problem({ kind, metadata }: Resource, path: ResourceProblem["path"], message: string): ResourceProblem {
  return { kind, name: metadata.name, path, message };
}

function duplicatesAndOversized(resources: Resource[]): ResourceProblem[] {
  const seen = new Set<string>();
  return resources.flatMap((resource) => {
    const { kind, metadata } = resource;
    const key = `${kind} ${kind === "Secret" ? metadata.namespace : ""}/${metadata.name}`;
    if (seen.has(key)) return problem(resource, [], "is given twice; remove or rename one");
    seen.add(key);
    const tooLarge = Buffer.byteLength(JSON.stringify(resource)) > MAX_RESOURCE_BYTES;
    return tooLarge
      ? problem(resource, [], `is past the limit of ${formatLimit(MAX_RESOURCE_BYTES)} for one resource`)
      : [];
  });
}

/** A deleted cluster keeps its credential until its nodes in progress finish. Declaring it again would remove that. */
async function isBeingDeleted(table: Table, name: string): Promise<boolean> {
  const stored = await table.get(CLUSTER, keys.cluster(name));
  if (stored?.deletedAt === undefined) return false;
  return stored.agent !== undefined || (await table.get(CREDENTIAL, keys.credential(name))) !== undefined;
}

async function clusterProblems(table: Table, cluster: Cluster, isStored: boolean): Promise<ResourceProblem[]> {
  const { name, labels } = cluster.metadata;
  if (isStored && (await isBeingDeleted(table, name))) {
    const message =
      "was deleted, and still has a node in progress; apply this once that node has ended, or import it again";
    return [problem(cluster, ["metadata", "name"], message)];
  }
  if ((labels?.[CLUSTER_NAME_LABEL] ?? name) === name) return [];
  const path = ["metadata", "labels", CLUSTER_NAME_LABEL];
  return [problem(cluster, path, `has a label ${CLUSTER_NAME_LABEL} that is not its name; remove that label`)];
}

/** A Plan that would be pruned has a refusal of its own. */
/** `--set` leaves a placeholder in a Secret alone, since that may be a script. A whole value is a forgotten flag. */
function unfilledSecrets(secret: Secret): ResourceProblem[] {
  return Object.entries(secret.stringData ?? {}).flatMap(([key, value]) => {
    const name = /^\$\{([A-Za-z_]\w*)\}\s*$/.exec(value)?.[1];
    if (name === undefined) return [];
    const message = `has only a placeholder as the value of ${key}; add --set ${name}=value or, if that text is meant, put it in data as base64`;
    return problem(secret, ["stringData", key], message);
  });
}

function missingPlans(upgrade: Upgrade, plans: Plan[], { deletes }: Bundle): ResourceProblem[] {
  const known = plans.map(({ metadata }) => metadata.name);
  return plansOf(upgrade.spec).flatMap((name, index) => {
    if (known.includes(name) || deletes({ kind: "Plan", name })) return [];
    const likely = nearest(name, known);
    const remedy = likely === undefined ? "add that Plan" : `did you mean ${likely}?`;
    const message = `names the Plan ${name}, which is neither in these files nor stored; ${remedy}`;
    return problem(upgrade, ["spec", "plans", index], message);
  });
}

async function invalidChecks(upgrade: Upgrade): Promise<ResourceProblem[]> {
  return (await validateChecks(upgrade)).map((found) =>
    problem(upgrade, found.path, `has a check ${found.check} whose ${found.field} ${found.problem}`),
  );
}

/** A Plan's Secrets are copied into every cluster, so a check, a hook or a notification must not share one. */
function exposedSecrets(bundle: Bundle, upgrades: Upgrade[], plans: Plan[]): ResourceProblem[] {
  const remedy = "a Plan's Secrets are copied into the clusters, so give each a Secret of its own";
  return upgrades.flatMap((upgrade) =>
    privateSecrets(upgrade).flatMap(({ name, path }) =>
      plans.flatMap((plan) => {
        if (!secretsUsedBy(plan).some((used) => used.name === name)) return [];
        if (bundle.upgrades.includes(upgrade)) {
          return problem(upgrade, path, `uses the Secret ${name}, which Plan ${plan.metadata.name} mounts; ${remedy}`);
        }
        const message = `mounts the Secret ${name}, which a check, hook or notification of Upgrade ${upgrade.metadata.name} uses; ${remedy}`;
        return bundle.plans.includes(plan) ? problem(plan, ["spec", "secrets"], message) : [];
      }),
    ),
  );
}

function withGiven<T extends Plan | Upgrade>(stored: { resource: T }[], given: T[]): T[] {
  const names = new Set(given.map(({ metadata }) => metadata.name));
  return [...given, ...stored.map(({ resource }) => resource).filter(({ metadata }) => !names.has(metadata.name))];
}

/** The applied Plans and Upgrades, as the change leaves them. */
export async function remainingResources(
  table: Table,
  bundle: Bundle,
): Promise<{ plans: Plan[]; upgrades: Upgrade[] }> {
  const stays = (resource: Resource): boolean => !bundle.deletes(idOf(resource));
  return {
    plans: withGiven(await table.all(PLAN, ranges.plans), bundle.plans).filter(stays),
    upgrades: withGiven(await appliedUpgrades(table), bundle.upgrades).filter(stays),
  };
}

export async function validateResources(
  table: Table,
  { resources, run }: Input<"apply">,
  bundle: Bundle,
): Promise<ResourceProblem[]> {
  const { plans, upgrades: remaining } = await remainingResources(table, bundle);
  // A run replaces none of them, and could be given a copy of any one's Secret.
  const upgrades = run
    ? [...bundle.upgrades, ...(await appliedUpgrades(table)).map(({ resource }) => resource)]
    : remaining;
  return [
    ...duplicatesAndOversized(resources),
    ...(await pMap(bundle.clusters, (cluster) => clusterProblems(table, cluster, !run), BOUNDED)).flat(),
    ...bundle.secrets.flatMap(unfilledSecrets),
    ...bundle.upgrades.flatMap((upgrade) => missingPlans(upgrade, plans, bundle)),
    ...(await Promise.all(bundle.upgrades.map(invalidChecks))).flat(),
    ...exposedSecrets(bundle, upgrades, plans),
  ];
}
