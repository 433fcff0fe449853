import type { ClusterSetup, NodeSetup } from "../../../../sandbox/cluster.ts";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { oneCluster, server, worker } from "../../../functions/step-cluster/one-cluster.ts";
import { plan, upgrade } from "../../../support/documents.ts";

export const WEB = { app: "web" };
export const GONE = { apiVersion: "flowcontrol.apiserver.k8s.io/v1beta3", resource: "flowschemas", removedIn: "1.34" };

/** By default a k3s server and two workers, under a Plan that drains them. */
export async function useScene(
  nodes: NodeSetup[] = [server("s1"), worker("w1"), worker("w2")],
  setup: Partial<ClusterSetup> = {},
) {
  const t = await oneCluster(nodes, setup);
  async function preview(documents: object[]) {
    const resources = documents.map((each) => resourceSchema.parse(each));
    return (await t.home.api.preview({ resources })).items[0].clusters[0];
  }
  return {
    ...t,
    start: (spec = {}, planSpec = {}) => t.apply([plan("k3s", { drain: {}, ...planSpec })], spec),
    preview: (spec = {}, planSpec = {}) =>
      preview([plan("k3s", { drain: {}, ...planSpec }), upgrade("up", ["k3s"], spec)]),
    previewRecipe: (kubernetes: object) => preview([upgrade("up", [], { plans: undefined, kubernetes })]),
    addBudget(node = "w2") {
      t.edge.addPod({ name: "web", node, labels: WEB });
      return t.edge.addBudget({ name: "keep-one", matchLabels: WEB, minAvailable: 1 });
    },
    events: async (type: string) => (await t.home.api.listEvents({})).items.filter((each) => each.type === type),
  };
}
