import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { onTestFinished } from "vitest";
import type { ControlPlane } from "../../support/control-plane.ts";
import { eventually, pathOf } from "../../support/fixtures.ts";
import { ignoring } from "../../support/kube/api.ts";

const namespace = "longhorn-system";
const apiVersion = "longhorn.io/v1beta2";

function collection(kind: string): string {
  return `/apis/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s`;
}

async function addKind({ api }: ControlPlane, kind: string): Promise<void> {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1beta2", served: true, storage: true, schema }];
  const spec = { group: "longhorn.io", scope: "Namespaced", names: { plural, kind }, versions };
  await api.create(pathOf("customresourcedefinitions"), { metadata: { name: `${plural}.longhorn.io` }, spec });
  await eventually(() => api.list(collection(kind)));
}

/**
 * Longhorn as far as a drain can tell. Each node has an instance manager's pod, under a budget with no owner that goes
 * once the node is cordoned. Both return after the uncordon, and the volume is degraded until every such pod is Ready.
 */
export async function runLonghorn(cluster: ControlPlane, nodes: string[]): Promise<void> {
  const { api } = cluster;
  const create = (kind: string, name: string, status?: object) =>
    api.create(collection(kind), { apiVersion, kind, metadata: { name }, status });
  await cluster.workloads.addNamespace(namespace);
  await Promise.all(["Volume", "Node", "InstanceManager"].map((kind) => addKind(cluster, kind)));
  await create("Volume", "data", { state: "attached", robustness: "degraded" });
  const owners = new Map<string, string | undefined>();
  for (const node of nodes) {
    await create("Node", node, { conditions: [{ type: "Ready", status: "True" }] });
    owners.set(node, (await create("InstanceManager", `instance-manager-${node}`)).metadata?.uid);
  }

  async function isServed(node: string): Promise<boolean> {
    const name = `instance-manager-${node}`;
    const labels = { "longhorn.io/component": "instance-manager", "longhorn.io/node": node };
    const [pod, budget] = ["pods", "poddisruptionbudgets"].map((resource) => pathOf(resource, { namespace, name }));
    if ((await api.get<V1Node>(pathOf("nodes", { name: node }))).spec?.unschedulable) {
      await api.delete(budget);
    } else if (!(await api.find(budget))) {
      const spec = { minAvailable: 1, selector: { matchLabels: labels } };
      await api.create(pathOf("poddisruptionbudgets", { namespace }), { metadata: { name }, spec });
    } else if (!(await api.find(pod))) {
      const ownerReferences = [{ apiVersion, kind: "InstanceManager", name, uid: owners.get(node), controller: true }];
      const spec = {
        nodeName: node,
        restartPolicy: "Never",
        containers: [{ name: "manager", image: "example.com/manager" }],
      };
      await api
        .create(pathOf("pods", { namespace }), { metadata: { name, labels, ownerReferences }, spec })
        .catch(ignoring(409));
    }
    const found = await api.find<V1Pod>(pod);
    return found?.status?.phase === "Running" && !found.metadata?.deletionTimestamp;
  }

  let running = true;
  const loop = (async () => {
    while (running) {
      const robustness = (await Promise.all(nodes.map(isServed))).every(Boolean) ? "healthy" : "degraded";
      await api.patch(`${collection("Volume")}/data`, { status: { robustness } });
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
  })();
  onTestFinished(() => {
    running = false;
    return loop;
  });
  await eventually(async () => {
    const budgets = await api.list<{ status: { currentHealthy: number } }>(pathOf("poddisruptionbudgets"));
    return budgets.filter(({ status }) => status.currentHealthy === 1).length === nodes.length;
  });
}
