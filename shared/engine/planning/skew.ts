import { isUpgradeImage, parseImage } from "../../model/image.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import { minorName, parseVersion, standing, tagForm } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { apiServerVersion } from "../control-plane.ts";
import { KUBELET_LAG, minorsBehind, movesApiServer, toVersionChange, type VersionChange } from "../node/hazards.ts";
import { toRunSettings } from "../node/run.ts";
import { runsApiServer } from "../roles.ts";
import type { PlanGoal } from "./goals.ts";

/** The nodes that one wave would change. */
export interface Transaction {
  goal: PlanGoal;
  nodes: NodeView[];
}

function pinnedImage({ plan, version }: PlanGoal): ClusterCondition | undefined {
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

/** The versions that nodes will have come to, by name. */
interface Reached {
  kubelets: Map<string, string>;
  apiServers: Map<string, string>;
}

function skewOf(
  { goal, nodes }: Transaction,
  change: VersionChange,
  { kubelets, apiServers }: Reached,
): ClusterCondition | undefined {
  const { version } = goal;
  const plan = `Plan ${goal.plan.metadata.name}`;
  const skew = (node: string, message: string): ClusterCondition => ({ reason: "VersionSkew", message, node });
  const own = nodes.map(({ name }): [string, string] => [name, kubelets.get(name) ?? ""]);
  const unknown = own.find(([, from]) => !parseVersion(from));
  if (unknown) {
    return skew(
      unknown[0],
      `Node ${unknown[0]} reports "${unknown[1]}", so ${plan} cannot tell whether ${version} is safe for it. Mend the node, or skip it.`,
    );
  }
  const leads = nodes.some((node) => movesApiServer(node, change));
  const [oldest] = [...(isControlPlanePart(change.part) ? [] : own), ...(leads ? apiServers : [])]
    .filter(([, from]) => minorsBehind(from, version) > 1)
    .sort(([, a], [, b]) => minorsBehind(b, version) - minorsBehind(a, version));
  if (oldest) {
    const [node, from] = oldest;
    const stops = listOf(stopsBetween(from, version), 10) || "each minor in between";
    return skew(
      node,
      `${plan} would go from ${from} on node ${node} to ${version}, and Kubernetes allows one minor at a time. Upgrade to ${stops} first.`,
    );
  }
  const left = leads ? [...kubelets].find(([, from]) => minorsBehind(from, version) > KUBELET_LAG) : undefined;
  if (!left) return undefined;
  return skew(
    left[0],
    `${plan} would leave node ${left[0]} (${left[1]}) more than ${KUBELET_LAG} minors behind ${version}. Upgrade that node first.`,
  );
}

/** Walks through the waves on paper, and finds what could never end well before anything is touched. */
export function fatalFlaw(
  batches: Transaction[],
  all: NodeView[],
  components: ComponentView[],
): ClusterCondition | undefined {
  const reached: Reached = {
    kubelets: new Map(all.map((node) => [node.name, node.kubeletVersion])),
    apiServers: new Map(all.filter(runsApiServer).map((node) => [node.name, apiServerVersion(node, components)])),
  };
  for (const batch of batches) {
    const { plan, version } = batch.goal;
    const change = toVersionChange(toRunSettings(plan), version);
    if (batch.nodes.length === 0 || !change) continue;
    const flaw = pinnedImage(batch.goal) ?? skewOf(batch, change, reached);
    if (flaw) return flaw;
    for (const node of batch.nodes) {
      if (isKubernetesUpgrade(plan)) reached.kubelets.set(node.name, version);
      if (movesApiServer(node, change)) reached.apiServers.set(node.name, version);
    }
  }
  return undefined;
}
