import { failureMarksOf } from "../../model/marks.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { Run } from "../../model/records/node-task.ts";
import { distributionOfVersion } from "../../model/release.ts";
import { standing } from "../../model/version.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { ailing, componentsOf, vitalsShown } from "../control-plane.ts";
import { isServer } from "../roles.ts";

// A server's static pods outlive a restart of its kubelet. RKE2 replaces them only afterwards.

type Terms = Pick<Run, "kubernetes" | "part">;

function replacesPodsAfterKubelet({ kubeletVersion }: NodeView): boolean {
  return distributionOfVersion(kubeletVersion).staticPods === "after-kubelet";
}

function upgradesPodsFirst({ kubeletVersion }: NodeView): boolean {
  return distributionOfVersion(kubeletVersion).staticPods === "before-kubelet";
}

/** What a user's Plan does to static pods is known only for RKE2. */
export function answersForStaticPods(node: NodeView, { kubernetes, part }: Terms): boolean {
  return isServer(node) && !isChore(part) && (part !== undefined || (kubernetes && replacesPodsAfterKubelet(node)));
}

/** Those that a node which starts now must show afterwards. A retry still owes those of the run that failed. */
export async function staticPodsToExpect(
  reader: ClusterReader,
  node: NodeView,
  terms: Terms,
): Promise<string[] | undefined> {
  if (!answersForStaticPods(node, terms)) return undefined;
  const own = (await componentsOf(reader, [node])).filter((pod) => pod.node === node.name);
  const shown = replacesPodsAfterKubelet(node) ? own.map(({ name }) => name) : vitalsShown(own);
  const names = [...new Set([...shown, ...failureMarksOf(node).flatMap(({ staticPods = [] }) => staticPods)])];
  return names.length > 0 || upgradesPodsFirst(node) ? names : undefined;
}

/** A release may keep its etcd. Only a server that has this release already tells that it does not. */
async function newerEtcdOfRelease(
  reader: ClusterReader,
  node: NodeView,
  components: ComponentView[],
): Promise<string | undefined> {
  const members = components.filter(({ name }) => name === "etcd");
  const own = members.find((member) => member.node === node.name);
  const newer = members.filter(({ tag }) => own && standing(own.tag, tag) === "older");
  if (newer.length === 0) return undefined;
  const servers = await reader.read({ kind: "nodes", which: "servers" });
  const peers = servers.filter(({ kubeletVersion }) => kubeletVersion === node.kubeletVersion);
  return newer.find((member) => peers.some(({ name }) => name === member.node))?.tag;
}

/** RKE2 takes its kubelet and the rest of Kubernetes from one image, tagged like `v1.34.3-rke2r1-build20251210`. */
async function outdatedPod(
  reader: ClusterReader,
  node: NodeView,
  components: ComponentView[],
): Promise<Condition | undefined> {
  const etcd = await newerEtcdOfRelease(reader, node, components);
  for (const { name, tag } of components.filter((pod) => pod.node === node.name)) {
    const wanted = name === "etcd" ? etcd : node.kubeletVersion;
    // An image that is pinned by its digest has no version to compare.
    if (wanted && !["same", "unknown"].includes(standing(tag, wanted)))
      return { reason: "VersionMismatch", message: `has its ${name} pod on ${tag}, not ${wanted}` };
  }
  return undefined;
}

/** What the static pods have yet to show, on a node that has come to its target. The message follows the node's name. */
export async function staticPodShortfall(
  reader: ClusterReader,
  node: NodeView,
  run: Run,
  components: ComponentView[],
): Promise<Condition | undefined> {
  const old = replacesPodsAfterKubelet(node) ? await outdatedPod(reader, node, components) : undefined;
  if (old) return old;
  const own = components.filter((pod) => pod.node === node.name);
  const [down] = ailing(own);
  if (down) return { reason: "NodeNotReady", message: `has its ${down.name} not ready` };
  // The API shows none of a pod for a while when it is replaced.
  const before = run.staticPods ?? (upgradesPodsFirst(node) ? vitalsShown(components) : []);
  const absent = before.find((name) => !own.some((pod) => pod.name === name));
  return absent === undefined ? undefined : { reason: "NodeNotReady", message: `shows no ${absent} pod` };
}
