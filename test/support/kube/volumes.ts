import { createHash } from "node:crypto";
import { onTestFinished } from "vitest";
import { type Api, ignoring, pathOf } from "./api.ts";

export const DRIVER = "csi.example.com";
const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments";

/** For kinds that a reset leaves. No controller runs that would remove their finalizers. */
export async function createForTest(
  api: Api,
  collection: string,
  object: { metadata: { name: string } },
): Promise<void> {
  const path = `${collection}/${object.metadata.name}`;
  await api.create(collection, object);
  onTestFinished(async () => {
    await api.patch(path, { metadata: { finalizers: null } }).catch(ignoring(404));
    await api.delete(path);
  });
}

/** Named as the attach-detach controller does. Gives its path. */
export async function addAttachment(api: Api, volume: string, node: string): Promise<string> {
  const name = `csi-${createHash("sha256").update(`${volume}${DRIVER}${node}`).digest("hex")}`;
  const spec = { attacher: DRIVER, nodeName: node, source: { persistentVolumeName: volume } };
  await createForTest(api, ATTACHMENTS, { metadata: { name }, spec });
  return `${ATTACHMENTS}/${name}`;
}

/** A claim in `default`, bound to the volume `pv-<claim>`, as the node's only one. Gives a function that detaches it. */
export async function addAttachedVolume(api: Api, claim: string, node: string): Promise<() => Promise<void>> {
  const volume = `pv-${claim}`;
  const accessModes = ["ReadWriteOnce"];
  const storage = { storage: "1Gi" };
  const claimRef = { namespace: "default", name: claim };
  await createForTest(api, "/api/v1/persistentvolumes", {
    metadata: { name: volume },
    spec: { accessModes, capacity: storage, claimRef, csi: { driver: DRIVER, volumeHandle: volume } },
  });
  await createForTest(api, "/api/v1/namespaces/default/persistentvolumeclaims", {
    metadata: { name: claim, annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
    spec: { accessModes, resources: { requests: storage }, volumeName: volume },
  });
  const attachment = await addAttachment(api, volume, node);
  const show = (volumesAttached: object[] | null): Promise<unknown> =>
    api.patch(`${pathOf("nodes", { name: node })}/status`, { status: { volumesAttached } });
  await show([{ name: `kubernetes.io/csi/${DRIVER}^${volume}`, devicePath: "" }]);
  return async () => {
    await show(null);
    await api.delete(attachment);
  };
}
