import * as z from "zod";
import { DISTRIBUTION_NAMES, type DistributionName, distributionSchema } from "./distributions.ts";
import { parseVersion } from "./version.ts";

/** What a built-in Plan does on a node. A recipe is the sequence of such Plans for one distribution. */
export const partSchema = z.enum([
  /** Pulls the distribution's upgrade image. */
  "image",
  /** Fetches and verifies all that the distribution's scripts will install. */
  "download",
  "snapshot",
  /** Upgrades the control plane on the first server. */
  "apply",
  /** Upgrades it on the others, to the version that `apply` installed. */
  "control-plane",
  /** Upgrades the kubelet, after the control plane. */
  "kubelet",
  /** Runs the upgrade image, which upgrades everything on the node. */
  "node",
]);
export type Part = z.infer<typeof partSchema>;

export const recipeSchema = z.object({
  distribution: distributionSchema,
  part: partSchema,
  /** A digest of the Upgrade's settings from which the Plan was made. */
  settings: z.string(),
  /** It takes nodes back to an older version. Only `node`, `kubelet` and `apply` do. */
  rollback: z.literal(true).optional(),
});
export type Recipe = z.infer<typeof recipeSchema>;

export function isPull(part: Part | undefined): boolean {
  return part === "image" || part === "download";
}

/** A pull or a snapshot, which changes nothing that the node runs. */
export function isPreparatoryPart(part: Part | undefined): boolean {
  return isPull(part) || part === "snapshot";
}

/** It upgrades the node's API server, but not its kubelet. */
export function isControlPlanePart(part: Part | undefined): boolean {
  return part === "apply" || part === "control-plane";
}

/** It replaces the service that runs the node's kubelet. */
export function isKubeletPart(part: Part | undefined): boolean {
  return part === "node" || part === "kubelet";
}

const ROLES = [
  ...(["pull", "snapshot", "apply", "control-plane", "etcd", "servers", "workers"] as const),
  ...(["rollback-workers", "rollback-apply", "rollback-servers"] as const),
];
export type RecipeRole = (typeof ROLES)[number];
const PLAN_NAME = new RegExp(`^(?:${DISTRIBUTION_NAMES.join("|")})-1-(\\d+)(?:-(\\d+))?-(${ROLES.join("|")})$`);

/** As `k3s-1-34-workers`. A rollback, or a stop for etcd, may share its minor with another: `k3s-1-33-10-servers`. */
export function recipePlanName(
  distribution: DistributionName,
  version: string,
  role: RecipeRole,
  withPatch = false,
): string {
  const { minor = 0, patch = 0 } = parseVersion(version) ?? {};
  return `${distribution}-1-${minor}${withPatch ? `-${patch}` : ""}-${role}`;
}

export function parseRecipePlanName(name: string): { minor: number; patch?: string; role: RecipeRole } | undefined {
  const [, minor, patch, written] = PLAN_NAME.exec(name) ?? [];
  const role = ROLES.find((each) => each === written);
  return role && { minor: Number(minor), patch, role };
}
