import { recipeUpgrade } from "./documents.ts";
import { useCluster } from "./sandbox-cluster.ts";
import { podsOf } from "./sandbox-history.ts";

type Distribution = "k3s" | "rke2" | "kubeadm";

export const DISTRIBUTIONS: Distribution[] = ["k3s", "rke2", "kubeadm"];
export const BUILDS = { k3s: "+k3s1", rke2: "+rke2r1", kubeadm: "" };
/** k3s-upgrade takes no build from before the month of v1.33.11, where most of these clusters start. */
export const TARGETS = { k3s: "v1.34.7", rke2: "v1.34.3", kubeadm: "v1.34.3" };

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

/** `useCluster`, with the nodes of a distribution and ways to apply its built-in recipe. */
export async function useDistribution(
  distribution: Distribution,
  nodes: Record<string, string | object>,
  rest: object = {},
) {
  const setup = setupOf(distribution, nodes, rest);
  const t = await useCluster(setup.nodes, setup);
  const applyRecipe = (kubernetes: object = {}, spec?: object) =>
    t.home.apply([recipeUpgrade({ version: TARGETS[distribution], ...kubernetes }, spec)]);
  return {
    ...t,
    applyRecipe,
    async runRecipe(kubernetes?: object, spec?: object) {
      await applyRecipe(kubernetes, spec);
      return (await t.ended()).status;
    },
    started: (pod: string) => t.world.runUntil(() => podsOf(t.edge).includes(pod)),
    jobOf: (plan: string) =>
      t.edge.history.find(
        ({ type, step, ...job }) => type === "jobCreated" && step !== "prepare" && job.plan.endsWith(plan),
      )?.manifest,
  };
}
