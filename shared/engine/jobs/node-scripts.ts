import common from "../../distributions/common/common.sh";
import type { ImageInstaller, Script } from "../../distributions/distribution.ts";
import { type DistributionName, distributionNamed } from "../../model/distributions.ts";
import type { JobStep } from "../../model/job-manifest.ts";
import type { Plan } from "../../model/plan.ts";
import type { Recipe } from "../../model/recipe.ts";
import { OS_SCRIPTS } from "../../os/scripts.ts";

/** What a script means by its exit code. A Job is not tried again after any of these. */
export const EXIT = {
  /** A retry would not help. */
  refused: 65,
  /** The node has gone back by itself in this run. */
  reverted: 66,
  /** No timer can be armed on the node, and the upgrade goes ahead without one. */
  notArmed: 69,
  /** The updates are installed, and the node needs a reboot. */
  rebootDue: 75,
} as const;

/** Which of a distribution's read-only scripts run on a node before it is changed. */
export interface Inspection {
  distribution: DistributionName;
  checks: (keyof NonNullable<ImageInstaller["inspections"]>)[];
}

/** The text goes into every Job, so blank lines and comments are dropped. */
function join(files: Script): string {
  return files.join("\n").replace(/^[ \t]*(#.*)?\n/gm, "");
}

function recipeScript({ distribution, part, rollback }: Recipe, step: JobStep): Script | undefined {
  const { installer, snapshotScript, revertScripts, rollbackScripts } = distributionNamed(distribution);
  if (rollback) return rollbackScripts[step === "prepare" ? step : part === "apply" ? part : "kubelet"];
  if (step === "prepare") return revertScripts.arm;
  if (part === "snapshot") return snapshotScript;
  return installer.kind === "image" || part === "image" || part === "node" ? undefined : installer.scripts[part];
}

/** The text that `sh -c` runs for a step of a built-in Plan. Undefined if the step runs an image's own command. */
export function scriptOf({ recipe, os }: Pick<Plan, "recipe" | "os">, step: JobStep): string | undefined {
  const files = os && step !== "snapshot" ? OS_SCRIPTS[step] : recipe && recipeScript(recipe, step);
  return files && join(files);
}

export function guardScript({ distribution }: Recipe): string {
  return join(distributionNamed(distribution).revertScripts.guard);
}

export function inspectionScript({ distribution, checks }: Inspection): string {
  const { installer } = distributionNamed(distribution);
  const inspections = installer.kind === "image" ? installer.inspections : undefined;
  return join([`DISTRIBUTION=${distribution}`, common, ...checks.flatMap((check) => inspections?.[check] ?? [])]);
}
