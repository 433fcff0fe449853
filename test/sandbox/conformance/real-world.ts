import { onTestFinished } from "vitest";
import { connect } from "../../../shared/kube/connect.ts";
import type { ClusterClient } from "../../../shared/model/cluster-client.ts";
import type { Credential } from "../../../shared/model/credential.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { type ControlPlane, pathOf } from "../../support/control-plane.ts";
import { eventually } from "../../support/eventually.ts";
import { ignoring } from "../../support/kube/api.ts";
import { addAttachedVolume } from "../../support/kube/volumes.ts";
import { VOLUME } from "./objects.ts";
import type { World } from "./world.ts";

export async function addPlanCrd({ api }: ControlPlane, { version = "v1", scope = "Namespaced" } = {}): Promise<void> {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const crd = {
    metadata: { name: "plans.upgrade.cattle.io" },
    spec: {
      group: "upgrade.cattle.io",
      scope,
      names: { plural: "plans", kind: "Plan" },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
  await api.create(pathOf("customresourcedefinitions"), crd).catch(ignoring(409));
  await eventually(() => api.list(`/apis/upgrade.cattle.io/${version}/plans`));
}

async function addVolumeCrd({ api }: ControlPlane): Promise<void> {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  // The plural cannot be guessed from the kind.
  const crd = {
    metadata: { name: "disks.storage.example.com" },
    spec: {
      group: "storage.example.com",
      scope: "Namespaced",
      names: { plural: "disks", kind: VOLUME.kind },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
  await api.create(pathOf("customresourcedefinitions"), crd).catch(ignoring(409));
  await eventually(() => api.list(`/apis/${VOLUME.apiVersion}/disks`));
  await eventually(() => api.get(`/apis/${VOLUME.apiVersion}`));
}

function clientWith(credential: Credential): ClusterClient {
  const client = connect(credential, { clock: systemClock });
  onTestFinished(() => client.close());
  return client;
}

export function realWorld(cluster: ControlPlane): World {
  const { api, gate, kubelet, workloads } = cluster;
  return {
    connect: () => clientWith(cluster.credential),
    async connectAsNodeReader() {
      const rule = { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list"] };
      return clientWith((await cluster.addUser("node-reader", [rule])).credential);
    },
    connectAsStranger: () => clientWith({ ...cluster.credential, token: "revoked" }),
    now: systemClock.now,
    until: eventually,
    setReachable: (reachable) => (reachable ? gate.open() : gate.close()),

    addNodes: kubelet.addNodes,
    removeNode: kubelet.removeNode,
    setReady: kubelet.setReady,
    async cordonByHand(name) {
      await api.patch(pathOf("nodes", { name }), { spec: { unschedulable: true } });
    },
    async initKubeadm({ servers, ...setup }) {
      const { version } = setup;
      await kubelet.addNodes(
        ...servers.map(({ name }) => ({ name, version, roles: ["control-plane"], roleValue: "" })),
      );
      await kubelet.kubeadm.init({ ...setup, servers: servers.map(({ name }) => name) });
      for (const { name, down } of servers) if (down) await kubelet.kubeadm.breakComponent(down, name);
    },
    addForeignNode: (name, annotations, { osImage }) => kubelet.addNodes({ name, annotations, osImage }),

    async addWorkload({ kind, pinned, ...rest }) {
      const workload = { ...rest, nodeSelector: pinned ? { "kubernetes.io/hostname": rest.node } : undefined };
      if (workload.claim) await addAttachedVolume(api, workload.claim, workload.node);
      if (kind === "bare") await workloads.addPod(workload);
      else if (kind === "mirror") await workloads.addMirrorPod(workload);
      else if (kind === "DaemonSet") await workloads.addDaemonSet(workload);
      else await workloads.addReplicaSet({ ...workload, nodes: [workload.node] });
    },
    addDeployment: (name, replicas) => workloads.addDeployment({ name, replicas }),
    protect: (app, name) => workloads.addBudget({ name, app, minAvailable: 1 }),
    async addStuckPod(name, node) {
      await workloads.addPod({ name, node });
      return kubelet.holdDeletion(name);
    },
    scriptJobs(script) {
      const behaviour =
        script.kind === "fail" ? { exitCode: 1, times: script.times, logs: script.logs } : { [script.kind]: true };
      const scripted = kubelet.script(behaviour);
      return () => scripted.release();
    },

    callDeprecatedApi: async () => void (await api.list("/api/v1/endpoints")),
    async fillDisk(name) {
      const conditions = Object.entries({ Ready: "True", DiskPressure: "True", PIDPressure: "False" });
      const status = { conditions: conditions.map(([type, status]) => ({ type, status })) };
      await api.patch(`${pathOf("nodes", { name })}/status`, { status });
    },

    async enforceBaseline(name) {
      const labels = { "pod-security.kubernetes.io/enforce": "baseline" };
      await api.patch(pathOf("namespaces", { name }), { metadata: { labels } });
    },
    fillQuota: (namespace) => workloads.addQuota({ name: "full", namespace, hard: { pods: "0" } }),
    async addSecret(namespace, name, data) {
      await api.create(pathOf("secrets", { namespace }), { metadata: { name }, data });
    },
    async importIntoRancher(managesVersion) {
      await workloads.addNamespace("cattle-system");
      const features = `fleet=false,managed-system-upgrade-controller=${managesVersion},rke2=false`;
      const container = { name: "agent", image: "rancher-agent", env: [{ name: "CATTLE_FEATURES", value: features }] };
      const labels = { app: "agent" };
      const template = { metadata: { labels }, spec: { containers: [container] } };
      await api.create("/apis/apps/v1/namespaces/cattle-system/deployments", {
        metadata: { name: "cattle-cluster-agent" },
        spec: { replicas: 0, selector: { matchLabels: labels }, template },
      });
    },
    async addRivalPlan(namespace, name, controllerRuns, image) {
      await Promise.all([addPlanCrd(cluster), workloads.addNamespace(namespace)]);
      const plan = {
        apiVersion: "upgrade.cattle.io/v1",
        kind: "Plan",
        metadata: { name },
        spec: { upgrade: { image } },
      };
      await api.create(`/apis/upgrade.cattle.io/v1/namespaces/${namespace}/plans`, plan);
      if (controllerRuns) await workloads.addDeployment({ name: "system-upgrade-controller", namespace, replicas: 1 });
    },
    async addVolume(namespace, name, status) {
      await addVolumeCrd(cluster);
      const path = `/apis/${VOLUME.apiVersion}/namespaces/${namespace}/disks`;
      await api.create(path, { ...VOLUME, metadata: { name }, status });
      return () => api.delete(`${path}/${name}`);
    },
  };
}
