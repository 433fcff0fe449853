import { groupBy } from "../../data/collections.ts";
import { cordonIsOurs, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { drainOf, isKubernetesUpgrade, LONE_NODE_ANNOTATION, type Plan } from "../../model/plan.ts";
import { isControlPlanePart, isKubeletPart, isPreparatoryPart } from "../../model/recipe.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { parseVersion } from "../../model/version.ts";
import { count, listOf } from "../../text/wording.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { rebootDueWarning } from "../conditions/os.ts";
import * as revert from "../conditions/revert.ts";
import type { PlanningContext } from "../context.ts";
import { etcdMembers, isServer, quorumAllows } from "../roles.ts";
import { formatSelector, nearestLabels } from "../selectors.ts";
import { revertOf } from "../strategy.ts";
import { chooseRevert, findOneWayChange, mayRestoreAlone } from "../way-back.ts";
import type { WaveNodes } from "./tasks.ts";

export const MAX_LEFT_BEHIND = 20;

/** `plan` says each `kind` once for a fleet, however the messages differ in their nodes' names. */
export interface Warning {
  kind: string;
  message: string;
}

export function ofKind(kind: string, messages: string[]): Warning[] {
  return messages.map((message) => ({ kind, message }));
}

export function warnOfEmptyPlan({ metadata, spec: { nodeSelector } }: Plan, nodes: NodeView[]): string {
  const labelSets = nodes.map(({ labels }) => labels);
  const actual = nodes.length > 0 ? nearestLabels(nodeSelector, labelSets) : "the cluster has no nodes";
  return `Plan ${metadata.name} selects no node with ${formatSelector(nodeSelector)}: ${actual}.`;
}

export function warnOfSkippedNodes(tasks: NodeTask[]): Warning[] {
  const skipped = tasks.flatMap(({ phase, why, node }) => (phase === "Skipped" && why ? { ...why, node } : []));
  return [...groupBy(skipped, ({ reason }) => reason)].map(([reason, group]) => {
    const names = [...new Set(group.map(({ node }) => node))];
    return { kind: reason, message: `Skipped ${count(names.length, "node")} as ${reason}: ${listOf(names)}.` };
  });
}

/** Outages that the waves cannot avoid, and settings that will not do what they say. */
export function warnOfWaves(waves: WaveNodes[], all: NodeView[]): Warning[] {
  const members = etcdMembers(all.filter(isServer));
  const warnings = new Map<string, Warning>();
  const warn = (kind: string, message: string): unknown => warnings.set(message, { kind, message });
  for (const { of, nodes } of waves) {
    const { plan } = of;
    if (isPreparatoryPart(plan.recipe?.part)) continue;
    const { name } = plan.metadata;
    const restarted = members.filter((member) => nodes.includes(member)).length;
    if (restarted > 0 && members.length <= 2) {
      warn(
        "ApiOutage",
        `With ${count(members.length, "datastore member")}, the cluster's API may be unavailable while ${members.length === 1 ? "it" : "either"} restarts. Servers go one at a time.`,
      );
    } else if (Math.min(restarted, of.concurrency ?? plan.spec.concurrency) > quorumAllows(members.length)) {
      warn(
        "Quorum",
        `Plan ${name} takes etcd members ${quorumAllows(members.length)} at a time, whatever its concurrency, to keep the quorum of ${members.length}.`,
      );
    }
    const [lone] = all.length === 1 && drainOf(plan, 1) ? nodes : [];
    if (lone) {
      const remedy =
        plan.recipe || plan.os
          ? "set drain: false in strategy"
          : `give Plan ${name} the annotation ${LONE_NODE_ANNOTATION}: "false"`;
      warn(
        "OnlyNodeDrained",
        `Node ${lone.name} is the cluster's only node, so its drain leaves every evicted pod Pending until the node is back, and for good if its Job fails. To only cordon it, ${remedy}.`,
      );
    }
    const flavor = isKubernetesUpgrade(plan) ? parseVersion(of.version)?.flavor : undefined;
    const other = flavor && nodes.find((node) => parseVersion(node.kubeletVersion)?.flavor !== flavor);
    if (other)
      warn(
        "OtherDistribution",
        `Plan ${name} installs ${flavor}, but node ${other.name} reports ${other.kubeletVersion}.`,
      );
  }
  return [...warnings.values()];
}

/** As Nodes report their `osImage`. k3s names itself when it runs in a container. */
const WITHOUT_SYSTEMD = /^(Alpine|Devuan|Void|Artix|OpenWrt|Talos|k3OS|K3s )/i;

/** The nodes that will not go back by themselves. Whether a timer can be armed is only certain on the node. */
export function warnOfNoRevert({ upgrade, nodes: all }: PlanningContext, waves: WaveNodes[]): Warning[] {
  const { spec } = upgrade.resource;
  const changing = waves.filter(({ of, nodes }) => nodes.length > 0 && !of.plan.recipe?.rollback);
  if (changing.some(({ of }) => of.plan.os)) return ofKind("NoOsRevert", [revert.OS_HAS_NO_REVERT]);
  const settings = revertOf(spec);
  if (!settings) return [];
  const names = (nodes: NodeView[]): string[] => [...new Set(nodes.map(({ name }) => name))];
  const servers = all.filter(isServer);
  const kubelets = changing.filter(({ of }) => isKubeletPart(of.plan.recipe?.part));
  const unarmed = kubelets.flatMap(({ nodes }) => nodes.filter(({ osImage = "" }) => WITHOUT_SYSTEMD.test(osImage)));
  // Within its minor a rollback can take a control plane back.
  const controlPlane = changing.flatMap(({ of: { plan, version }, nodes }) =>
    isControlPlanePart(plan.recipe?.part)
      ? nodes.filter((node) => settings.restoreSnapshot || findOneWayChange(node, node.kubeletVersion, version))
      : [],
  );
  const unsafe = kubelets.flatMap(({ of: { version }, nodes }) => {
    const changes = nodes.map((node) => chooseRevert(spec, node, version, servers).unsafe);
    const [affected, change] = [nodes.filter((_node, index) => changes[index]), changes.find((each) => each)];
    const alone = affected.every((node) => mayRestoreAlone(node, servers));
    const etcd = change?.kind === "etcd" ? change : undefined;
    return change ? revert.unsafeRevertWarning({ servers: names(affected), version, etcd, alone }) : [];
  });
  return [
    ...ofKind("NoSystemd", unarmed.length > 0 ? [revert.noSystemdWarning(names(unarmed))] : []),
    ...ofKind(
      "NoControlPlaneRevert",
      controlPlane.length > 0 ? [revert.controlPlaneWarning(names(controlPlane), settings.restoreSnapshot)] : [],
    ),
    ...ofKind("NoServerRevert", unsafe),
  ];
}

export function warnOfRebootsDue(tasks: NodeTask[]): string[] {
  const due = tasks.flatMap(({ node, os, run }) => (os?.rebootDue && !run ? node : []));
  return due.length > 0 ? [rebootDueWarning(due)] : [];
}

export interface LeftBehind {
  nodes: string[];
  warnings: string[];
}

/**
 * Finds the nodes that have a cordon or an in-progress annotation of fleetroll's, and no task that reports it. A run
 * that was lost with its cluster, or that another home started, has no task here until the Lease is taken.
 */
export async function findLeftBehind(
  { reader, clusterRollout, nodes }: PlanningContext,
  tasks: NodeTask[],
  verdict: Verdict | undefined,
): Promise<LeftBehind> {
  const nodesIn = (...phases: NodeTask["phase"][]): Set<string> =>
    new Set(tasks.flatMap(({ node, phase }) => (phases.includes(phase) ? node : [])));
  const reported = nodesIn("Preparing", "Draining", "Upgrading", "Verifying", "Failed");
  // With a verdict no node starts, so a Pending task will not uncordon its node.
  const willStart = verdict ? nodesIn() : nodesIn("Pending");
  const marked = nodes.filter((node) => {
    if (reported.has(node.name)) return false;
    return willStart.has(node.name) ? stepMarkOf(node) && !clusterRollout.slot : stepMarkOf(node) || cordonIsOurs(node);
  });
  // Whoever holds the Lease is working on every annotated node, and the user must not be told to uncordon those.
  const mayBeInUse = !clusterRollout.lease && marked.some(stepMarkOf);
  const lease = mayBeInUse ? await unlessForbidden(reader.read({ kind: "clusterLease" }), () => null) : null;
  const left = lease?.holder && lease.remainingMs > 0 ? marked.filter((node) => !stepMarkOf(node)) : marked;
  return {
    nodes: left.map(({ name }) => name),
    warnings: left.map((node) => warnOfLeftBehind(node, willStart.has(node.name))),
  };
}

function warnOfLeftBehind(node: NodeView, willStart: boolean): string {
  const cordoned = cordonIsOurs(node);
  const stays = `Node ${node.name} stays ${cordoned ? "cordoned" : "marked as in progress"}`;
  const run = `run of Plan ${stepMarkOf(node)?.plan ?? "unknown"}`;
  if (willStart) return `${stays}, by an unfinished ${run}. That run is resumed before any other node starts.`;
  if (!cordoned) return `${stays}, because a ${run} was cut short on it. The next upgrade here resumes that run first.`;
  const [failure] = failureMarksOf(node);
  const cause = failure ? `Plan ${failure.plan} failed on it (${failure.reason})` : `a ${run} was cut short on it`;
  return `${stays}, because ${cause}. Once it is healthy: kubectl uncordon ${node.name}`;
}
