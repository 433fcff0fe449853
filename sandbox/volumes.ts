import type { ClaimView, NamespacedName, Read } from "../shared/model/observations.ts";
import { keyOf, type Volume } from "./objects.ts";
import type { VolumeSetup } from "./setup.ts";
import type { World } from "./world.ts";

const DRIVER = "csi.example.com";

/** It is attached to the pod's node until some time after the pod has gone. The pod's successor has no volume. */
export function addVolume(world: World, { claim, pod: name, namespace = "default", detachMs }: VolumeSetup): void {
  const pod = world.pods.get({ namespace, name });
  if (!pod) throw new Error(`${world.name} has no pod ${namespace}/${name}.`);
  pod.claims = [...(pod.claims ?? []), claim];
  const volume: Volume = { namespace, name: claim, volume: `pv-${claim}`, node: pod.node, state: "attached" };
  world.volumes.push(volume);
  const node = world.nodes.get(pod.node);
  if (node) node.volumes = [...(node.volumes ?? []), volume];
  const becomes = (state: Volume["state"]) => (): void => {
    volume.state = state;
    world.changed();
  };
  world.when(
    () => pod.gone === true,
    () => {
      world.timeline.after(detachMs / 2, becomes("detaching"));
      world.timeline.after(detachMs, becomes("detached"));
    },
  );
}

export function claimViews(world: World, claims: NamespacedName[]): ClaimView[] {
  return claims.map((claim) => {
    const volume = world.volumes.find((each) => keyOf(each) === keyOf(claim))?.volume;
    return volume === undefined ? { ...claim } : { ...claim, volume, csi: { driver: DRIVER, handle: volume } };
  });
}

export function attachments(world: World, { node, volumes }: Read<"attachments">): string[] {
  const attached = world.volumes.filter((each) => each.node === node && each.state !== "detached");
  return volumes.map(({ volume }) => volume).filter((name) => attached.some(({ volume }) => volume === name));
}

/** A volume leaves its Node's status before the detachment has ended. */
export function volumesAttached(volumes: Volume[]): string[] {
  return volumes
    .filter(({ state }) => state === "attached")
    .map(({ volume }) => `kubernetes.io/csi/${DRIVER}^${volume}`);
}
