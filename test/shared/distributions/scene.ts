import { expect } from "vitest";
import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

export type Distribution = "k3s" | "rke2" | "kubeadm";

export const DISTRIBUTIONS: Distribution[] = ["k3s", "rke2", "kubeadm"];
export const BUILDS = { k3s: "+k3s1", rke2: "+rke2r1", kubeadm: "" };
/** k3s-upgrade takes no build from before the month of v1.33.11, where most of these clusters start. */
export const TARGETS = { k3s: "v1.34.7", rke2: "v1.34.3", kubeadm: "v1.34.3" };

export function builtIn(kubernetes: object, spec: object = {}): object {
  return {
    apiVersion: "fleetroll/v1",
    kind: "Upgrade",
    metadata: { name: "up" },
    spec: { clusters: {}, kubernetes, ...spec },
  };
}

/** Nodes by name: `s…` are servers, `e…` hold only etcd, and `c…` only a control plane. A value is a version, or a setup. */
export function setupOf(distribution: Distribution, nodes: Record<string, string | object>, rest: object = {}) {
  const etcd = distribution === "kubeadm" ? [] : ["etcd"];
  const roles = { s: ["control-plane", ...etcd], e: etcd, c: ["control-plane"] };
  const setups = Object.entries(nodes).map(([name, given]) => {
    const own = typeof given === "string" ? { version: given } : given;
    const roleValue = distribution === "kubeadm" ? "" : "true";
    const version = own.version.includes("+") ? own.version.replace(/\+$/, "") : own.version + BUILDS[distribution];
    return { name, roles: roles[name[0]] ?? [], roleValue, ...own, version };
  });
  const kubeadm = distribution === "kubeadm" ? { version: setups[0].controlPlane ?? setups[0].version } : undefined;
  return { name: "edge", nodes: setups, kubeadm, ...rest };
}

export function allAt(version: string, ...names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, version]));
}

/** Each pod that ran, as `34-workers w1`. */
export function podsOf({ history }: SandboxCluster): string[] {
  return history.flatMap((entry) =>
    entry.type === "podStarted" ? `${entry.plan.replace(/^\w+-1-/, "")} ${entry.node}` : [],
  );
}

export function changesOf(cluster: SandboxCluster): string[] {
  return podsOf(cluster).filter((pod) => !pod.includes("-pull "));
}

export function expectUntouched({ history }: SandboxCluster): void {
  expect(history.filter(({ type, step }) => type === "cordon" || step === "upgrade")).toEqual([]);
}

export async function useCluster(
  distribution: Distribution,
  nodes: Record<string, string | object>,
  rest: object = {},
) {
  const sandbox = await useSandbox();
  const cluster = await sandbox.world.addCluster(setupOf(distribution, nodes, rest));
  const apply = (kubernetes: object = {}, spec?: object) =>
    sandbox.home.apply([builtIn({ version: TARGETS[distribution], ...kubernetes }, spec)]);
  return {
    ...sandbox,
    cluster,
    apply,
    async run(kubernetes?: object, spec?: object) {
      await apply(kubernetes, spec);
      return sandbox.ended("up");
    },
    started: (pod: string) => sandbox.world.runUntil(() => podsOf(cluster).includes(pod)),
    status: async () => (await sandbox.home.status("up")).clusters[0],
    node: (name: string) => cluster.nodes().find((node) => node.name === name),
    jobOf: (plan: string) =>
      cluster.history.find((entry) => entry.type === "jobCreated" && entry.plan.endsWith(plan))?.manifest,
  };
}
