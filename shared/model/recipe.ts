import * as z from "zod";
import { parseVersion } from "./version.ts";

/** Those that have a built-in recipe. */
export const DISTRIBUTIONS = ["k3s", "rke2", "kubeadm"] as const;
export const distributionSchema = z.enum(DISTRIBUTIONS);
export type Distribution = z.infer<typeof distributionSchema>;

/** What one of a recipe's Plans does on a node. */
export const partSchema = z.enum([
  /** Pulls the upgrade image of k3s or RKE2. */
  "image",
  /** Fetches and verifies all that kubeadm's other parts will install. */
  "download",
  "snapshot",
  /** `kubeadm upgrade apply`, on one control-plane node. */
  "apply",
  /** `kubeadm upgrade node`, on the other control-plane nodes. */
  "control-plane",
  /** The kubelet of a kubeadm node. */
  "kubelet",
  /** All of k3s or RKE2, which is one program. */
  "node",
]);
export type Part = z.infer<typeof partSchema>;

export const recipeSchema = z.object({
  distribution: distributionSchema,
  part: partSchema,
  /** A digest of the Upgrade's settings from which the Plan was made. */
  settings: z.string(),
});
export type Recipe = z.infer<typeof recipeSchema>;

export function isPull(part: Part | undefined): boolean {
  return part === "image" || part === "download";
}

/** It changes nothing that the node runs. */
export function isChore(part: Part | undefined): boolean {
  return isPull(part) || part === "snapshot";
}

/** It moves the node's API server, and leaves its kubelet behind. */
export function isControlPlanePart(part: Part | undefined): boolean {
  return part === "apply" || part === "control-plane";
}

const ROLES = ["pull", "snapshot", "apply", "control-plane", "etcd", "servers", "workers"] as const;
export type RecipeRole = (typeof ROLES)[number];
const PLAN_NAME = new RegExp(`^(?:${DISTRIBUTIONS.join("|")})-1-(\\d+)(?:-(\\d+))?-(${ROLES.join("|")})$`);

/** As `k3s-1-34-workers`. A stop for etcd's sake may share its minor with another, and is `k3s-1-33-10-servers`. */
export function recipePlanName(distribution: Distribution, version: string, role: RecipeRole, forEtcd = false): string {
  const { minor = 0, patch = 0 } = parseVersion(version) ?? {};
  return `${distribution}-1-${minor}${forEtcd ? `-${patch}` : ""}-${role}`;
}

export function parseRecipePlanName(name: string): { minor: number; patch?: string; role: RecipeRole } | undefined {
  const [, minor, patch, written] = PLAN_NAME.exec(name) ?? [];
  const role = ROLES.find((each) => each === written);
  return role && { minor: Number(minor), patch, role };
}
