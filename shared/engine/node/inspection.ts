import { CGROUP_V1 } from "../../distributions/hard-stops.ts";
import { distributionNamed } from "../../model/distributions.ts";
import { flavorOfImage } from "../../model/image.ts";
import type { JobStep } from "../../model/job-manifest.ts";
import { doneMarksOf } from "../../model/marks.ts";
import type { JobPodView, NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { parseVersion } from "../../model/version.ts";
import { type Inspection, REFUSED_EXIT_CODE } from "../jobs/node-scripts.ts";

// A pull looks at a k3s or RKE2 node for what would break it, before any cordon. A pull may be given up, so the upgrade
// container looks first on a node that no pull has passed.

/** The kubelet runs with the flag now, so on cgroup v1 that can only say false. */
function mayMeetCgroupV1({ kubeletVersion, kubeletFlags }: NodeView, target: string): boolean {
  const [from, to] = [parseVersion(kubeletVersion)?.minor, parseVersion(target)?.minor];
  const enters = from !== undefined && to !== undefined && from < CGROUP_V1.minor && to >= CGROUP_V1.minor;
  return enters && !kubeletFlags?.includes("fail-cgroupv1");
}

/** What a Plan has to look at on this node. One with a command of its own may well upgrade RKE2's packages. */
export function inspectionOf(plan: Plan, node: NodeView, target: string): Inspection | undefined {
  const distribution = flavorOfImage(plan.spec.upgrade.image);
  const upgrades = plan.recipe ? ["image", "node"].includes(plan.recipe.part) : isKubernetesUpgrade(plan);
  if (!distribution || !upgrades || node.labels["kubernetes.io/os"] === "windows") return undefined;
  const checks: Inspection["checks"] = [];
  const { installer } = distributionNamed(distribution);
  const inspections = installer.kind === "image" ? installer.inspections : undefined;
  if (inspections?.cgroups && mayMeetCgroupV1(node, target)) checks.push("cgroups");
  if (inspections?.package && !plan.spec.upgrade.command?.length) checks.push("package");
  return checks.length > 0 ? { distribution, checks } : undefined;
}

/** What the Job of this step looks at. */
export function inspectionAt(step: JobStep, task: ActiveTask, plan: Plan, node: NodeView): Inspection | undefined {
  const { run, version } = task;
  const passed = run.inspected || doneMarksOf(node).some((mark) => mark.inspected && mark.version === version);
  return step === "pull" || (step === "upgrade" && !passed) ? inspectionOf(plan, node, version) : undefined;
}

/** The only pod that the upgrade has had stopped at its inspection. A user's own command may exit with any code. */
export function refusedBeforeUpgrade({ attempt, job }: Run, plan: Plan | undefined, pods: JobPodView[]): boolean {
  if (!job?.inspects || job.step !== "upgrade" || !plan || plan.spec.upgrade.command?.length) return false;
  return attempt === 1 && job.failedPods <= 1 && job.podsSeen === 1 && pods[0]?.exitCode === REFUSED_EXIT_CODE;
}
