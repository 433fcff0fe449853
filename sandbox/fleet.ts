import type { ChannelReading } from "../shared/http/channel.ts";
import type { ClusterClient } from "../shared/model/cluster-client.ts";
import type { Credential } from "../shared/model/credential.ts";
import { type ClusterSetup, SandboxCluster } from "./cluster.ts";
import type { Timeline } from "./timeline.ts";

/** Simulated clusters and release channels, reached by credentials and URLs as real ones are. */
export class SandboxFleet {
  readonly timeline: Timeline;
  /** The version that each URL gives. Any other URL answers 404. */
  readonly channels = new Map<string, string>();
  readonly #clusters = new Map<string, SandboxCluster>();

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  add(setup: Omit<ClusterSetup, "timeline">): SandboxCluster {
    const cluster = new SandboxCluster({ ...setup, timeline: this.timeline });
    this.#clusters.set(this.credentialOf(setup.name).server, cluster);
    return cluster;
  }

  credentialOf(name: string): Credential {
    return { server: `https://${name}.sandbox.invalid` };
  }

  connect({ server }: Credential): ClusterClient {
    const cluster = this.#clusters.get(server);
    if (!cluster) throw new Error(`The sandbox has no cluster at ${server}.`);
    return cluster.client();
  }

  readChannel(url: string): ChannelReading {
    const version = this.channels.get(url);
    return version === undefined ? { problem: `Channel ${url} answered 404.` } : { version };
  }
}
