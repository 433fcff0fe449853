import type { VNode } from "preact";
import type { Cluster } from "../api.ts";
import { LABEL_PREFIX } from "../fleet/filters.ts";
import { describeLastSeen, describeVersions, statesOf } from "../fleet/states.ts";
import { useNow } from "../live/time.tsx";
import { links } from "../shell/route.ts";

export function Health({ cluster }: { cluster: Cluster }): VNode {
  return (
    <span class="chips">
      {statesOf(cluster, useNow()).map(({ text, style, detail }) => (
        <span key={text} class={style ? `badge ${style}` : "quiet"} title={detail}>
          {text}
        </span>
      ))}
    </span>
  );
}

export function Versions({ cluster }: { cluster: Cluster }): VNode {
  return (
    <ul>
      {describeVersions(cluster).map((text) => (
        <li key={text}>{text}</li>
      ))}
    </ul>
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

export function LastSeen({ cluster }: { cluster: Cluster }): VNode {
  return <span class="quiet">{describeLastSeen(cluster, useNow())}</span>;
}
