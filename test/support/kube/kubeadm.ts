import type { V1ConfigMap, V1Pod } from "@kubernetes/client-node";
import { parse, stringify } from "yaml";
import { eventually } from "../eventually.ts";
import { type Api, pathOf } from "./api.ts";

const NAMESPACE = "kube-system";
export const KUBEADM_CONFIG = pathOf("configmaps", { namespace: NAMESPACE, name: "kubeadm-config" });
/** In the order in which kubeadm replaces them. */
const VERSIONED = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const ETCD_TAG = "3.6.5-0";

export interface KubeadmSpec {
  version: string;
  /** Nodes that exist already. */
  servers: string[];
  externalEtcd?: boolean;
  pinnedEtcd?: string;
}

function staticPodPath(component: string, node: string): string {
  return pathOf("pods", { namespace: NAMESPACE, name: `${component}-${node}` });
}

/** What kubeadm keeps in a cluster, and what its commands do to that. */
export class Kubeadm {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Writes the ConfigMap, and gives each server its mirror pods. */
  async init({ version, servers, externalEtcd, pinnedEtcd }: KubeadmSpec): Promise<void> {
    const configuration = {
      apiVersion: "kubeadm.k8s.io/v1beta4",
      kind: "ClusterConfiguration",
      etcd: externalEtcd
        ? { external: { endpoints: ["https://etcd.example.com:2379"] } }
        : { local: { dataDir: "/var/lib/etcd", imageTag: pinnedEtcd } },
      imageRepository: "registry.k8s.io",
      kubernetesVersion: version,
    };
    await this.#api.create(pathOf("configmaps", { namespace: NAMESPACE }), {
      metadata: { name: "kubeadm-config" },
      data: { ClusterConfiguration: stringify(configuration) },
    });
    const tags = [...VERSIONED.map((component) => [component, version]), ...(externalEtcd ? [] : [["etcd", ETCD_TAG]])];
    await Promise.all(servers.flatMap((node) => tags.map(([component, tag]) => this.#start(component, node, tag))));
  }

  /** The version in the ConfigMap. */
  async applied(): Promise<string> {
    return (await this.#configuration()).kubernetesVersion;
  }

  /** `kubeadm upgrade apply`, which writes the configuration last. */
  async upgradeApply(node: string, version: string): Promise<void> {
    await this.#moveStaticPods(node, version);
    const configuration = { ...(await this.#configuration()), kubernetesVersion: version };
    await this.#api.patch(KUBEADM_CONFIG, { data: { ClusterConfiguration: stringify(configuration) } });
  }

  /** `kubeadm upgrade node`, which takes no version. A worker has nothing to move. */
  async upgradeNode(node: string): Promise<void> {
    await this.#moveStaticPods(node, await this.applied());
  }

  /** The pod is no longer ready, and its node still is. */
  async breakComponent(component: string, node: string): Promise<void> {
    const status = { conditions: [{ type: "Ready", status: "False" }] };
    await this.#api.patch(`${staticPodPath(component, node)}/status`, { status }, "strategic-merge");
  }

  /** As an edit of its manifest does. An upgrade of that node undoes it. */
  async editManifest(component: string, node: string, args: string[]): Promise<void> {
    await this.#api.delete(staticPodPath(component, node), { gracePeriodSeconds: 0 });
    await this.#start(component, node, component === "etcd" ? ETCD_TAG : await this.applied(), args);
  }

  async #configuration(): Promise<{ kubernetesVersion: string }> {
    return parse((await this.#api.get<V1ConfigMap>(KUBEADM_CONFIG)).data?.ClusterConfiguration ?? "");
  }

  /** A kubelet replaces the mirror of a pod whose manifest has changed, so for a moment there is none. */
  async #moveStaticPods(node: string, version: string): Promise<void> {
    for (const component of VERSIONED) {
      const pod = await this.#api.find<V1Pod>(staticPodPath(component, node));
      if (!pod || pod.spec?.containers[0]?.image?.endsWith(`:${version}`)) continue;
      await this.#api.delete(staticPodPath(component, node), { gracePeriodSeconds: 0 });
      await this.#start(component, node, version);
    }
  }

  async #start(component: string, node: string, tag: string, args?: string[]): Promise<void> {
    const { metadata } = await this.#api.get(pathOf("nodes", { name: node }));
    await this.#api.create(pathOf("pods", { namespace: NAMESPACE }), {
      metadata: {
        name: `${component}-${node}`,
        labels: { component, tier: "control-plane" },
        annotations: { "kubernetes.io/config.mirror": tag, "kubernetes.io/config.source": "file" },
        ownerReferences: [{ apiVersion: "v1", kind: "Node", name: node, uid: metadata?.uid, controller: true }],
      },
      spec: {
        nodeName: node,
        hostNetwork: true,
        containers: [{ name: component, image: `registry.k8s.io/${component}:${tag}`, args }],
      },
    });
    await eventually(
      async () => (await this.#api.get<V1Pod>(staticPodPath(component, node))).status?.phase === "Running",
    );
  }
}
