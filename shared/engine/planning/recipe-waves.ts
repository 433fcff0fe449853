import type { ClusterConfig, Distribution } from "../../distributions/distribution.ts";
import { ETCD_LABEL, planLabel } from "../../model/labels.ts";
import { doneMarkOf, isUnfinished } from "../../model/marks.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart, type Part, type RecipeRole, recipePlanName } from "../../model/recipe.ts";
import { isVersionOf } from "../../model/release.ts";
import { compareToTarget, parseVersion, type VersionComparison } from "../../model/version.ts";
import * as conditions from "../conditions/planning.ts";
import type { PlanningContext } from "../context.ts";
import { apiServerVersion, componentVersion, readComponents } from "../control-plane.ts";
import { detectDistribution } from "../distribution.ts";
import { planHash } from "../plan-hash.ts";
import { recipeRevision } from "../recipe-plan.ts";
import { type RemainingWork, remainingWork } from "../remaining-work.ts";
import { isServer, runsApiServer } from "../roles.ts";
import { nodesAtOnce } from "../strategy.ts";
import { addEtcdHops, chooseHops, type Hop, waitForVersions } from "./recipe-hops.ts";
import type { NoPath, PathPlan, UpgradePath, Wave } from "./upgrade-path.ts";

// The waves of a built-in upgrade: the Plans for each hop that recipe-hops.ts chooses, and the nodes that each runs on.

/** All that a cluster's path depends on. */
interface RecipeContext extends Pick<PlanningContext, "now" | "upgrade" | "rollout" | "nodes" | "existing"> {
  distribution: Distribution;
  config?: ClusterConfig;
  components: ComponentView[];
  skippedNodes?: string[];
}

interface HopContext extends RecipeContext {
  hop: Hop;
  /** The nodes that the distribution's Plans can run on, and that nobody has skipped. */
  eligible: NodeView[];
}

const UNSELECTED: RemainingWork = { kind: "unselected" };

export async function buildRecipePath(context: PlanningContext): Promise<UpgradePath | NoPath> {
  const { reader, nodes, clusterRollout } = context;
  const detected = await detectDistribution(reader, (await reader.read({ kind: "identity" })).version, nodes);
  if (!detected.distribution) return { verdict: { standing: "unmatched", why: detected.condition } };
  const { distribution, config } = detected;
  const byScripts = distribution.installer.kind === "scripts";
  const components = byScripts ? await readComponents(reader, nodes.filter(isServer)) : [];
  return recipePath({ ...context, distribution, config, components, skippedNodes: clusterRollout.skippedNodes });
}

/** Every node pulls for every hop first, so that a version which does not exist is found before any node goes down. */
export function recipePath(context: RecipeContext): UpgradePath | NoPath {
  const { nodes, rollout, distribution, config, skippedNodes } = context;
  const { spec } = context.upgrade.resource;
  const { name } = distribution;
  const gap = rollout.gaps?.[name];
  const target = rollout.plans.find((each) => each.distribution === name);
  if (!target && gap?.reason === "NoTarget") return { verdict: { standing: "failed", why: gap } };
  if (!target) return waitForVersions(gap ?? conditions.resolving(`which version ${name} clusters are to get`));

  const eligible = nodes.filter((node) => !checkSupported(node, distribution) && !skippedNodes?.includes(node.name));
  const chosen = chooseHops(context, target, eligible, { applied: config?.version, gap });
  if (!Array.isArray(chosen)) return chosen;

  const { hops, warnings } = addEtcdHops(spec, chosen, nodes);
  const paths = hops.map((hop) => planHop({ ...context, hop, eligible }));
  return {
    waves: [...paths.flatMap(({ pulls }) => pulls), ...paths.flatMap(({ waves }) => waves)],
    warnings: [...warnings, ...new Set(paths.flatMap((path) => path.warnings))],
    error: paths.find(({ error }) => error)?.error,
  };
}

function planHop(context: HopContext): UpgradePath & { pulls: Wave[] } {
  const { hop, distribution } = context;
  const byScripts = distribution.installer.kind === "scripts";
  const kubelets = [kubeletPlan(context, "etcd"), kubeletPlan(context, "servers")];
  const servers = byScripts ? [...controlPlanePlans(context), ...kubelets] : kubelets;
  const workers = hop.forEtcd ? [] : [kubeletPlan(context, "workers")];
  const { plan: snapshot, warnings = [], error } = planSnapshot(context, servers);
  const waves = [...(snapshot ? [snapshot] : []), ...servers].map((of) => ({ of, servers: true }));
  return {
    pulls: pullWaves(context, [...servers, ...workers]),
    waves: [...waves, ...workers.map((of) => ({ of, servers: false }))],
    warnings,
    error: error ?? (byScripts && hop.last ? checkControlPlaneCanFollow(context) : undefined),
  };
}

/** `choose` is given what the node's own version and annotations say, and may overrule that. */
function makePlan(
  { upgrade, distribution, nodes, hop: { version, forEtcd }, now }: HopContext,
  { part, role }: { part: Part; role: RecipeRole },
  choose: (node: NodeView, work: RemainingWork) => RemainingWork,
): PathPlan {
  const { spec } = upgrade.resource;
  const alone = nodes.length === 1;
  const revision = recipeRevision(spec, { distribution: distribution.name, part, role, version, forEtcd, alone });
  const resolved = { plan: revision.plan, version, hash: planHash(revision.plan, version, {}), now };
  const servers = role === "servers" || role === "etcd";
  const concurrency = part === "snapshot" || isControlPlanePart(part) ? 1 : nodesAtOnce(spec, servers, nodes);
  return { ...resolved, revision, concurrency, workOn: (node) => choose(node, remainingWork(node, resolved)) };
}

function planName({ distribution, hop }: HopContext, role: RecipeRole): string {
  return recipePlanName(distribution.name, hop.version, role, hop.forEtcd);
}

function hasBegun({ existing }: HopContext, node: NodeView, plan: string): boolean {
  return isUnfinished(node, plan) || existing.some((task) => task.node === node.name && task.plan === plan && task.run);
}

/** For a Plan that any one of these nodes could run. */
function disabledLast(nodes: NodeView[], plan: string): NodeView[] {
  const disabled = ({ labels }: NodeView): number => Number(labels[planLabel(plan)] === "disabled");
  return nodes.toSorted((a, b) => disabled(a) - disabled(b));
}

function checkSupported(node: NodeView, { name }: Distribution): Condition | undefined {
  if (node.labels["kubernetes.io/os"] === "windows") return conditions.unsupportedNode(node, "windows");
  if (isVersionOf(name, node.kubeletVersion) || !parseVersion(node.kubeletVersion)) return undefined;
  return conditions.unsupportedNode(node, { expected: name });
}

function pullWaves(context: HopContext, upgrades: PathPlan[]): Wave[] {
  if (context.upgrade.resource.spec.strategy?.prePull === false) return [];
  const part = context.distribution.installer.kind === "scripts" ? "download" : "image";
  const eligible = new Set(context.eligible);
  const of = makePlan(context, { part, role: "pull" }, (node, work) =>
    eligible.has(node) && upgrades.some((plan) => plan.workOn(node).kind === "upgrade") ? work : UNSELECTED,
  );
  return [true, false].map((servers) => ({ of, servers }));
}

/** At the last hop every node gets a task, even one that is only skipped. */
function kubeletPlan(context: HopContext, role: "etcd" | "servers" | "workers"): PathPlan {
  const { distribution, hop } = context;
  const part = distribution.installer.kind === "scripts" ? "kubelet" : "node";
  const name = planName(context, role);
  return makePlan(context, { part, role }, (node, work) => {
    if (role !== (runsApiServer(node) ? "servers" : isServer(node) ? "etcd" : "workers")) return UNSELECTED;
    const why = checkSupported(node, distribution);
    if (hop.last) return why ? { kind: "skip", why } : work;
    const pending = work.kind === "upgrade" || work.kind === "verify";
    return !why && pending && (hop.needed || isUnfinished(node, name)) ? work : UNSELECTED;
  });
}

// The snapshot

/** None, if the datastore is external. */
function datastoreServers({ nodes, config, components }: HopContext): NodeView[] {
  const servers = nodes.filter(isServer);
  if (config) {
    const stacked = servers.filter((node) => components.some((pod) => pod.name === "etcd" && pod.node === node.name));
    return config.externalEtcd ? [] : stacked.length > 0 ? stacked : servers.filter(runsApiServer);
  }
  const members = servers.filter(({ labels }) => ETCD_LABEL in labels);
  // Several servers cannot share a SQLite file.
  const sqlite = servers.length === 1 && !servers.some(({ externalDatastore }) => externalDatastore);
  return members.length > 0 ? members : sqlite ? servers : [];
}

/** One server takes a snapshot before the first of `serverPlans` changes any. */
function planSnapshot(context: HopContext, serverPlans: PathPlan[]): Partial<UpgradePath> & { plan?: PathPlan } {
  const { upgrade, rollout, nodes, eligible, existing, hop } = context;
  if (upgrade.resource.spec.kubernetes?.snapshot === false) return {};
  const pending = eligible.some((node) => serverPlans.some((plan) => plan.workOn(node).kind === "upgrade"));
  const candidates = datastoreServers(context);
  if (candidates.length === 0) {
    const warning = "The cluster's datastore is external, so fleetroll takes no snapshot of it. Back it up yourself.";
    const changed = existing.some(({ server, ran, rolloutId }) => server && ran && rolloutId === rollout.id);
    return pending || changed ? { warnings: [warning] } : {};
  }

  const name = planName(context, "snapshot");
  const servers = nodes.filter(isServer);
  const takenOn = servers.find((node) => {
    const mark = doneMarkOf(node, name);
    return mark?.part === "snapshot" && mark.version === hop.version;
  });
  const begun = servers.some((node) =>
    serverPlans.some(
      ({ plan: { metadata }, version }) =>
        hasBegun(context, node, metadata.name) || doneMarkOf(node, metadata.name)?.version === version,
    ),
  );
  const able = disabledLast(candidates, name).filter((node) => eligible.includes(node));
  const chosen = able.find((node) => isUnfinished(node, name)) ?? able.find((node) => node === takenOn) ?? able[0];
  // Until a server has begun, a snapshot that has grown old is taken again.
  const wanted = pending && !(takenOn && begun);
  const plan = makePlan(context, { part: "snapshot", role: "snapshot" }, (node, work) =>
    wanted && node === chosen ? work : UNSELECTED,
  );
  const impossible = wanted && (!chosen || plan.workOn(chosen).kind === "skip");
  return { plan, error: impossible ? conditions.noServerForSnapshot(chosen?.name) : undefined };
}

// The control plane, where scripts upgrade it before the kubelets: `apply` on one server, then the others follow.

function compareApiServer({ components, hop }: HopContext, node: NodeView): VersionComparison {
  return compareToTarget(apiServerVersion(node, components), hop.version);
}

function compareApplied({ config, hop }: HopContext): VersionComparison {
  return compareToTarget(config?.version ?? "", hop.version);
}

/** The API server is replaced first, so an older scheduler or controller manager shows an upgrade that was cut short. */
function controlPlaneLags(context: HopContext, node: NodeView): boolean {
  const apiServer = compareApiServer(context, node);
  const otherLags = (["kube-controller-manager", "kube-scheduler"] as const).some(
    (name) =>
      compareToTarget(componentVersion(context.components, node.name, name) ?? "", context.hop.version) === "older",
  );
  return apiServer === "older" || (apiServer === "same" && otherLags);
}

/** The one server that runs `apply`, or has run it. None, if somebody else has. */
function chooseApplyServer(context: HopContext): NodeView | undefined {
  const { nodes, eligible, hop } = context;
  const name = planName(context, "apply");
  const servers = nodes.filter(runsApiServer);
  const candidates = disabledLast(eligible.filter(runsApiServer), name);
  const recorded =
    servers.find((node) => doneMarkOf(node, name)?.version === hop.version) ??
    candidates.find((node) => hasBegun(context, node, name));
  if (recorded) return recorded;
  const upgraded = servers.filter((node) => compareApiServer(context, node) !== "older");
  // `apply` writes the configuration last.
  if (compareApplied(context) !== "older" && upgraded.length > 0) return undefined;
  if (!hop.needed || servers.some((node) => compareApiServer(context, node) === "newer")) return undefined;
  // Servers that have the version, kubelets included, are not disturbed just to update the configuration.
  const lags = (node: NodeView): boolean =>
    controlPlaneLags(context, node) || compareToTarget(node.kubeletVersion, hop.version) === "older";
  return servers.some(lags) ? (candidates.find((node) => upgraded.includes(node)) ?? candidates[0]) : undefined;
}

function controlPlanePlans(context: HopContext): PathPlan[] {
  const { hop, components, distribution } = context;
  // Past this hop, `apply` would downgrade the configuration, and the other servers would install the newer version.
  const passed = compareApplied(context) === "newer";
  const first = passed ? undefined : chooseApplyServer(context);
  const notNewer = (node: NodeView): boolean => compareApiServer(context, node) !== "newer";
  const planFor = (part: "apply" | "control-plane", selects: (node: NodeView, done: boolean) => boolean): PathPlan =>
    makePlan(context, { part, role: part }, (node, work) => {
      if (!selects(node, work.kind === "done")) return UNSELECTED;
      const apiServer = componentVersion(components, node.name, "kube-apiserver");
      if (work.kind !== "done" || compareToTarget(apiServer ?? "", hop.version) !== "older") return work;
      const label = planLabel(planName(context, part));
      return { kind: "skip", why: conditions.labelledAsDone({ node, version: hop.version, label, apiServer }) };
    });
  return [
    planFor("apply", (node, done) => node === first && notNewer(node) && (!done || controlPlaneLags(context, node))),
    planFor("control-plane", (node) => {
      if (passed || node === first || !runsApiServer(node) || checkSupported(node, distribution)) return false;
      const unfinished = isUnfinished(node, planName(context, "control-plane")) && notNewer(node);
      return unfinished || (hop.needed && controlPlaneLags(context, node));
    }),
  ];
}

/** The other servers install whichever version was applied, whatever the target is. */
function checkControlPlaneCanFollow(context: HopContext): Condition | undefined {
  const { nodes, eligible, config, components, distribution, hop } = context;
  const serverThatIs = (wanted: VersionComparison, among = nodes): NodeView | undefined =>
    among.find((node) => runsApiServer(node) && compareApiServer(context, node) === wanted);
  const lagging = serverThatIs("older", eligible);
  if (!lagging) return undefined;
  const facts = { distribution: distribution.name, server: lagging.name, version: hop.version };
  if (config && compareApplied(context) === "newer")
    return conditions.newerVersionApplied({ ...facts, newer: config.version });
  // `apply` is not run beside a newer API server, so unless it has taken effect the others have nothing to follow.
  const ahead = serverThatIs("newer");
  if (!ahead || (compareApplied(context) === "same" && serverThatIs("same"))) return undefined;
  return conditions.apiServerAhead(ahead.name, { ...facts, newer: apiServerVersion(ahead, components) });
}
