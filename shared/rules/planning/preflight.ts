import { isUpgradeImage, parseImage } from "../../model/image.ts";
import { cordonIsOurs, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { ClusterWhy } from "../../model/records/member.ts";
import { minorName, parseVersion, standing, tagForm } from "../../model/version.ts";
import { count, listOf } from "../../model/wording.ts";
import { minorsBehind } from "../node/hazards.ts";
import { etcdMembers, isServer, quorumAllows, runsApiServer } from "../roles.ts";
import type { Goal } from "./need.ts";

/** Kubernetes supports a kubelet this many minors behind its API server. */
const KUBELET_LAG = 3;

/** The nodes that one wave would change. */
export interface Batch {
  goal: Goal;
  nodes: NodeView[];
}

function pinnedImage({ plan, version }: Goal): ClusterWhy | undefined {
  const { image } = plan.spec.upgrade;
  const { tag } = parseImage(image);
  if (!isUpgradeImage(image) || tag === undefined || tag === tagForm(version)) return undefined;
  // A target that names no build is met by any build of that release.
  if (parseVersion(version)?.flavor === undefined && standing(tag, version) === "same") return undefined;
  return {
    reason: "ImagePinned",
    message: `Plan ${plan.metadata.name} has the target ${version}, but its image ${image} installs what its tag says. Remove the tag, or make the two agree.`,
  };
}

function stopsBetween(from: string, to: string): string[] {
  const [start, end] = [parseVersion(from), parseVersion(to)];
  if (!start || !end || start.major !== end.major) return [];
  const length = Math.min(50, end.minor - start.minor - 1);
  return Array.from({ length }, (_stop, index) => minorName({ major: end.major, minor: start.minor + index + 1 }));
}

function skewOf(
  { goal, nodes }: Batch,
  all: NodeView[],
  versionOf: (node: NodeView) => string,
): ClusterWhy | undefined {
  const { version } = goal;
  const plan = `Plan ${goal.plan.metadata.name}`;
  const skew = (node: NodeView, message: string): ClusterWhy => ({ reason: "VersionSkew", message, node: node.name });
  const unknown = nodes.find((node) => !parseVersion(versionOf(node)));
  if (unknown) {
    return skew(
      unknown,
      `Node ${unknown.name} reports "${versionOf(unknown)}", so ${plan} cannot tell whether ${version} is safe for it. Mend the node, or skip it.`,
    );
  }
  const movesApiServer = nodes.some(runsApiServer);
  const [oldest] = [...nodes, ...(movesApiServer ? all.filter(runsApiServer) : [])]
    .filter((node) => minorsBehind(versionOf(node), version) > 1)
    .sort((a, b) => minorsBehind(versionOf(b), version) - minorsBehind(versionOf(a), version));
  if (oldest) {
    const stops = listOf(stopsBetween(versionOf(oldest), version), 10) || "each minor in between";
    return skew(
      oldest,
      `${plan} would go from ${versionOf(oldest)} on node ${oldest.name} to ${version}, and Kubernetes allows one minor at a time. Upgrade to ${stops} first.`,
    );
  }
  const left = movesApiServer ? all.find((node) => minorsBehind(versionOf(node), version) > KUBELET_LAG) : undefined;
  if (!left) return undefined;
  return skew(
    left,
    `${plan} would leave node ${left.name} (${versionOf(left)}) more than ${KUBELET_LAG} minors behind ${version}. Upgrade that node first.`,
  );
}

/** Walks through the waves on paper, and finds what could never end well before anything is touched. */
export function fatalFlaw(batches: Batch[], all: NodeView[]): ClusterWhy | undefined {
  const reached = new Map<string, string>();
  for (const batch of batches) {
    if (batch.nodes.length === 0 || !isKubernetesUpgrade(batch.goal.plan)) continue;
    const flaw = pinnedImage(batch.goal) ?? skewOf(batch, all, (node) => reached.get(node.name) ?? node.kubeletVersion);
    if (flaw) return flaw;
    for (const node of batch.nodes) reached.set(node.name, batch.goal.version);
  }
  return undefined;
}

export function warningsAbout(batches: Batch[], all: NodeView[]): string[] {
  const members = etcdMembers(all.filter(isServer));
  const warnings = batches.flatMap(({ goal, nodes }) => {
    const { name } = goal.plan.metadata;
    const found: string[] = [];
    const touched = members.filter((member) => nodes.includes(member)).length;
    if (touched > 0 && members.length <= 2) {
      found.push(
        `With ${count(members.length, "datastore member")}, the cluster's API may be away while ${members.length === 1 ? "it" : "either"} restarts. Servers go one at a time.`,
      );
    } else if (Math.min(touched, goal.plan.spec.concurrency) > quorumAllows(members.length)) {
      found.push(
        `Plan ${name} takes etcd members ${quorumAllows(members.length)} at a time, whatever its concurrency, to keep the quorum of ${members.length}.`,
      );
    }
    const flavor = isKubernetesUpgrade(goal.plan) ? parseVersion(goal.version)?.flavor : undefined;
    const other = flavor && nodes.find((node) => parseVersion(node.kubeletVersion)?.flavor !== flavor);
    if (other) found.push(`Plan ${name} installs ${flavor}, but node ${other.name} reports ${other.kubeletVersion}.`);
    return found;
  });
  return [...new Set(warnings)];
}

/** A cordon of fleetroll's is never left without a word, even when no task accounts for it. */
export function strayCordons(nodes: NodeView[]): string[] {
  return nodes.filter(cordonIsOurs).map((node) => {
    const [failure] = failureMarksOf(node);
    const cause = failure
      ? `Plan ${failure.plan} failed on it (${failure.reason})`
      : `a run of Plan ${stepMarkOf(node)?.plan ?? "unknown"} was cut short on it`;
    return `Node ${node.name} stays cordoned, because ${cause}. Once it is sound: kubectl uncordon ${node.name}`;
  });
}
