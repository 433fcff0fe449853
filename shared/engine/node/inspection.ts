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

// An inspection is a read-only script that looks for what would make the upgrade break the node. A pull runs it, before
// any cordon. A pull may be skipped, so the upgrade container runs it first on a node that no pull has passed.

/** The inspection that a Plan needs on this node, if any. */
export function chooseInspection(plan: Plan, node: NodeView, target: string): Inspection | undefined {
  const distribution = flavorOfImage(plan.spec.upgrade.image);
  const upgrades = plan.recipe ? ["image", "node"].includes(plan.recipe.part) : isKubernetesUpgrade(plan);
  if (!distribution || !upgrades || node.labels["kubernetes.io/os"] === "windows") return undefined;
  const { installer } = distributionNamed(distribution);
  const inspections = installer.kind === "image" ? installer.inspections : undefined;
  const checks: Inspection["checks"] = [];
  if (inspections?.cgroups && mayFailOnCgroupV1(node, target)) checks.push("cgroups");
  // A Plan with its own command may well upgrade the packages itself.
  if (inspections?.package && !plan.spec.upgrade.command?.length) checks.push("package");
  return checks.length > 0 ? { distribution, checks } : undefined;
}

/** A kubelet that runs on cgroup v1 with `fail-cgroupv1` must have it set to false, and so will keep running. */
function mayFailOnCgroupV1({ kubeletVersion, kubeletFlags }: NodeView, target: string): boolean {
  const [from, to] = [parseVersion(kubeletVersion)?.minor, parseVersion(target)?.minor];
  const crosses = from !== undefined && to !== undefined && from < CGROUP_V1.minor && to >= CGROUP_V1.minor;
  return crosses && !kubeletFlags?.includes("fail-cgroupv1");
}

/** The inspection that this step's Job runs, if any. */
export function inspectionAt(step: JobStep, task: ActiveTask, plan: Plan, node: NodeView): Inspection | undefined {
  const { run, version } = task;
  const passed = run.inspected || doneMarksOf(node).some((mark) => mark.inspected && mark.version === version);
  return step === "pull" || (step === "upgrade" && !passed) ? chooseInspection(plan, node, version) : undefined;
}

/** The upgrade's only pod stopped at its inspection. A user's own command may exit with any code, so it proves nothing. */
export function refusedBeforeUpgrade({ attempt, job }: Run, plan: Plan | undefined, pods: JobPodView[]): boolean {
  if (!job?.inspects || job.step !== "upgrade" || !plan || plan.spec.upgrade.command?.length) return false;
  return attempt === 1 && job.failedPods <= 1 && job.podsSeen === 1 && pods[0]?.exitCode === REFUSED_EXIT_CODE;
}
