import type { VNode } from "preact";
import type { Cluster } from "../api.ts";
import { isExpiring, LABEL_PREFIX } from "../fleet/filters.ts";
import { Relative, serverNow } from "../live/time.tsx";
import { links } from "../shell/route.ts";

export function Health({ cluster }: { cluster: Cluster }): VNode {
  const { reason, message, credentialExpiresAt, observedAt } = cluster.status;
  const expiring = isExpiring(cluster) ? credentialExpiresAt : undefined;
  return (
    <span class="chips">
      {reason && (
        <span class="badge Failed" title={message}>
          {reason}
        </span>
      )}
      {expiring && (
        <span class="badge Blocked">
          <span>
            Credential {Date.parse(expiring) > serverNow() ? "expires" : "expired"} <Relative at={expiring} />
          </span>
        </span>
      )}
      {cluster.spec.paused && <span class="badge Paused">Paused</span>}
      {cluster.status.hold && (
        <span class="badge Paused" title={`Until ${cluster.status.hold.until}`}>
          Held
        </span>
      )}
      {!reason && !expiring && <span class="quiet">{observedAt ? "Reachable" : "Not seen yet"}</span>}
    </span>
  );
}

export function Labels({ cluster }: { cluster: Cluster }): VNode {
  const labels = Object.entries(cluster.metadata.labels).filter(([key]) => key !== "fleetroll/name");
  return (
    <span class="chips">
      {labels.map(([key, value]) => (
        <a key={key} class="chip" href={links.fleet(new URLSearchParams([[LABEL_PREFIX + key, value]]))}>
          {key}={value}
        </a>
      ))}
    </span>
  );
}

export function LastSeen({ cluster: { status } }: { cluster: Cluster }): VNode {
  const { version, lastHeardAt } = status.agent ?? {};
  if (lastHeardAt)
    return (
      <span>
        <Relative at={lastHeardAt} />, by agent {version}
      </span>
    );
  return status.observedAt && !status.agent ? <Relative at={status.observedAt} /> : <span>never</span>;
}
