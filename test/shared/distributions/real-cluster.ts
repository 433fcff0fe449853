import type { DistributionName } from "../../../shared/model/distributions.ts";
import type { Cli } from "../../support/cli.ts";
import type { ControlPlane } from "../../support/control-plane.ts";
import { BUILDS } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import type { History } from "../../support/kube/history.ts";

/** A node's name tells its role: `s1` is a server, and `w1` a worker. */
export async function install(cluster: ControlPlane, distribution: DistributionName, bare: string, names: string[]) {
  const kubeadm = distribution === "kubeadm";
  const roles = { s: kubeadm ? ["control-plane"] : ["control-plane", "etcd"], w: [] };
  const common = { version: bare + BUILDS[distribution], roleValue: kubeadm ? "" : "true", heartbeat: true };
  await cluster.kubelet.addNodes(...names.map((name) => ({ name, roles: roles[name[0]], ...common })));
  if (kubeadm) await cluster.kubelet.kubeadm.init({ version: bare, servers: names.filter((name) => name[0] === "s") });
  await cluster.mark();
}

/** The flags that name a file with one Upgrade, `kubernetes`. */
export function upgradeFile(cli: Cli, kubernetes: object, spec: object = {}): string[] {
  return ["-f", cli.write("upgrade.yaml", recipeUpgrade(kubernetes, spec, "kubernetes"))];
}

/** In order, as "snapshot s1", "cordon s1", "api-server s1 v1.34.3" and "kubelet s1 v1.34.3". */
export function milestonesOf({ timeline }: History): string[] {
  return timeline.flatMap((entry) => {
    const { type, node } = entry;
    if ("version" in entry) return `${type} ${node} ${entry.version}`;
    if (type === "pod-succeeded" && entry.step === "snapshot") return `snapshot ${node}`;
    return ["cordon", "uncordon", "eviction"].includes(type) ? `${type} ${node}` : [];
  });
}

/** The milestones of a node whose kubelet is upgraded. */
export function nodeMilestones(node: string, version: string, ...whileDrained: string[]): string[] {
  return [`cordon ${node}`, ...whileDrained, `kubelet ${node} ${version}`, `uncordon ${node}`];
}

/** The nodes whose pulls had succeeded when any other Job was first made, or a node first cordoned. Sorted. */
export function pulledFirst({ events }: History): string[] {
  const first = events.findIndex(({ type, step }) => type === "cordon" || (type === "job-created" && step !== "pull"));
  const pulls = events.slice(0, first).filter(({ type }) => type === "pod-succeeded");
  return pulls.map(({ node }) => node).sort();
}

/** Every breach of Kubernetes's skew policy, at any moment of the history of nodes that all began at `from`. */
export function skewBreaches({ timeline }: History, from: string, names: string[]): string[] {
  const minorOf = (version: string): number => Number(version.split(".")[1]);
  const kubelets = new Map(names.map((name) => [name, minorOf(from)]));
  const apiServers = new Map([...kubelets].filter(([name]) => name[0] === "s"));
  return timeline.flatMap((entry) => {
    if (!("version" in entry)) return [];
    const { type, node, version } = entry;
    const moved = type === "kubelet" ? kubelets : apiServers;
    const stride = minorOf(version) - (moved.get(node) ?? Number.NaN);
    moved.set(node, minorOf(version));
    const [oldest, newest] = [Math.min(...apiServers.values()), Math.max(...apiServers.values())];
    return [
      stride !== 0 && stride !== 1 && "went back, or skipped a minor",
      newest - oldest > 1 && "API servers are two minors apart",
      Math.max(...kubelets.values()) > oldest && "a kubelet is newer than an API server",
      newest - Math.min(...kubelets.values()) > 3 && "a kubelet is four minors behind",
    ].flatMap((breach) => (breach ? `${type} ${node} ${version}: ${breach}` : []));
  });
}
