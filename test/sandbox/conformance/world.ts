import type { ClusterClient } from "../../../shared/model/cluster-client.ts";
import type { ComponentView, Json, NodeView } from "../../../shared/model/observations.ts";

/** What the suite needs of a cluster beside its client: the things that kubelets, and other people, do to it. */
export interface World {
  /** Another client of the cluster, closed when the test ends. */
  connect(): ClusterClient;
  /** A client whose user may only read nodes. The test uses no other client afterwards. */
  connectAsNodeReader(): Promise<ClusterClient>;
  /** A client whose credential the cluster does not accept. The test uses no other client afterwards. */
  connectAsStranger(): ClusterClient;
  now(): number;
  /** Lets time pass until `attempt` neither throws nor returns false, and gives its result. */
  until<T>(attempt: () => T | Promise<T>): Promise<T>;
  setReachable(reachable: boolean): void;

  /** Nodes start Ready, at `OLD_VERSION`. */
  addNodes(...nodes: WorldNode[]): Promise<void>;
  removeNode(name: string): Promise<void>;
  setReady(node: string, ready: boolean): Promise<void>;
  cordonByHand(node: string): Promise<void>;
  /** kubeadm's ConfigMap at that version, and new control-plane nodes with their static pods. Only later clients see them. */
  initKubeadm(setup: WorldKubeadm): Promise<void>;
  /** A node that has those annotations from another tool. The sandbox cannot read them, and is told what they mean. */
  addForeignNode(name: string, annotations: Record<string, string>, shows: ForeignSigns): Promise<void>;

  /** A Running pod on that node, in `default`, labelled `app: <name>`. */
  addWorkload(workload: WorldWorkload): Promise<void>;
  /** In `default`, with all its pods Ready. */
  addDeployment(name: string, replicas: number): Promise<void>;
  /** A budget, in `default`, that allows no disruption of that workload. Gives a function that lifts it. */
  protect(workload: string, budget: string): Promise<() => Promise<void>>;
  /** A bare pod that, once deleted, stays Terminating until the returned function is called. */
  addStuckPod(name: string, node: string): Promise<() => void>;
  /** How the pods of `upgrade` Jobs go from now on. Gives a function that releases those that wait. */
  scriptJobs(script: JobScript): () => void;

  /** Somebody lists `endpoints`, which is deprecated and has no release set for its removal. */
  callDeprecatedApi(): Promise<void>;
  fillDisk(node: string): Promise<void>;

  /** The namespace refuses privileged pods. */
  enforceBaseline(namespace: string): Promise<void>;
  /** The namespace has no room for another pod. Gives a function that makes room. */
  fillQuota(namespace: string): Promise<() => Promise<void>>;
  /** An Opaque Secret that fleetroll did not make. `data` is base64. */
  addSecret(namespace: string, name: string, data: Record<string, string>): Promise<void>;
  importIntoRancher(managesVersion: boolean): Promise<void>;
  addRivalPlan(namespace: string, name: string, controllerRuns: boolean, image?: string): Promise<void>;
  /** A `Volume` of `storage.example.com/v1`, a kind that exists from then on. Gives a function that deletes it. */
  addVolume(namespace: string, name: string, status: Json): Promise<() => Promise<void>>;
}

interface WorldNode {
  name: string;
  labels?: Record<string, string>;
  heartbeat?: boolean;
}

type ForeignSigns = Pick<NodeView, "osImage" | "ownerMarks" | "externalDatastore">;

interface WorldKubeadm {
  version: string;
  /** `down` is a static pod that is not ready. */
  servers: { name: string; down?: ComponentView["name"] }[];
  externalEtcd?: boolean;
  pinnedEtcd?: string;
}

interface WorldWorkload {
  name: string;
  node: string;
  kind: "bare" | "mirror" | "ReplicaSet" | "DaemonSet";
  emptyDir?: boolean;
  labels?: Record<string, string>;
  /** It selects that node by its hostname. */
  pinned?: boolean;
  /** Bound to the CSI volume `pv-<claim>`, which is attached to that node. */
  claim?: string;
}

type JobScript =
  | { kind: "hold" }
  | { kind: "imagePull" }
  /** Exit 1, for every pod or only the first so many. */
  | { kind: "fail"; times?: number; logs?: string[] };
