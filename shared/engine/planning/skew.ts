import { isUpgradeImage, parseImage } from "../../model/image.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import { compareToTarget, minorName, parseVersion, tagForm } from "../../model/version.ts";
import { imagePinned, leavesKubeletBehind, skipsMinors, unreadableVersion } from "../conditions/planning.ts";
import { apiServerVersion } from "../control-plane.ts";
import { toRunSettings } from "../node/context.ts";
import { KUBELET_LAG, minorsBehind, movesApiServer, toVersionChange, type VersionChange } from "../node/hazards.ts";
import { runsApiServer } from "../roles.ts";
import type { WaveNodes } from "./tasks.ts";
import type { PathPlan } from "./upgrade-path.ts";

/** By node name. */
interface Versions {
  kubelets: Map<string, string>;
  apiServers: Map<string, string>;
}

/** Simulates the waves one after another, to find a breach of the version skew policy before any node is touched. */
export function checkSkew(
  waves: WaveNodes[],
  nodes: NodeView[],
  components: ComponentView[],
): ClusterCondition | undefined {
  const versions: Versions = {
    kubelets: new Map(nodes.map((node) => [node.name, node.kubeletVersion])),
    apiServers: new Map(nodes.filter(runsApiServer).map((node) => [node.name, apiServerVersion(node, components)])),
  };
  for (const wave of waves) {
    const { plan, version } = wave.of;
    const change = toVersionChange(toRunSettings(plan), version);
    if (wave.nodes.length === 0 || !change) continue;
    const error = checkImageTag(wave.of) ?? checkWave(wave, change, versions);
    if (error) return error;
    for (const node of wave.nodes) {
      if (isKubernetesUpgrade(plan)) versions.kubelets.set(node.name, version);
      if (movesApiServer(node, change)) versions.apiServers.set(node.name, version);
    }
  }
  return undefined;
}

function checkImageTag({ plan, version }: PathPlan): ClusterCondition | undefined {
  const { image } = plan.spec.upgrade;
  const { tag } = parseImage(image);
  if (!isUpgradeImage(image) || tag === undefined || tag === tagForm(version)) return undefined;
  // A target that names no build is met by any build of that release.
  if (parseVersion(version)?.flavor === undefined && compareToTarget(tag, version) === "same") return undefined;
  return imagePinned({ plan: plan.metadata.name, version, image });
}

function checkWave({ of, nodes }: WaveNodes, change: VersionChange, versions: Versions): ClusterCondition | undefined {
  const [plan, to] = [of.plan.metadata.name, of.version];
  const kubelets = nodes.map(({ name }): [string, string] => [name, versions.kubelets.get(name) ?? ""]);
  for (const [node, from] of kubelets) if (!parseVersion(from)) return unreadableVersion({ plan, node, from, to });

  const movesServers = nodes.some((node) => movesApiServer(node, change));
  const [oldest] = [...(isControlPlanePart(change.part) ? [] : kubelets), ...(movesServers ? versions.apiServers : [])]
    .filter(([, from]) => minorsBehind(from, to) > 1)
    .sort(([, a], [, b]) => minorsBehind(b, to) - minorsBehind(a, to));
  if (oldest) return skipsMinors({ plan, node: oldest[0], from: oldest[1], to }, minorsBetween(oldest[1], to));

  for (const [node, from] of movesServers ? versions.kubelets : []) {
    if (minorsBehind(from, to) > KUBELET_LAG) return leavesKubeletBehind({ plan, node, from, to }, KUBELET_LAG);
  }
  return undefined;
}

function minorsBetween(from: string, to: string): string[] {
  const [start, end] = [parseVersion(from), parseVersion(to)];
  if (!start || !end || start.major !== end.major) return [];
  const length = Math.min(50, end.minor - start.minor - 1);
  return Array.from({ length }, (_minor, index) => minorName({ major: end.major, minor: start.minor + index + 1 }));
}
