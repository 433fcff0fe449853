import type { KubernetesObject } from "@kubernetes/client-node";
import { eventually } from "../eventually.ts";
import { type Api, ignoring, pathOf, RESOURCES } from "./api.ts";

/** The API server makes these for itself, at a time of its own choosing. */
const API_SERVERS_OWN = /\/kube-system\/(leases\/apiserver-|configmaps\/(extension-apiserver|kube-apiserver)-)/;

async function everything(api: Api): Promise<Map<string, KubernetesObject>> {
  const lists = RESOURCES.map(async (resource) =>
    (await api.list(pathOf(resource))).map((object) => [pathOf(resource, object.metadata), object] as const),
  );
  return new Map((await Promise.all(lists)).flat());
}

async function remove(api: Api, path: string, { metadata }: KubernetesObject): Promise<void> {
  // A CRD's finalizer removes its objects; without it they would come back with the next CRD of that name.
  if (metadata?.finalizers && !path.startsWith(pathOf("customresourcedefinitions"))) {
    await api.patch(path, { metadata: { finalizers: null } }).catch(ignoring(404));
  }
  await api.delete(path, { gracePeriodSeconds: 0 }).catch(ignoring(409));
}

/** Notes what the cluster holds now, and gives a function that removes whatever is added later. */
export async function prepareSweep(api: Api): Promise<() => Promise<void>> {
  const original = await everything(api);

  async function isClean(): Promise<boolean> {
    const added = [...(await everything(api))].filter(([path]) => !original.has(path) && !API_SERVERS_OWN.test(path));
    await Promise.all(added.map(([path, object]) => remove(api, path, object)));
    // This is the namespace controller's work, but that waits five seconds first.
    for (const [path, { metadata }] of added) {
      if (path !== pathOf("namespaces", metadata) || !metadata?.deletionTimestamp) continue;
      await api.send("PUT", `${path}/finalize`, { metadata, spec: { finalizers: [] } }).catch(ignoring(404, 409));
    }
    return added.length === 0;
  }

  return async () => void (await eventually(isClean));
}
