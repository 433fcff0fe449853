import { COMPONENTS, type ComponentView, type KubeadmEdits } from "../shared/model/observations.ts";
import { tagForm } from "../shared/model/version.ts";
import { denialOf } from "./access.ts";
import type { Node } from "./objects.ts";
import { rke2Components } from "./rke2.ts";
import { byName } from "./views.ts";
import type { World } from "./world.ts";

// What kubeadm keeps in a cluster, and what its commands do to that.

const ETCD_TAG = "3.6.5-0";

export function componentViews(world: World): ComponentView[] {
  const { kubeadm } = world;
  if (!kubeadm) return rke2Components(world);
  return COMPONENTS.filter((name) => name !== "etcd" || !kubeadm.externalEtcd).flatMap((name) =>
    byName(world.servers)
      .filter(({ lost, version }) => lost?.name !== name || lost.unlessAt === version)
      .map((node) => ({
        ...{ pod: `${name}-${node.name}`, node: node.name, name },
        tag: name === "etcd" ? (kubeadm.etcd ?? ETCD_TAG) : tagForm(node.controlPlane),
        down: node.componentDown === name,
      })),
  );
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
  const [, command] = /^kubeadm-1-\d+-(apply|control-plane)$/.exec(plan) ?? [];
  if (!kubeadm || command === undefined) return false;
  if (command === "apply") kubeadm.version = version;
  // `upgrade node` takes no version.
  node.controlPlane = kubeadm.version;
  world.record({ type: "controlPlaneChanged", node: node.name, version: node.controlPlane });
  world.changed();
  return true;
}
