import { failureMarksOf } from "../../model/marks.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { Run } from "../../model/records/node-task.ts";
import { distributionOfVersion } from "../../model/release.ts";
import { compareToTarget } from "../../model/version.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { Unverified } from "../conditions/node.ts";
import { findDownComponents, listVitalComponents, readComponents } from "../control-plane.ts";
import { isServer } from "../roles.ts";

// A server's static pods outlive a restart of its kubelet, so they are verified apart from the node.

type RunKind = Pick<Run, "kubernetes" | "part">;

function replacesPods({ kubeletVersion }: NodeView, when: "before-kubelet" | "after-kubelet"): boolean {
  return distributionOfVersion(kubeletVersion).staticPods === when;
}

/** What a user's Plan does to static pods is known only where the distribution replaces them by itself. */
export function verifiesStaticPods(node: NodeView, { kubernetes, part }: RunKind): boolean {
  return (
    isServer(node) &&
    !isPreparatoryPart(part) &&
    (part !== undefined || (kubernetes && replacesPods(node, "after-kubelet")))
  );
}

/** The static pods that a node which starts now must show afterwards. A retry also expects those of the failed run. */
export async function listStaticPods(reader: ClusterReader, node: NodeView, run: RunKind): Promise<Run["staticPods"]> {
  if (!verifiesStaticPods(node, run)) return undefined;
  const own = (await readComponents(reader, [node])).filter((pod) => pod.node === node.name);
  const shown = replacesPods(node, "after-kubelet") ? own.map(({ name }) => name) : listVitalComponents(own);
  const names = [...new Set([...shown, ...failureMarksOf(node).flatMap(({ staticPods = [] }) => staticPods)])];
  return names.length > 0 || replacesPods(node, "before-kubelet") ? names : undefined;
}

/** For a node that has reached its target version. `components` are those of every server. */
export async function findStaticPodProblem(
  reader: ClusterReader,
  node: NodeView,
  run: Run,
  components: ComponentView[],
): Promise<Unverified | undefined> {
  const own = components.filter((pod) => pod.node === node.name);
  if (replacesPods(node, "after-kubelet")) {
    const etcd = await findNewerEtcd(reader, node, components);
    for (const { name, tag } of own) {
      // All but etcd come from the kubelet's own image, tagged like `v1.34.3-rke2r1-build20251210`.
      const wanted = name === "etcd" ? etcd : node.kubeletVersion;
      // An image that is pinned by its digest has no version to compare.
      if (wanted && !["same", "unknown"].includes(compareToTarget(tag, wanted)))
        return { kind: "podVersion", pod: name, actual: tag, wanted };
    }
  }
  const [down] = findDownComponents(own);
  if (down) return { kind: "podNotReady", pod: down.name };
  // While a static pod is being replaced, the API does not show it.
  const expected = run.staticPods ?? (replacesPods(node, "before-kubelet") ? listVitalComponents(components) : []);
  const missing = expected.find((name) => !own.some((pod) => pod.name === name));
  return missing === undefined ? undefined : { kind: "podMissing", pod: missing };
}

/** A release may keep its etcd version. Only another server on the same release can show that it has a newer one. */
async function findNewerEtcd(reader: ClusterReader, node: NodeView, all: ComponentView[]): Promise<string | undefined> {
  const members = all.filter(({ name }) => name === "etcd");
  const own = members.find((member) => member.node === node.name);
  const newer = members.filter(({ tag }) => own && compareToTarget(own.tag, tag) === "older");
  if (newer.length === 0) return undefined;
  const servers = await reader.read({ kind: "nodes", which: "servers" });
  const peers = servers.filter(({ kubeletVersion }) => kubeletVersion === node.kubeletVersion);
  return newer.find((member) => peers.some(({ name }) => name === member.node))?.tag;
}
