import type { ClusterSetup, HistoryEntry, NodeSetup, SandboxCluster } from "../../sandbox/cluster.ts";
import { resourceSchema } from "../../shared/model/resource.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { OLD_MEMBER, plan, recipeUpgrade, upgradeOf } from "./documents.ts";
import { server, worker } from "./nodes.ts";
import { expectExplained, type Report, reportOf } from "./report.ts";
import { actionsOf, linesOf } from "./sandbox-history.ts";
import { type SandboxHome, type SandboxWorld, useSandbox } from "./sandbox-pipeline.ts";

export const UPGRADE = { upgrade: "up" };
export const WEB = { app: "web" };

export type TestCluster = ReturnType<typeof manageCluster>;

/** One sandbox cluster, `edge`, under the Upgrade `up`. */
export async function useCluster(
  nodes: NodeSetup[] = [server("s1"), worker("w1"), worker("w2")],
  setup: Partial<ClusterSetup> = {},
): Promise<TestCluster> {
  const { world, home } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes, ...setup });
  // The preflight blocks several etcd members between `OLD` and `NEW`.
  const members = nodes.filter(({ roles }) => roles?.includes("etcd"));
  const blocked = members.length > 1 && members.some(({ version }) => version !== OLD_MEMBER);
  return manageCluster(world, home, edge, blocked ? { ignore: ["EtcdTooOld"] } : {});
}

/** Call it directly to manage the same cluster from a second home. */
export function manageCluster(world: SandboxWorld, home: SandboxHome, edge: SandboxCluster, upgradeDefaults = {}) {
  const apply = (documents: object[], spec: object = {}) =>
    home.apply([...documents, upgradeOf(documents, { ...upgradeDefaults, ...spec })]);

  async function report(): Promise<Report> {
    const status = await home.status("up");
    expectExplained(status);
    return reportOf(status);
  }

  async function preview(...documents: object[]) {
    const resources = documents.map((each) => resourceSchema.parse(each));
    return (await home.api.preview({ resources })).items[0].clusters[0];
  }

  return {
    world,
    home,
    edge,
    /** Applies the documents, and an Upgrade of the Plans among them. */
    apply,
    applyPlan: (planSpec: object = {}, spec?: object) => apply([plan("k3s", planSpec)], spec),
    previewPlan(planSpec: object = {}, spec?: object) {
      const k3s = plan("k3s", planSpec);
      return preview(k3s, upgradeOf([k3s], spec));
    },
    previewRecipe: (kubernetes: object) => preview(recipeUpgrade(kubernetes)),
    async after(ms = 5 * MINUTE): Promise<Report> {
      await world.runFor(ms);
      return report();
    },
    async ended(withinMs?: number): Promise<Report> {
      await world.runFor(1);
      await world.runUntil(async () => (await home.api.status({ ...UPGRADE, summary: true })).ended, withinMs);
      return report();
    },
    /** Runs until a line of the history begins with these words. */
    until: (words: string) => world.runUntil(() => linesOf(edge).some((line) => `${line} `.startsWith(`${words} `))),
    lines: (...types: HistoryEntry["type"][]) => linesOf(edge, ...types),
    actions: (...types: HistoryEntry["type"][]) => actionsOf(edge, ...types),
    manifests: () => edge.history.flatMap((entry) => (entry.type === "jobCreated" ? [entry.manifest] : [])),
    cordoned: () => edge.nodes().flatMap(({ name, unschedulable }) => (unschedulable ? [name] : [])),
    liveJobs: () => edge.jobs().flatMap(({ name, verdict }) => (verdict ? [] : [name])),
    events: async (type: string) => (await home.api.listEvents({})).items.filter((each) => each.type === type),
    /** Adds the pod `web`, and a disruption budget that forbids its eviction. */
    addBudget(node = "w2") {
      edge.addPod({ name: "web", node, labels: WEB });
      return edge.addBudget({ name: "keep-one", matchLabels: WEB, minAvailable: 1 });
    },
  };
}
