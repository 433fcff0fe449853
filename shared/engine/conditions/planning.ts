import { HOSTNAME_LABEL } from "../../model/labels.ts";
import { MAX_CLUSTER_NODES } from "../../model/limits.ts";
import type { NamespacedName, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import { count, listOf } from "../../text/wording.ts";

// Where a function takes `target`, that is how a command names the cluster or the node, as `targetOf` writes it.

type Node = Pick<NodeView, "name" | "kubeletVersion">;

// The cluster

export function clusterChanged({ name, server }: { name: string; server: string }): Condition {
  const message = `${server} now answers as another cluster than the one that was imported. If it was rebuilt: fleetroll delete cluster ${name}, and import it again.`;
  return { reason: "ClusterChanged", message };
}

export function tooManyNodes(cluster: string, nodes: number): Condition {
  const message = `Cluster ${cluster} has ${nodes} nodes, and the limit is ${MAX_CLUSTER_NODES.toLocaleString("en")}.`;
  return { reason: "TooManyNodes", message };
}

export function unsupportedPlatform({ is, instead }: { is: string; instead: string }): Condition {
  const message = `This cluster is ${is}, so fleetroll leaves its Kubernetes alone. Upgrade it with ${instead}.`;
  return { reason: "UnsupportedDistribution", message };
}

/** `titles` are of the distributions that a version would show, and `configs` would show the others. */
export function unknownDistribution({ titles, configs }: { titles: string[]; configs: string[] }): Condition {
  const message = `This cluster is neither ${titles.join(" nor ")}, and has no ${configs.join(" or ")}, so no recipe fits it. Upgrade it with the tool that installed it, or write a Plan.`;
  return { reason: "UnsupportedDistribution", message };
}

export const TURN_OFF_RANCHER =
  'Turn off version management for this cluster in Rancher (there, the Cluster\'s annotation rancher.io/imported-cluster-version-management: "false")';

/** It does not advise deleting the Plan: Rancher would create it again, and a deletion can cut its upgrade short. */
export function rancherHasPlan({ namespace, name }: NamespacedName): Condition {
  const message = `Rancher's version management has its Plan ${namespace}/${name} in this cluster, and both would take nodes down. ${TURN_OFF_RANCHER}, and Rancher withdraws its Plans. Or upgrade this cluster in Rancher.`;
  return { reason: "RivalController", message };
}

export function upgradeControllerHasPlan({ namespace, name }: NamespacedName): Condition {
  const message = `system-upgrade-controller has a Plan ${namespace}/${name} in this cluster too, and both would take nodes down. To hand it over: kubectl delete plans.upgrade.cattle.io -n ${namespace} ${name}`;
  return { reason: "RivalController", message };
}

/** What a node has run since a restored backup was made. `had` is what this rollout would undo. */
export interface RunSinceBackup {
  node: string;
  plan: string;
  backupTime: string;
  had: string;
}

export function changedSinceBackup(first: RunSinceBackup, otherNodes: number, target: string): ClusterCondition {
  const { node, plan, backupTime, had } = first;
  const more = otherNodes > 0 ? ` The same is true of ${count(otherNodes, "more node")}.` : "";
  const message = `Node ${node} has run Plan ${plan} since the restored backup of ${backupTime}, and has had ${had}.${more} This rollout could take it backwards, so no node starts. Apply your current files. To leave the cluster as it is: fleetroll skip ${target}. To run this rollout there anyway: fleetroll retry ${target}`;
  return { reason: "ChangedSinceBackup", node, message };
}

// The upgrade path

export function resolving(what: string): Condition {
  return { reason: "Resolving", message: `Finding out ${what}.` };
}

export function viaSkipsMinors(node: Node, version: string, minors: string[]): ClusterCondition {
  const message = `Node ${node.name} runs ${node.kubeletVersion}, and via leads to ${version} without ${listOf(minors, 10)}. Kubernetes allows one minor at a time: add a version of each to via.`;
  return { reason: "VersionSkew", message, node: node.name };
}

export function hopExcluded(hop: string, version: string): Condition {
  const message = `The path to ${version} leads through ${hop}, which is in the Upgrade's excludeVersions. Name another patch of that minor in via.`;
  return { reason: "VersionExcluded", message };
}

export function noServerForSnapshot(excludedServer: string | undefined): Condition {
  const cause = excludedServer
    ? `server ${excludedServer} is excluded from it`
    : "every server that holds the datastore is skipped";
  const message = `No snapshot can be taken, since ${cause}. Undo that, or back it up yourself and set kubernetes.snapshot: false.`;
  return { reason: "NoSnapshot", message };
}

/** A server whose control plane cannot be taken to `version`, because the cluster has gone on to `newer`. */
type Overtaken = Record<"distribution" | "server" | "version" | "newer", string>;

export function apiServerAhead(ahead: string, { distribution, server, version, newer }: Overtaken): Condition {
  const message = `The API server of ${ahead} already runs ${newer}, so ${distribution} cannot take server ${server} to ${version}. Upgrade to ${newer} or later.`;
  return { reason: "VersionSkew", message };
}

export function newerVersionApplied({ distribution, server, version, newer }: Overtaken): Condition {
  const message = `${distribution} has applied ${newer} to this cluster, so server ${server} can only follow to that version, and not to ${version}. Upgrade to ${newer} or later.`;
  return { reason: "VersionSkew", message };
}

// Version skew

export function imagePinned({ plan, version, image }: Record<"plan" | "version" | "image", string>): Condition {
  const message = `Plan ${plan} has the target ${version}, but its image ${image} installs what its tag says. Remove the tag, or make the two agree.`;
  return { reason: "ImagePinned", message };
}

type Skew = Record<"plan" | "node" | "from" | "to", string>;

export function unreadableVersion({ plan, node, from, to }: Skew): ClusterCondition {
  const message = `Node ${node} reports "${from}", so Plan ${plan} cannot tell whether ${to} is safe for it. Fix the node, or skip it.`;
  return { reason: "VersionSkew", message, node };
}

export function skipsMinors({ plan, node, from, to }: Skew, minors: string[]): ClusterCondition {
  const message = `Plan ${plan} would go from ${from} on node ${node} to ${to}, and Kubernetes allows one minor at a time. Upgrade to ${listOf(minors, 10) || "each minor in between"} first.`;
  return { reason: "VersionSkew", message, node };
}

export function leavesKubeletBehind({ plan, node, from, to }: Skew, maxMinors: number): ClusterCondition {
  const message = `Plan ${plan} would leave node ${node} (${from}) more than ${maxMinors} minors behind ${to}. Upgrade that node first.`;
  return { reason: "VersionSkew", message, node };
}

// One node

export function disabledByLabel(node: string, label: string): Condition {
  const message = `Node ${node} has the label ${label}=disabled. Remove that label to upgrade it.`;
  return { reason: "NodeExcluded", message };
}

export function hostnameLabelMissing(node: string): Condition {
  const message = `Node ${node} has no ${HOSTNAME_LABEL} label. Add that label to upgrade it.`;
  return { reason: "NodeExcluded", message };
}

export function alreadyNewer({ name, kubeletVersion }: Node, version: string): Condition {
  const message = `Node ${name} runs ${kubeletVersion}, newer than ${version}, and is never downgraded.`;
  return { reason: "AlreadyNewer", message };
}

/** With `apiServer`, it is that version which is not the target, and not the kubelet's. */
export function labelledAsDone(facts: { node: Node; version: string; label: string; apiServer?: string }): Condition {
  const { node, version, label, apiServer } = facts;
  const actual = apiServer ? `its API server runs ${apiServer}` : `reports ${node.kubeletVersion}`;
  const message = `Node ${node.name} is labelled as finished, yet ${actual} and not ${version}. To upgrade it again: kubectl label node ${node.name} ${label}-`;
  return { reason: "LabelledAsDone", message };
}

/** With `target`, it also says how to skip the node. */
export function wrongDistribution(facts: { plan: string; installs: string; node: Node; target?: string }): Condition {
  const { plan, installs, node, target } = facts;
  const skip = target ? ` To go on without that node: fleetroll skip ${target}` : "";
  const message = `Plan ${plan} installs ${installs}, but selects node ${node.name}, which reports ${node.kubeletVersion} and so is no ${installs} node. Narrow the Plan's nodeSelector or the Upgrade's clusters.${skip}`;
  return { reason: "WrongDistribution", message };
}

export function unsupportedNode(node: Node, cause: "windows" | { expected: string }): Condition {
  const what =
    cause === "windows"
      ? "runs Windows, for which there is no recipe"
      : `reports ${node.kubeletVersion}, and so is no ${cause.expected} node`;
  const message = `Node ${node.name} ${what}. Upgrade it by hand or with a Plan, before it is more than three minors behind.`;
  return { reason: "UnsupportedDistribution", message };
}

export function nodeSkipped(node: string): Condition {
  return { reason: "SkippedByUser", message: `Node ${node} was skipped. A retry that names it undoes that.` };
}

export function queuedBehind(node: string, first: string): Condition {
  return { reason: "Queued", message: `Node ${node} waits for node ${first}, which goes first.` };
}

// A cluster with nothing left to start

/** `emptyPlans` has a sentence for each Plan that selects nothing. */
export function noNodesSelected(emptyPlans: string[]): Condition {
  const message = `${emptyPlans.slice(0, 5).join(" ")} Fix the nodeSelector, or label the nodes.`;
  return { reason: "NoNodesSelected", message: emptyPlans.length > 0 ? message : "The cluster has no nodes." };
}

export function onlyUpgradedNodeSkipped(node: string): Condition {
  const message = `Node ${node} is NotReady and was skipped, and no other node at the target is Ready.`;
  return { reason: "SkippedByUser", message };
}

export function noUpgradedNodeReady(node: string, target: string | undefined): ClusterCondition {
  const message = `Node ${node} has the target but is NotReady, and no other node at the target is Ready. Bring it back${target ? `, or: fleetroll skip ${target}` : "."}`;
  return { reason: "NodeNotReady", message, node };
}

export function upgradedNodesGone(nodes: string[]): Condition {
  return { reason: "NodeGone", message: `No node at the target is left in the cluster. It had ${listOf(nodes)}.` };
}

export function allNodesLost(target: string): Condition {
  const message = `Every node has vanished from the cluster since its upgrade began. Once they are back: fleetroll retry ${target}`;
  return { reason: "NodeLost", message };
}

/** For a cluster that is known only by its inventory. */
export function unsupportedCluster(distribution: string): Condition {
  const message = `No built-in recipe upgrades this cluster, whose distribution is listed as ${distribution}. Use a Plan for it.`;
  return { reason: "UnsupportedDistribution", message };
}
