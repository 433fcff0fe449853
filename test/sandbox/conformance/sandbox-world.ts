import { onTestFinished } from "vitest";
import { SandboxCluster } from "../../../sandbox/cluster.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { OLD_VERSION } from "../../support/kube/kubelet.ts";
import { VOLUME } from "./objects.ts";
import type { World } from "./world.ts";

const STEP_MS = 100;
const CONTROLLERS = { bare: "none", mirror: "Node", ReplicaSet: "ReplicaSet", DaemonSet: "DaemonSet" } as const;

export function sandboxWorld(): World {
  const timeline = virtualTimeline(Date.parse("2027-01-09T02:00:00.250Z"));
  const apiGroups: string[] = [];
  let cluster = new SandboxCluster({ name: "edge-1", timeline, nodes: [], apiGroups });

  return {
    connect() {
      const client = cluster.client();
      onTestFinished(() => client.close());
      return client;
    },
    async connectAsNodeReader() {
      for (const kind of ["jobs", "pods", "dryRun", "warning", "logs", "rivalPlans", "objects", "patchNode"] as const)
        cluster.forbid(kind);
      for (const kind of ["allPods", "budgets", "deprecatedApis"] as const) cluster.forbid(kind);
      return cluster.client();
    },
    connectAsStranger() {
      cluster.setAccess("unauthorized");
      return cluster.client();
    },
    now: timeline.now,
    async until(attempt) {
      const deadline = timeline.now() + MINUTE;
      for (; ; timeline.advanceTo(timeline.now() + STEP_MS)) {
        try {
          const result = await attempt();
          if (result === false) throw new Error(`Still false after a simulated minute: ${attempt}`);
          return result;
        } catch (error) {
          if (timeline.now() > deadline) throw error;
        }
      }
    },
    setReachable: (reachable) => cluster.setAccess(reachable ? "open" : "unreachable"),

    async addNodes(...nodes) {
      for (const { heartbeat, ...node } of nodes) cluster.addNode({ ...node, version: OLD_VERSION, lease: heartbeat });
    },
    removeNode: async (name) => cluster.removeNode(name),
    setReady: async (node, ready) => cluster.setReady(node, ready),
    cordonByHand: async (node) => cluster.cordon(node),
    async initKubeadm({ servers, ...setup }) {
      cluster = new SandboxCluster({ name: "edge-1", timeline, nodes: [], kubeadm: setup });
      for (const { name, down } of servers)
        cluster.addNode({ name, version: setup.version, roles: ["control-plane"], roleValue: "", componentDown: down });
    },
    addForeignNode: async (name, _annotations, shows) => cluster.addNode({ name, version: OLD_VERSION, shows }),

    async addWorkload({ kind, pinned, claim, ...pod }) {
      if (pinned) cluster.addWorkload({ name: pod.name, kind: "ReplicaSet", nodes: [pod.node], pinned });
      else cluster.addPod({ ...pod, labels: { app: pod.name, ...pod.labels }, controller: CONTROLLERS[kind] });
      if (claim) cluster.addVolume({ claim, pod: pod.name, detachMs: 0 });
    },
    addDeployment: async (name, replicas) => void cluster.addWorkload({ name, nodes: Array(replicas).fill("w1") }),
    async protect(app, name) {
      const budget = cluster.addBudget({ name, matchLabels: { app }, minAvailable: 1 });
      return async () => budget.release();
    },
    addStuckPod: async (name, node) => cluster.addPod({ name, node, controller: "none", stuck: true }).release,
    scriptJobs: (script) =>
      cluster.script(
        script.kind === "fail" ? { exitCode: 1, times: script.times, logs: script.logs } : { [script.kind]: true },
      ).release,

    callDeprecatedApi: async () =>
      void cluster.useDeprecatedApi({ apiVersion: "v1", resource: "endpoints", removedIn: "" }),
    fillDisk: async (node) => cluster.show(node, { pressures: ["DiskPressure"] }),

    enforceBaseline: async (namespace) => void cluster.refusePods({ by: "policy", namespace }),
    async fillQuota(namespace) {
      const quota = cluster.refusePods({ by: "quota", namespace });
      return async () => quota.release();
    },
    addSecret: async (namespace, name, data) => cluster.putSecret({ namespace, name }, { type: "Opaque", data }),
    importIntoRancher: async (managesVersion) => cluster.importIntoRancher({ managesVersion }),
    addRivalPlan: async (namespace, name, controllerRuns, image) =>
      void cluster.addRivalPlan({ namespace, name, controllerRuns, image }),
    async addVolume(namespace, name, status) {
      apiGroups.push(VOLUME.apiVersion.split("/")[0]);
      const volume = cluster.putObject({ ...VOLUME, metadata: { namespace, name }, status });
      return async () => volume.release();
    },
  };
}
