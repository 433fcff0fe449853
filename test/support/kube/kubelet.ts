import type { V1Node, V1Pod, V1Taint } from "@kubernetes/client-node";
import { HOSTNAME_LABEL, nodeLabelValue } from "../../../shared/model/labels.ts";
import type { KeyPair } from "../certificates.ts";
import { type Api, ignoring, pathOf } from "./api.ts";
import type { AppBehaviour } from "./app-pods.ts";
import type { Informer } from "./informer.ts";
import { Kubeadm } from "./kubeadm.ts";
import { startLogServer } from "./log-server.ts";
import { PodRunner } from "./pod-runner.ts";
import type { Behaviour, PodScript } from "./pod-script.ts";

export const OLD_VERSION = "v1.33.4+k3s1";
const HEARTBEAT_MS = 500;

interface NodeSpec {
  name: string;
  /** Such as `control-plane` and `etcd`. */
  roles?: string[];
  /** The value of its role labels: "true" as k3s has it (the default), or "" as kubeadm has. */
  roleValue?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  taints?: V1Taint[];
  /** Default: `OLD_VERSION`. */
  version?: string;
  osImage?: string;
  ready?: boolean;
  /** By somebody other than fleetroll. */
  cordoned?: boolean;
  /** Has a Lease, renewed twice a second while the node is Ready. */
  heartbeat?: boolean;
}

/** Stands in for every node's kubelet. Pods of Jobs follow scripts; any other is Ready at once, unless `scriptApp` says otherwise. */
export interface Kubelet {
  kubeadm: Kubeadm;
  /** A bare name is a Ready worker. */
  addNodes(...nodes: (string | NodeSpec)[]): Promise<void>;
  removeNode(name: string): Promise<void>;
  setReady(node: string, ready: boolean): Promise<void>;
  setVersion(node: string, version: string): Promise<void>;
  /** Stopping it leaves the node Ready, as a real one is for a while after it has gone down. */
  setHeartbeat(node: string, beating: boolean): void;
  /** Where several scripts match a pod, the newest wins. */
  script(behaviour: Behaviour): PodScript;
  scriptApp(behaviour: AppBehaviour): void;
  /** Gives a function that tells the fewest Ready pods that the app has had at any moment since. */
  countReady(app: string): () => number;
  /** Once deleted, the pod of that name stays Terminating until the returned function is called. */
  holdDeletion(pod: string): () => void;
  reset(): void;
  stop(): void;
}

export function isReady(node: V1Node): boolean {
  return node.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

function isServing({ metadata, status }: V1Pod): boolean {
  const ready = status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  return ready === true && !metadata?.deletionTimestamp;
}

function conditions(ready: boolean): object[] {
  const [status, reason] = ready ? ["True", "KubeletReady"] : ["Unknown", "NodeStatusUnknown"];
  return [{ type: "Ready", status, reason, lastHeartbeatTime: new Date(), lastTransitionTime: new Date() }];
}

function nodeManifest(node: NodeSpec, logPort: number): object {
  const roles = (node.roles ?? []).map((role) => [`node-role.kubernetes.io/${role}`, node.roleValue ?? "true"]);
  const capacity = { cpu: "64", memory: "256Gi", pods: "250" };
  return {
    metadata: {
      name: node.name,
      labels: {
        [HOSTNAME_LABEL]: nodeLabelValue(node.name),
        "kubernetes.io/os": "linux",
        ...Object.fromEntries(roles),
        ...node.labels,
      },
      annotations: node.annotations,
    },
    spec: { taints: node.taints, unschedulable: node.cordoned },
    status: {
      capacity,
      allocatable: capacity,
      conditions: conditions(node.ready ?? true),
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: logPort } },
      nodeInfo: {
        kubeletVersion: node.version ?? OLD_VERSION,
        osImage: node.osImage,
        bootID: "first-boot",
        operatingSystem: "linux",
        architecture: "amd64",
      },
    },
  };
}

export async function startKubelet(
  api: Api,
  pods: Informer<V1Pod>,
  tls: KeyPair,
  onFault: (error: unknown) => void,
): Promise<Kubelet> {
  const beating = new Set<string>();
  const down = new Set<string>();
  const renewal = (): object => ({ renewTime: new Date().toISOString().replace("Z", "000Z") });

  async function setReady(name: string, ready: boolean): Promise<void> {
    if (ready) down.delete(name);
    else down.add(name);
    await api.patch(`${pathOf("nodes", { name })}/status`, { status: { conditions: conditions(ready) } });
  }

  async function setVersion(name: string, kubeletVersion: string): Promise<void> {
    await runner.apps.onVersion(name, kubeletVersion);
    await api.patch(`${pathOf("nodes", { name })}/status`, { status: { nodeInfo: { kubeletVersion } } });
  }

  async function addNode(node: NodeSpec): Promise<void> {
    const { name } = node;
    await api.create(pathOf("nodes"), nodeManifest(node, logServer.port));
    if (node.ready === false) down.add(name);
    if (!node.heartbeat) return;
    const spec = { holderIdentity: name, leaseDurationSeconds: 40, ...renewal() };
    await api.create(pathOf("leases", { namespace: "kube-node-lease" }), { metadata: { name }, spec });
    beating.add(name);
  }

  const kubeadm = new Kubeadm(api);
  const runner = new PodRunner(api, { kubeadm, setReady, setVersion });
  const logServer = await startLogServer(tls, (pod) => runner.logs.get(pod));
  pods.onChange((event, pod) => runner.onChange(event, pod).catch(onFault));
  const heartbeats = setInterval(() => {
    for (const name of beating) {
      const path = pathOf("leases", { namespace: "kube-node-lease", name });
      if (!down.has(name)) api.patch(path, { spec: renewal() }).catch(ignoring(404)).catch(onFault);
    }
  }, HEARTBEAT_MS);

  return {
    kubeadm,
    async addNodes(...nodes) {
      await Promise.all(nodes.map((node) => addNode(typeof node === "string" ? { name: node } : node)));
    },
    async removeNode(name) {
      beating.delete(name);
      down.delete(name);
      await api.delete(pathOf("nodes", { name }));
      await api.delete(pathOf("leases", { namespace: "kube-node-lease", name }));
    },
    setReady,
    setVersion,
    setHeartbeat: (name, on) => void (on ? beating.add(name) : beating.delete(name)),
    script: (behaviour) => runner.script(behaviour),
    scriptApp: (behaviour) => void runner.apps.behaviours.push(behaviour),
    countReady(app) {
      const ready = (): number =>
        pods.all().filter((pod) => pod.metadata?.labels?.app === app && isServing(pod)).length;
      // The informer may have yet to hear of the pods that the app begins with, so only a fall counts.
      let [last, fewest] = [ready(), Number.POSITIVE_INFINITY];
      pods.onChange(() => {
        const now = ready();
        if (now < last) fewest = Math.min(fewest, now);
        last = now;
      });
      return () => Math.min(fewest, last);
    },
    holdDeletion: (pod) => runner.holdDeletion(pod),
    reset() {
      runner.reset();
      beating.clear();
      down.clear();
    },
    stop() {
      runner.reset();
      clearInterval(heartbeats);
      logServer.stop();
    },
  };
}
