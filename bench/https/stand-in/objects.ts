// Objects with the shape and the size that k3s gives them.
import { createHash } from "node:crypto";
import { isMap, type KubeObject, timestamp } from "./collection.ts";

export const OLD_VERSION = "v1.33.4+k3s1";

const digest = (of: string): string => createHash("sha256").update(of).digest("hex");

const IMAGES = Array.from({ length: 20 }, (_, index) => ({
  names: [
    `registry.example.com/shop/part-${index}@sha256:${digest(`${index}`)}`,
    `registry.example.com/shop/part-${index}:v1.2.3`,
  ],
  sizeBytes: 40_000_000 + index,
}));
const CAPACITY = {
  cpu: "4",
  "ephemeral-storage": "61255492Ki",
  "hugepages-2Mi": "0",
  memory: "16374584Ki",
  pods: "110",
};

function fieldsOf(value: unknown): object {
  if (Array.isArray(value)) {
    const keyed = value.filter(isMap).filter((item) => item.name ?? item.type);
    return Object.fromEntries(keyed.map((item) => [`k:{"name":"${item.name ?? item.type}"}`, fieldsOf(item)]));
  }
  return isMap(value)
    ? Object.fromEntries(Object.entries(value).map(([key, part]) => [`f:${key}`, fieldsOf(part)]))
    : {};
}

export function withManagedFields(manager: string, object: KubeObject): KubeObject {
  const entry = { manager, operation: "Update", time: timestamp(), fieldsType: "FieldsV1", fieldsV1: fieldsOf(object) };
  return { ...object, metadata: { ...object.metadata, managedFields: [entry] } };
}

export function condition(type: string, holds: boolean, more: object = {}): object {
  return { type, status: holds ? "True" : "False", lastTransitionTime: timestamp(), ...more };
}

export function nodeConditions(ready: boolean): object[] {
  const lastHeartbeatTime = timestamp();
  return [
    ...["MemoryPressure", "DiskPressure", "PIDPressure"].map((type) =>
      condition(type, false, { lastHeartbeatTime, reason: `KubeletHasNo${type}`, message: `kubelet has no ${type}` }),
    ),
    condition("Ready", ready, { lastHeartbeatTime, reason: ready ? "KubeletReady" : "KubeletNotReady" }),
  ];
}

export function nodeOf(name: string, index: number): KubeObject {
  const [address, id, isServer] = [`10.0.0.${index + 1}`, digest(name), index === 0];
  const labels = {
    "beta.kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/instance-type": "k3s",
    "beta.kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/hostname": name,
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "k3s",
    ...(isServer && { "node-role.kubernetes.io/control-plane": "true" }),
  };
  const annotations = {
    "flannel.alpha.coreos.com/backend-data": '{"VNI":1,"VtepMAC":"5e:1c:0a:77:31:02"}',
    "flannel.alpha.coreos.com/backend-type": "vxlan",
    "flannel.alpha.coreos.com/public-ip": address,
    "k3s.io/hostname": name,
    "k3s.io/internal-ip": address,
    "k3s.io/node-args": isServer ? '["server"]' : '["agent"]',
    "k3s.io/node-config-hash": id,
    "k3s.io/node-env": "{}",
    "node.alpha.kubernetes.io/ttl": "0",
    "volumes.kubernetes.io/controller-managed-attach-detach": "true",
  };
  const nodeInfo = {
    architecture: "amd64",
    bootID: id.slice(0, 36),
    containerRuntimeVersion: "containerd://2.0.5-k3s2",
    kernelVersion: "6.8.0-79-generic",
    kubeletVersion: OLD_VERSION,
    machineID: id.slice(32),
    operatingSystem: "linux",
    osImage: "Ubuntu 24.04.3 LTS",
    systemUUID: id.slice(28),
  };
  return withManagedFields("k3s", {
    metadata: { name, labels, annotations },
    spec: { podCIDR: `10.42.${index}.0/24`, providerID: `k3s://${name}` },
    status: {
      addresses: [{ type: "InternalIP", address }],
      capacity: CAPACITY,
      allocatable: CAPACITY,
      conditions: nodeConditions(true),
      images: IMAGES,
      nodeInfo,
    },
  });
}

export function podStatus(phase: "Pending" | "Running" | "Succeeded", name: string, state: object): object {
  const [id, ready] = [digest(name), phase === "Running"];
  const container = { name, state, ready, restartCount: 0, imageID: `registry.example.com/${name}@sha256:${id}` };
  return {
    phase,
    hostIP: "10.0.0.1",
    startTime: timestamp(),
    conditions: [
      ...["PodScheduled", "Initialized"].map((type) => condition(type, true)),
      ...["PodReadyToStartContainers", "ContainersReady", "Ready"].map((type) => condition(type, ready)),
    ],
    containerStatuses: [{ ...container, ...(phase !== "Pending" && { containerID: `containerd://${id}` }) }],
  };
}

export function workloadOf(nodeName: string, index: number): KubeObject {
  const app = `part-${index}`;
  const env = Array.from({ length: 10 }, (_, each) => ({ name: `SETTING_${each}`, value: digest(`${each}`) }));
  return withManagedFields("k3s", {
    metadata: {
      namespace: "shop",
      name: `${app}-${nodeName}`,
      labels: { app },
      ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: app, controller: true }],
    },
    spec: { nodeName, containers: [{ name: app, image: `registry.example.com/shop/${app}:v1.2.3`, env }] },
    status: podStatus("Running", app, { running: { startedAt: timestamp() } }),
  });
}
