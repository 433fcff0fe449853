import { stageOf } from "./commands.ts";
import type { FinalState, Violation } from "./contract.ts";
import { notRolledBack } from "./going-back.ts";
import { failuresWithoutFault } from "./health.ts";
import {
  asTag,
  compareVersions,
  failures,
  finishedLabel,
  HOUR,
  isKubernetesPlan,
  isRollback,
  isServer,
  selects,
} from "./notation.ts";
import type { ClusterStatus, Explained, NodeView, Status, UpgradeSpec } from "./product.d.ts";
import { type FinalContext, isTrue, type ReportedWait } from "./reasons.ts";
import type { TrackedCluster } from "./tracked-cluster.ts";

/** Polling a blocked node every few seconds stays below this. A loop does not. */
const MAX_MESSAGES_PER_CLUSTER_HOUR = 2000;
/** A flap is two changes. Each is observed once, and then each Upgrade of the cluster steps, plans and steps again. */
const messagesPerFlap = (upgrades: number): number => 2 * (1 + 3 * upgrades);
const WAITING = /^(Pending|Running|Paused|Blocked|Preparing|Draining|Upgrading|Verifying)$/;

export async function checkFinalState(finalState: FinalState, context: FinalContext): Promise<Violation[]> {
  const { api, deadLetters, idlePeriod, pipeline, faultless } = finalState;
  const violations: Violation[] = [];
  if (deadLetters > 0) violations.push({ promise: "Quiet", message: `${pipeline} has ${deadLetters} dead letters.` });
  const flaps = context.fleet.flatMap(({ cluster }) =>
    cluster.history.filter(({ type, at }) => type === "nodeNotReady" && at > context.now - idlePeriod.ms),
  );
  const routine = (MAX_MESSAGES_PER_CLUSTER_HOUR * context.fleet.length * idlePeriod.ms) / HOUR;
  const perFlap = messagesPerFlap(Math.max(1, context.commands.upgrades.names().length));
  if (idlePeriod.messages > routine + perFlap * flaps.length) {
    const message = `${pipeline} handled ${idlePeriod.messages} messages in ${idlePeriod.ms / 1000} s in which nothing happened.`;
    violations.push({ promise: "Quiet", message });
  }
  // Messages that are lost, late or duplicated are no reason to let a Lease run out instead of deleting it.
  for (const { name, cluster } of faultless ? context.fleet : []) {
    if ((cluster.lease()?.remainingMs ?? 1) <= 0)
      violations.push({ promise: "Quiet", message: `${name} is left with a Lease that nobody holds.` });
  }

  const listed = (await api.listUpgrades({})).items.map(({ metadata }) => metadata.name);
  for (const name of context.commands.upgrades.names()) {
    if (listed.includes(name) || context.commands.upgrades.since(name, Infinity).includes(undefined)) continue;
    violations.push({ promise: "NeverSilent", message: `The Upgrade ${name} was acknowledged, and is not listed.` });
  }
  for (const upgrade of listed) {
    const status = await api.status({ upgrade });
    violations.push(...falseSuccesses(status, context));
    for (const message of faultless ? failuresWithoutFault(status, context) : [])
      violations.push({ promise: "Unharmed", message });
    violations.push(
      ...falseReasons(status, context).map((message): Violation => ({ promise: "NeverSilent", message })),
    );
  }
  return violations;
}

function falseReasons(status: Status, context: FinalContext): string[] {
  const specs = context.commands.upgrades.presentSince(status.upgrade, Infinity);
  const rule = (what: string, wait: Explained & { phase: string }, where: Partial<ReportedWait>): string[] => {
    const subject = `${what} of ${status.upgrade} is ${wait.phase}`;
    if (wait.phase === "Succeeded") return [];
    if (!wait.reason || !wait.message) return [`${subject}, and does not say why.`];
    // A node whose cluster has failed, or was skipped, repeats the cluster's reason.
    const { cluster, node } = where;
    if (node && cluster && !WAITING.test(cluster.phase) && wait.reason === cluster.reason) return [];
    const waits = WAITING.test(wait.phase) || wait.reason === "Held";
    if (!waits || specs.some((spec) => isTrue({ ...context, status, spec, wait, ...where }))) return [];
    return [`${subject} as ${wait.reason}, which is not true: "${wait.message}"`];
  };
  return [
    ...rule("The rollout", status, {}),
    ...status.clusters.flatMap((cluster) => {
      const where = { cluster, stage: cluster.stage };
      return [
        ...rule(`The cluster ${cluster.name}`, cluster, where),
        ...cluster.nodes.flatMap((node) => rule(`The node ${cluster.name}/${node.name}`, node, { ...where, node })),
      ];
    }),
  ];
}

/** `explain` must account for every node that this home has left marked or cordoned. */
export async function strandedNodes(
  { api, pipeline }: FinalState,
  { fleet, commands }: FinalContext,
): Promise<Violation[]> {
  const violations: Violation[] = [];
  for (const { cluster, states, awayFrom } of fleet) {
    for (const node of cluster.nodes()) {
      const nodeRun = states.get(node.name)?.nodeRun;
      const cordoned = node.unschedulable && !node.cordonedByOther;
      if (nodeRun ? nodeRun.pipeline !== pipeline : !cordoned || failures(node).length > 0) continue;
      // No mark can be removed in a cluster that does not answer.
      if (cluster.access !== "open" || awayFrom.has(pipeline)) continue;
      const explained = await api.explain({ cluster: cluster.name, node: node.name }).catch(() => undefined);
      const rows = explained?.upgrades.flatMap(({ nodes }) => nodes) ?? [];
      if (rows.some(({ phase, reason }) => reason && /Preparing|Draining|Upgrading|Verifying|Failed/.test(phase)))
        continue;
      const warnings = explained?.upgrades.flatMap((account) => account.warnings) ?? [];
      // A warning has no reason code, so it must name the node and the thing that was left on it.
      const mentions = (subject: RegExp) => (warning: string) =>
        warning.split(/[^\w-]+/).includes(node.name) && subject.test(warning);
      if (warnings.some(mentions(cordoned ? /cordon/i : /\bmark/i))) continue;
      // For a cluster that was deleted, and not imported since, it can only report the last known state.
      const deleted = commands.clusterSpecs.since(cluster.name, Infinity).includes(undefined);
      if ((deleted || explained?.reason === "NotImported") && explained?.warnings.some(mentions(/cordon/i))) continue;
      const state = cordoned ? "cordoned by fleetroll" : "marked as in progress";
      const message = `${cluster.name}/${node.name} is left ${state}, and explain gives no reason for that.`;
      violations.push({ promise: cordoned ? "Cordons" : "NeverSilent", message });
    }
  }
  return violations;
}

// Checks that what a status calls Succeeded has really succeeded.

/** The target that the node lacks under every possible version of its Plan, if any. */
function shortfall(
  status: Status,
  context: FinalContext,
  tracked: TrackedCluster,
  node: NodeView,
  spec: UpgradeSpec,
): string | undefined {
  const first = tracked.firstNodes.find(({ uid }) => uid === node.uid);
  // A node that joins or is relabelled may go unnoticed for twelve hours.
  if (!first) return undefined;
  // So may another home's rollback.
  const last = tracked.upgraded.get(node.name);
  if (last && isRollback(last.plan) && last.pipeline !== context.pipeline) return undefined;
  return status.targets.find(({ plan, version }) => {
    const older = (): boolean => compareVersions(node.kubeletVersion, version) < 0;
    if (spec.kubernetes) return (/\+(k3s|rke2)/.exec(node.kubeletVersion)?.[1] ?? "kubeadm") === plan && older();
    const state = tracked.states.get(node.name);
    if (spec.os) return plan.endsWith(isServer(node) ? "servers" : "workers") && !state?.finished.has(plan);
    const done = state?.finished.get(plan);
    // The node got the target, and then another home installed something else. That too may go unnoticed for twelve
    // hours.
    const replaced = done && done.pipeline !== context.pipeline && state?.everFinished.has(`${plan} ${asTag(version)}`);
    return context.commands.plans.since(plan, Infinity).every((versionOfPlan) => {
      if (!versionOfPlan || ![first, node].every(({ labels }) => selects(versionOfPlan.spec.nodeSelector, labels)))
        return false;
      if (isKubernetesPlan(versionOfPlan)) return older();
      return done ? !replaced && asTag(done.version) !== asTag(version) : finishedLabel(node, plan) === undefined;
    });
  })?.version;
}

function nodesLeftOut(status: Status, context: FinalContext, cluster: ClusterStatus, spec: UpgradeSpec): Violation[] {
  const tracked = context.fleet.find(({ name }) => name === cluster.name);
  if (!tracked || cluster.phase !== "Succeeded") return [];
  return tracked.cluster.nodes().flatMap((node): Violation[] => {
    const rows = cluster.nodes.filter(({ name }) => name === node.name);
    const target = rows.some(({ phase }) => phase === "Skipped")
      ? undefined
      : shortfall(status, context, tracked, node, spec);
    if (target === undefined) return [];
    const message = `${status.upgrade} calls ${cluster.name} Succeeded, though ${node.name} has not got ${target}.`;
    return [{ promise: rows.length > 0 ? "Verified" : "NeverSilent", message }];
  });
}

function selectsNoNode({ commands, fleet }: FinalContext, status: Status): boolean {
  // A cluster that the user skips need never be read, so nobody knows what the Plans would have selected there.
  if (
    commands.entries.some(
      ({ command }) => command.kind === "skip" && command.upgrade === status.upgrade && !command.node,
    )
  )
    return false;
  const plans = status.targets.flatMap(({ plan }) => commands.plans.presentSince(plan, -Infinity));
  const nodes = fleet.flatMap(({ firstNodes, cluster }) => [...firstNodes, ...cluster.nodes()]);
  return plans.length > 0 && !plans.some(({ spec }) => nodes.some(({ labels }) => selects(spec.nodeSelector, labels)));
}

function falseSuccesses(status: Status, context: FinalContext): Violation[] {
  const { commands } = context;
  const [spec, ...others] = commands.upgrades.presentSince(status.upgrade, Infinity);
  if (!spec || others.length > 0) return [];
  if (status.rollback) return notRolledBack(status, context);
  const violations = status.clusters.flatMap((cluster) => nodesLeftOut(status, context, cluster, spec));
  if (status.phase !== "Succeeded") return violations;

  const addViolation = (what: string): number =>
    violations.push({ promise: "NeverSilent", message: `${status.upgrade} has Succeeded, though ${what}.` });
  if (status.clusters.length > 0 && status.clusters.every(({ reason }) => reason === "Held"))
    addViolation("every cluster is held");
  if (selectsNoNode(context, status)) addViolation("its Plans select no node");
  for (const name of commands.clusterLabels.names()) {
    const selected = commands.clusterLabels.since(name, Infinity).every((labels) => stageOf(spec, labels));
    if (selected && !status.clusters.some((cluster) => cluster.name === name))
      addViolation(`it says nothing of ${name}`);
  }
  // Anything that delays a newer version shows as a reason or a warning.
  for (const { plan, version } of status.reason || status.warnings.length > 0 ? [] : status.targets) {
    const wanted = commands.plans.since(plan, Infinity).map((versionOfPlan) => versionOfPlan?.spec.version ?? version);
    if (!wanted.includes(version)) addViolation(`it installed ${version}, and its Plan ${plan} names ${wanted.at(-1)}`);
  }
  return violations;
}
