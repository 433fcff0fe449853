import type { NodeView } from "../../model/observations.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import { parseVersion } from "../../model/version.ts";
import { toVersionChange, type VersionChange } from "../node/hazards.ts";
import { toRunSettings } from "../node/run.ts";
import type { Ahead } from "./finding.ts";

export function changeIn({ revision, task }: Pick<Ahead, "revision" | "task">): VersionChange | undefined {
  return toVersionChange(toRunSettings(revision.plan), task.version);
}

export function minorOf(version: string): number {
  return parseVersion(version)?.minor ?? Number.NaN;
}

/** The nodes whose kubelet comes to that minor, or goes through it, from an older one. */
export function kubeletsEntering(ahead: Ahead[], minor: number): NodeView[] {
  const entering = ahead.filter(({ node, task, revision }) => {
    const crosses = minorOf(node.kubeletVersion) < minor && minorOf(task.version) >= minor;
    return crosses && !isControlPlanePart(task.part) && changeIn({ revision, task });
  });
  return [...new Set(entering.map(({ node }) => node))];
}
