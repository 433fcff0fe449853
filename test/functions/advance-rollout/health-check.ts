import type { SandboxCluster } from "../../../sandbox/cluster.ts";

export const HEALTH_CHECK = {
  name: "shop",
  timeout: "2m",
  resource: { apiVersion: "example.com/v1", kind: "Shop", expression: "object.status.open" },
};

/** With `unknown` the field is missing, so that the check cannot be evaluated. */
export function setHealth(cluster: SandboxCluster, health: "good" | "bad" | "unknown"): void {
  const status: Record<string, boolean> = health === "unknown" ? {} : { open: health === "good" };
  cluster.putObject({ apiVersion: "example.com/v1", kind: "Shop", metadata: { name: "shop" }, status });
}
