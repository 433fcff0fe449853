import type { V1DaemonSet, V1Deployment, V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { eventually } from "../eventually.ts";
import { type Api, ignoring, pathOf } from "./api.ts";

/** Its pods are labelled `app: <name>`, and the namespace defaults to `default`. */
interface Workload {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  emptyDir?: boolean;
  /** The name of a PersistentVolumeClaim that it mounts. */
  claim?: string;
  nodeSelector?: Record<string, string>;
}

interface BudgetSpec {
  name: string;
  namespace?: string;
  /** The workload that it guards. */
  app: string;
  minAvailable?: number | string;
  maxUnavailable?: number | string;
}

function template(
  { name, labels, emptyDir, claim, nodeSelector }: Workload,
  spec: object = {},
): { metadata: object; spec: object } {
  return {
    metadata: { labels: { app: name, ...labels } },
    spec: {
      containers: [{ name: "app", image: "registry.example.com/app:1" }],
      volumes: [
        ...(emptyDir ? [{ name: "scratch", emptyDir: {} }] : []),
        ...(claim ? [{ name: "data", persistentVolumeClaim: { claimName: claim } }] : []),
      ],
      nodeSelector,
      ...spec,
    },
  };
}

/** Adds what a cluster's users would run on it. Each call resolves once its pods are Running. */
export class Workloads {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** With the account `default`, and any others named. */
  async addNamespace(name: string, options: { labels?: object; serviceAccounts?: string[] } = {}): Promise<void> {
    await this.#api.create(pathOf("namespaces"), { metadata: { name, labels: options.labels } });
    for (const account of ["default", ...(options.serviceAccounts ?? [])]) {
      const path = pathOf("serviceaccounts", { namespace: name });
      await this.#api.create(path, { metadata: { name: account } }).catch(ignoring(409));
    }
  }

  /** A pod that no controller manages. */
  addPod(pod: Workload & { node: string }): Promise<V1Pod> {
    return this.#runPod(pod, pod.node, { name: pod.name });
  }

  addMirrorPod(pod: Workload & { node: string }): Promise<V1Pod> {
    return this.#runPod(pod, pod.node, { name: pod.name, annotations: { "kubernetes.io/config.mirror": "mirror" } });
  }

  /** One pod on each entry of `nodes`, named `<name>-0` and so on. The scheduler places their replacements. */
  async addReplicaSet(set: Workload & { nodes: string[] }): Promise<void> {
    await Promise.all(set.nodes.map((node, index) => this.#runPod(set, node, { name: `${set.name}-${index}` })));
    await this.#runSet("replicasets", set, { replicas: set.nodes.length, template: template(set) });
  }

  /** The scheduler places its pods. */
  async addDeployment(set: Workload & { replicas: number }): Promise<void> {
    await this.#runSet("deployments", set, { replicas: set.replicas, template: template(set) });
  }

  /** One pod, `<name>-0`, which starts on that node. Once evicted it comes back elsewhere under the same name. */
  async addStatefulSet(set: Workload & { node: string }): Promise<void> {
    const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: [set.node] }] };
    const affinity = {
      nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
    };
    await this.#runSet("statefulsets", set, { replicas: 1, template: template(set, { affinity }) });
  }

  /** On every node, whatever its taints. */
  async addDaemonSet(set: Workload): Promise<void> {
    const path = await this.#create("daemonsets", set, {
      template: template(set, { tolerations: [{ operator: "Exists" }] }),
    });
    const nodes = await this.#api.list(pathOf("nodes"));
    await eventually(async () => (await this.#api.get<V1DaemonSet>(path)).status?.numberReady === nodes.length);
  }

  /** Gives a function that removes the budget. */
  async addBudget({ name, namespace, app, ...limits }: BudgetSpec): Promise<() => Promise<void>> {
    const path = await this.#create(
      "poddisruptionbudgets",
      { name, namespace },
      { selector: { matchLabels: { app } }, ...limits },
    );
    await eventually(async () => (await this.#api.get<V1PodDisruptionBudget>(path)).status?.observedGeneration === 1);
    return () => this.#api.delete(path);
  }

  /** `hard` is such as `{ pods: "0" }`. Gives a function that removes the quota. */
  async addQuota(quota: { name: string; namespace: string; hard: object }): Promise<() => Promise<void>> {
    await this.#api.create(pathOf("resourcequotas", { namespace: quota.namespace }), {
      metadata: { name: quota.name },
      spec: { hard: quota.hard },
    });
    const path = pathOf("resourcequotas", quota);
    await eventually(
      async () => (await this.#api.get<{ status?: { used?: object } }>(path)).status?.used !== undefined,
    );
    return () => this.#api.delete(path);
  }

  async #create(resource: string, { name, namespace = "default" }: Workload, spec: object): Promise<string> {
    const object = { metadata: { name }, spec: { selector: { matchLabels: { app: name } }, ...spec } };
    await this.#api.create(pathOf(resource, { namespace }), object);
    return pathOf(resource, { namespace, name });
  }

  async #runSet(resource: string, set: Workload, spec: { replicas: number; template: object }): Promise<void> {
    const path = await this.#create(resource, set, spec);
    await eventually(async () => (await this.#api.get<V1Deployment>(path)).status?.readyReplicas === spec.replicas);
  }

  async #runPod(workload: Workload, nodeName: string, metadata: object): Promise<V1Pod> {
    const base = template(workload, { nodeName });
    const pods = pathOf("pods", { namespace: workload.namespace ?? "default" });
    const created = await this.#api.create(pods, { ...base, metadata: { ...base.metadata, ...metadata } });
    return eventually(async () => {
      const pod = await this.#api.get<V1Pod>(pathOf("pods", created.metadata));
      if (pod.status?.phase !== "Running") throw new Error(`The pod ${pod.metadata?.name} is ${pod.status?.phase}`);
      return pod;
    });
  }
}
