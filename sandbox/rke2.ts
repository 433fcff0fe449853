import { etcdOf } from "../shared/engine/releases.ts";
import { CONTROL_PLANE_LABELS, ETCD_LABEL } from "../shared/model/labels.ts";
import { COMPONENTS, type ComponentView } from "../shared/model/observations.ts";
import { parseVersion, tagForm } from "../shared/model/version.ts";
import type { Node } from "./objects.ts";
import { byName } from "./views.ts";
import type { World } from "./world.ts";

// The static pods of RKE2's servers. They outlive its restart, and are replaced afterwards.

const BUILD = "build20260101";

function isRke2Server(world: World, node: Node): boolean {
  return world.servers.has(node) && parseVersion(node.controlPlane)?.flavor === "rke2";
}

function etcdTag({ etcd, controlPlane }: Node): string {
  return etcd ?? `${etcdOf(controlPlane) ?? "v3.5.9"}-k3s1-${BUILD}`;
}

function shows({ labels, lost, version, replacingPods }: Node, name: ComponentView["name"]): boolean {
  const runs = name === "etcd" ? ETCD_LABEL in labels : CONTROL_PLANE_LABELS.some((key) => key in labels);
  return runs && !replacingPods && (lost?.name !== name || lost.unlessAt === version);
}

export function rke2Components(world: World): ComponentView[] {
  const servers = byName(world.servers).filter((node) => isRke2Server(world, node));
  return COMPONENTS.flatMap((name) =>
    servers
      .filter((node) => shows(node, name))
      .map((node) => ({
        ...{ pod: `${name}-${node.name}`, node: node.name, name },
        tag: name === "etcd" ? etcdTag(node) : `${tagForm(node.controlPlane)}-${BUILD}`,
        down: node.componentDown === name,
      })),
  );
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
