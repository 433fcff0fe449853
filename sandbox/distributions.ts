import { etcdOf, listedRelease } from "../shared/engine/releases.ts";
import { parseImage } from "../shared/model/image.ts";
import { CONTROL_PLANE_LABELS, ETCD_LABEL } from "../shared/model/labels.ts";
import { COMPONENTS, type ComponentView, type KubeadmEdits } from "../shared/model/observations.ts";
import { compareToTarget, displayForm, parseVersion, tagForm } from "../shared/model/version.ts";
import { denialOf } from "./access.ts";
import type { Node } from "./objects.ts";
import type { KubeadmSetup } from "./setup.ts";
import { byName } from "./views.ts";
import type { World } from "./world.ts";

// What kubeadm keeps in a cluster, and what its commands do to that.

const ETCD_TAG = "3.6.5-0";

export function componentViews(world: World): ComponentView[] {
  const servers = byName(world.servers);
  return COMPONENTS.flatMap((name) =>
    servers.flatMap((node) => {
      const tag = world.kubeadm ? kubeadmTag(world.kubeadm, node, name) : rke2Tag(world, node, name);
      if (tag === undefined || (node.lost?.name === name && node.lost.unlessAt !== node.version)) return [];
      return { pod: `${name}-${node.name}`, node: node.name, name, tag, down: node.componentDown === name };
    }),
  );
}

/** Undefined if the node does not run that static pod. */
function kubeadmTag(kubeadm: KubeadmSetup, node: Node, name: ComponentView["name"]): string | undefined {
  if (name !== "etcd") return tagForm(node.controlPlane);
  return kubeadm.externalEtcd ? undefined : (kubeadm.etcd ?? ETCD_TAG);
}

export function kubeadmEdits(world: World): KubeadmEdits {
  const { edits = [], coreDnsEdits = [] } = world.kubeadm ?? {};
  return {
    manifests: componentViews(world).map(({ node, name: component }) => ({
      ...{ node, component, flags: [], volumes: [], variables: [], knownMinor: true },
      ...edits.find((each) => each.node === node && each.component === component),
    })),
    coreDns: denialOf(world, "workloads") ? undefined : coreDnsEdits,
  };
}

/** True if that Plan's Job moves the node's control plane, and so not its kubelet. */
export function runKubeadm(world: World, node: Node, plan: string, version: string): boolean {
  const { kubeadm } = world;
  const [, command] = /^kubeadm-1-\d+-(?:\d+-rollback-)?(apply|control-plane)$/.exec(plan) ?? [];
  if (!kubeadm || command === undefined) return false;
  if (command === "apply") kubeadm.version = version;
  // `upgrade node` takes no version.
  node.controlPlane = kubeadm.version;
  world.record({ type: "controlPlaneChanged", node: node.name, version: node.controlPlane });
  world.changed();
  return true;
}

// The static pods of RKE2's servers. They outlive its restart, and are replaced afterwards.

const BUILD = "build20260101";

function isRke2Server(world: World, node: Node): boolean {
  return world.servers.has(node) && parseVersion(node.controlPlane)?.flavor === "rke2";
}

function rke2Tag(world: World, node: Node, name: ComponentView["name"]): string | undefined {
  const { labels, etcd, controlPlane } = node;
  const runs = name === "etcd" ? ETCD_LABEL in labels : CONTROL_PLANE_LABELS.some((key) => key in labels);
  if (!runs || !isRke2Server(world, node) || node.replacingPods) return undefined;
  if (name !== "etcd") return `${tagForm(controlPlane)}-${BUILD}`;
  return etcd ?? `${etcdOf(controlPlane) ?? "v3.5.9"}-k3s1-${BUILD}`;
}

/** For a node whose kubelet has just changed. */
export function replaceStaticPods(world: World, node: Node): void {
  if (!isRke2Server(world, node)) return;
  const { staticPodsMs } = world.timings;
  world.timeline.after(0.9 * staticPodsMs, () => {
    node.replacingPods = true;
    world.changed();
  });
  world.timeline.after(staticPodsMs, () => {
    node.replacingPods = false;
    node.controlPlane = node.version;
    world.changed();
  });
}

/**
 * What `rancher/k3s-upgrade` prints as it exits with 1, leaving the node as it was. It compares versions without their
 * suffixes, and builds by their months. `rke2-upgrade` compares neither.
 */
export function k3sUpgradeRefusal(image: string, running: string): string | undefined {
  const { name, tag = "" } = parseImage(image);
  if (name !== "k3s-upgrade") return undefined;
  const wanted = displayForm(tag);
  const bare = (version: string): string => version.replace(/[-+].*/, "");
  if (compareToTarget(bare(running), bare(wanted)) === "newer") {
    return `Error: Current k3s version ${running} is higher than k3s version ${wanted}`;
  }
  const [from, to] = [running, wanted].map((version) => listedRelease(version)?.month);
  return from && to && from > to ? `Error: Current build date ${from} is more recent than ${to}` : undefined;
}
