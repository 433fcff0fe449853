import common from "../../distributions/common/common.sh";
import type { ImageInstaller, Script } from "../../distributions/distribution.ts";
import { type DistributionName, distributionNamed } from "../../model/distributions.ts";
import type { Recipe } from "../../model/recipe.ts";

/** A script exits with this when a retry would not help. */
export const REFUSED_EXIT_CODE = 65;

/** Which of a distribution's read-only scripts run on a node before it is changed. */
export interface Inspection {
  distribution: DistributionName;
  checks: (keyof NonNullable<ImageInstaller["inspections"]>)[];
}

/** The text goes into every Job, so blank lines and comments are dropped. */
function join(files: Script): string {
  return files.join("\n").replace(/^[ \t]*(#.*)?\n/gm, "");
}

/** The text that `sh -c` runs for a built-in Plan. Undefined if the Plan runs an upgrade image instead. */
export function scriptOf({ distribution, part }: Recipe): string | undefined {
  const { installer, snapshotScript } = distributionNamed(distribution);
  if (part === "snapshot") return join(snapshotScript);
  if (installer.kind === "image" || part === "image" || part === "node") return undefined;
  return join(installer.scripts[part]);
}

export function inspectionScript({ distribution, checks }: Inspection): string {
  const { installer } = distributionNamed(distribution);
  const inspections = installer.kind === "image" ? installer.inspections : undefined;
  return join([`DISTRIBUTION=${distribution}`, common, ...checks.flatMap((check) => inspections?.[check] ?? [])]);
}
