import { EXPIRY_NOTICE_MS } from "../../shared/time/clock.ts";
import type { Cluster } from "../api.ts";
import { formatRelative, serverNow } from "../live/time.tsx";
import { formatCount } from "../parts/status.tsx";

// What the fleet's table says of a cluster. The search reads the same words.

export function isUnreachable({ status }: Cluster): boolean {
  return status.reason !== undefined;
}

export function isExpiring({ status: { credentialExpiresAt } }: Cluster): boolean {
  return credentialExpiresAt !== undefined && Date.parse(credentialExpiresAt) - serverNow() <= EXPIRY_NOTICE_MS;
}

export function hasCordons({ status }: Cluster): boolean {
  return status.cordoned !== undefined;
}

interface State {
  text: string;
  /** The colour of its badge. What is normal has none. */
  style?: "Failed" | "Blocked" | "Paused";
  detail?: string;
}

export function statesOf(cluster: Cluster, now: number): State[] {
  const { reason, message, credentialExpiresAt: expiry, observedAt, cordoned, hold } = cluster.status;
  const states: State[] = [];
  if (reason) states.push({ text: reason, style: "Failed", detail: message });
  if (expiry && isExpiring(cluster)) {
    const text = `Credential ${Date.parse(expiry) > now ? "expires" : "expired"} ${formatRelative(expiry, now)}`;
    states.push({ text, style: "Blocked" });
  }
  if (states.length === 0) states.push({ text: observedAt ? "Reachable" : "Not seen yet" });
  if (cordoned) states.push({ text: "Left cordoned", style: "Blocked", detail: cordoned.join(", ") });
  if (cluster.spec.paused) states.push({ text: "Paused", style: "Paused" });
  if (hold) states.push({ text: "Held", style: "Paused", detail: hold.reason });
  return states;
}

/** Newest first, and each with its number of nodes if they differ. */
export function describeVersions({ status: { kubelets = {} } }: Cluster): string[] {
  const versions = Object.entries(kubelets).sort(([a], [b]) => b.localeCompare(a, "en", { numeric: true }));
  return versions.map(([version, nodes]) =>
    versions.length > 1 ? `${version} (${formatCount(nodes, "node")})` : version,
  );
}

export function describeLastSeen({ status: { agent, observedAt } }: Cluster, now: number): string {
  if (agent?.lastHeardAt) return `${formatRelative(agent.lastHeardAt, now)}, by agent ${agent.version}`;
  return observedAt && !agent ? formatRelative(observedAt, now) : "never";
}
