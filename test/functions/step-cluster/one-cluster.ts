import type { ClusterSetup, NodeSetup, SandboxCluster } from "../../../sandbox/cluster.ts";
import type { Output } from "../../../shared/model/api/operations.ts";
import type { JobManifest } from "../../../shared/model/job-manifest.ts";
import { OLD, upgrade } from "../../support/documents.ts";
import { type SandboxHome, type SandboxWorld, useSandbox } from "../../support/sandbox-pipeline.ts";
import { type Report, reportOf } from "./report.ts";

export interface OneCluster {
  world: SandboxWorld;
  home: SandboxHome;
  edge: SandboxCluster;
  /** Applies the documents, and an Upgrade named `up` of the Plans among them. */
  apply(documents: object[], spec?: object): Promise<Output<"apply">>;
  after(ms: number): Promise<Report>;
  ended(): Promise<Report>;
  /** Waits until such a line is in the history. */
  until(line: string): Promise<void>;
  /** Lines such as "cordon w1" and "jobCreated w1 upgrade", of every type unless some are named. */
  lines(...types: string[]): string[];
  manifests(): JobManifest[];
}

export function server(name: string, more: Partial<NodeSetup> = {}): NodeSetup {
  return { name, roles: ["control-plane", "etcd"], version: OLD, ...more };
}

export function worker(name: string, more: Partial<NodeSetup> = {}): NodeSetup {
  return { name, version: OLD, ...more };
}

/** The fields of a Plan that is no Kubernetes upgrade. */
export const OS_PATCH = { version: "2027.1", upgrade: { image: "example.com/patch" } };

export async function oneCluster(nodes: NodeSetup[], setup: Partial<ClusterSetup> = {}): Promise<OneCluster> {
  const { world, home, ended } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes, ...setup });
  // From `OLD` to `NEW`, several members would be blocked for their etcd.
  const anyEtcd = nodes.filter(({ roles }) => roles?.includes("etcd")).length > 1 && { ignore: ["EtcdTooOld"] };
  const lines = (...types: string[]): string[] =>
    edge.history
      .filter(({ type }) => types.length === 0 || types.includes(type))
      .map((entry) => [entry.type, entry.node, ...("step" in entry ? [entry.step] : [])].join(" "));
  return {
    world,
    home,
    edge,
    lines,
    apply(documents, spec) {
      const plans = (documents as { kind: string; metadata: { name: string } }[]).filter(({ kind }) => kind === "Plan");
      const names = plans.map(({ metadata }) => metadata.name);
      return home.apply([...documents, upgrade("up", names, { ...anyEtcd, ...spec })]);
    },
    async after(ms) {
      await world.runFor(ms);
      return reportOf(await home.status("up"));
    },
    async ended() {
      await world.runFor(1);
      return reportOf(await ended("up"));
    },
    until: (line) => world.runUntil(() => lines().includes(line)),
    manifests: () => edge.history.flatMap((entry) => (entry.type === "jobCreated" ? [entry.manifest] : [])),
  };
}
