import type { ComponentView, NodeView } from "../model/observations.ts";
import { distributionOfVersion } from "../model/release.ts";
import { displayForm, parseVersion, standing } from "../model/version.ts";
import type { ClusterReader } from "./cluster-reader.ts";

type Versioned = Pick<NodeView, "name" | "kubeletVersion">;

/** The servers' static pods. A cluster whose distribution has none is not asked. */
export async function componentsOf(reader: ClusterReader, servers: Versioned[]): Promise<ComponentView[]> {
  const none = servers.every(({ kubeletVersion }) => distributionOfVersion(kubeletVersion).staticPods === "none");
  return none ? [] : await reader.read({ kind: "components" });
}

/** Nothing for a pod that is not there, or whose tag is no version. */
export function versionOf(components: ComponentView[], node: string, name: ComponentView["name"]): string | undefined {
  const tag = components.find((each) => each.node === node && each.name === name)?.tag;
  return tag !== undefined && parseVersion(tag) ? tag : undefined;
}

/**
 * Most distributions move the API server with the kubelet. Elsewhere it is that of the static pod, or, while that is not
 * shown, the kubelet's, which is never the newer of the two.
 */
export function apiServerVersion({ name, kubeletVersion }: Versioned, components: ComponentView[]): string {
  if (distributionOfVersion(kubeletVersion).staticPods !== "before-kubelet") return kubeletVersion;
  return versionOf(components, name, "kube-apiserver") ?? kubeletVersion;
}

/** The same, but for the time in which RKE2 has restarted its kubelet and has yet to replace the API server's pod. */
export function runningApiServerVersion(node: Versioned, components: ComponentView[]): string {
  const version = apiServerVersion(node, components);
  const tag = versionOf(components, node.name, "kube-apiserver");
  return tag && standing(tag, version) === "older" ? displayForm(tag.replace(/-build\d+$/, "")) : version;
}

function isVital({ name }: ComponentView): boolean {
  return name === "etcd" || name === "kube-apiserver";
}

/** A node stays Ready while its etcd member or its API server is down. */
export function ailing(components: ComponentView[]): ComponentView[] {
  return components.filter((each) => each.down && isVital(each));
}

/** Which of etcd and the API server are among these. */
export function vitalsShown(components: ComponentView[]): string[] {
  return [...new Set(components.filter(isVital).map(({ name }) => name))];
}
