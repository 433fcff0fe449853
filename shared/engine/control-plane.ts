import type { ComponentView, NodeView } from "../model/observations.ts";
import { distributionOfVersion } from "../model/release.ts";
import { compareToTarget, displayForm, parseVersion } from "../model/version.ts";
import type { ClusterReader } from "./cluster-reader.ts";

// The control plane's static pods, and the version of each API server.

type Versioned = Pick<NodeView, "name" | "kubeletVersion">;

/** The servers' static pods. A cluster whose distribution has none is not asked. */
export async function readComponents(reader: ClusterReader, servers: Versioned[]): Promise<ComponentView[]> {
  const none = servers.every(({ kubeletVersion }) => distributionOfVersion(kubeletVersion).staticPods === "none");
  return none ? [] : await reader.read({ kind: "components" });
}

/** Undefined if the pod is missing, or its tag is not a version. */
export function componentVersion(
  components: ComponentView[],
  node: string,
  name: ComponentView["name"],
): string | undefined {
  const tag = components.find((each) => each.node === node && each.name === name)?.tag;
  return tag !== undefined && parseVersion(tag) ? tag : undefined;
}

/**
 * Most distributions upgrade the API server together with the kubelet. For the others it is the static pod's version,
 * or the kubelet's while that pod is missing, since the kubelet is never the newer of the two.
 */
export function apiServerVersion({ name, kubeletVersion }: Versioned, components: ComponentView[]): string {
  if (distributionOfVersion(kubeletVersion).staticPods !== "before-kubelet") return kubeletVersion;
  return componentVersion(components, name, "kube-apiserver") ?? kubeletVersion;
}

/** Like `apiServerVersion`, but allows for RKE2 having restarted its kubelet and not yet replaced the API server. */
export function runningApiServerVersion(node: Versioned, components: ComponentView[]): string {
  const version = apiServerVersion(node, components);
  const tag = componentVersion(components, node.name, "kube-apiserver");
  return tag && compareToTarget(tag, version) === "older" ? displayForm(tag.replace(/-build\d+$/, "")) : version;
}

function isVital({ name }: ComponentView): boolean {
  return name === "etcd" || name === "kube-apiserver";
}

/** A node stays Ready while its etcd member or its API server is down. */
export function findDownComponents(components: ComponentView[]): ComponentView[] {
  return components.filter((each) => each.down && isVital(each));
}

export function listVitalComponents(components: ComponentView[]): string[] {
  return [...new Set(components.filter(isVital).map(({ name }) => name))];
}
