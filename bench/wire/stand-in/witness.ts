import * as z from "zod";
import type { Fleet, Testimony } from "../protocol.ts";
import type { Cluster } from "./cluster.ts";

const EXPECTED = "cordon job uncordon";
const versionSchema = z.object({ nodeInfo: z.object({ kubeletVersion: z.string() }) });
const nodeOfJobSchema = z.object({ "fleetroll/node": z.string() });

/** A number that goes up and down, and the highest that it has been. */
class Gauge {
  most = 0;
  #now = 0;

  add(change: number): void {
    this.#now += change;
    this.most = Math.max(this.most, this.#now);
  }
}

/** Judges the rollout by what the clusters saw of it. */
export class ClusterReader {
  readonly connections = new Gauge();
  readonly requests: Record<string, number> = {};
  readonly faults: string[] = [];
  handshakes = 0;
  readonly #fleet: Fleet;
  readonly #inFlight = new Gauge();
  readonly #stories = new Map<Cluster, { name: string; ofNodes: Map<string, string[]> }>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  follow(name: string, cluster: Cluster): void {
    const ofNodes = new Map<string, string[]>();
    const cordoned = new Set<string>();
    let givenBack = 0;
    const note = (node: string, what: string): void => void ofNodes.set(node, [...(ofNodes.get(node) ?? []), what]);
    this.#stories.set(cluster, { name, ofNodes });
    cluster.of("jobs").watch("0", ({ type, object }) => {
      if (type === "ADDED") note(nodeOfJobSchema.parse(object.metadata.annotations)["fleetroll/node"], "job");
    });
    cluster.of("nodes").watch("0", ({ object: { metadata, spec } }) => {
      if (Boolean(spec?.unschedulable) === cordoned.has(metadata.name)) return;
      if (cordoned.delete(metadata.name)) {
        note(metadata.name, "uncordon");
        if (++givenBack === this.#fleet.nodes) this.#inFlight.add(-1);
        return;
      }
      if (ofNodes.size === 0) this.#inFlight.add(1);
      if (cordoned.size > 0) this.faults.push(`${name} had two nodes cordoned at once`);
      cordoned.add(metadata.name);
      note(metadata.name, "cordon");
    });
  }

  testify(): Testimony {
    const faults = [...this.faults];
    let nodeBytes = 0;
    for (const [cluster, { name, ofNodes }] of this.#stories) {
      for (const node of cluster.of("nodes").all()) {
        const story = ofNodes.get(node.metadata.name)?.join(" ") ?? "nothing";
        const { kubeletVersion } = versionSchema.parse(node.status).nodeInfo;
        if (story !== EXPECTED || kubeletVersion !== this.#fleet.target)
          faults.push(`${name}/${node.metadata.name} saw ${story}, and is on ${kubeletVersion}`);
        nodeBytes ||= JSON.stringify(node).length;
      }
    }
    const { requests, handshakes } = this;
    return {
      mostInFlight: this.#inFlight.most,
      mostConnections: this.connections.most,
      handshakes,
      requests,
      nodeBytes,
      faults,
    };
  }
}
