import * as z from "zod";
import { parseImage } from "../../model/image.ts";
import type { Labels } from "../../model/labels.ts";
import { COMPONENTS, type ComponentView, type KubeadmView } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { getObject, listObjects } from "../fetch-objects.ts";
import { conditionsSchema, listOf, metadataSchema, section, text, textMap } from "../views/metadata.ts";

export interface StaticPod {
  view: ComponentView;
  annotations: Labels;
  /** Its command, and then its arguments. */
  words: string[];
  /** The names in its environment. */
  variables: string[];
  /** Only those of the node's own files. */
  mounts: { name: string; mountPath: string; hostPath: string }[];
}

const containerSchema = z.object({
  name: text,
  image: text,
  command: listOf(z.string()),
  args: listOf(z.string()),
  env: listOf(z.object({ name: text })),
  volumeMounts: listOf(z.object({ name: text, mountPath: text })),
});

const staticPodSchema = z.object({
  metadata: metadataSchema,
  spec: section({
    nodeName: text,
    containers: listOf(containerSchema),
    volumes: listOf(z.object({ name: text, hostPath: section({ path: text }) })),
  }),
  status: section({ conditions: conditionsSchema }),
});

function staticPodOf({ metadata, spec, status }: z.output<typeof staticPodSchema>): StaticPod[] {
  const name = COMPONENTS.find((each) => each === metadata.labels.component);
  // A control plane that this cluster merely hosts has the same labels, and a controller of its own.
  const hosted = metadata.ownerReferences.some(({ kind }) => kind !== "Node");
  if (!name || hosted || spec.nodeName === "") return [];
  const container = spec.containers.find((each) => each.name === name) ?? spec.containers[0];
  const down = status.conditions.some((condition) => condition.type === "Ready" && condition.status !== "True");
  const { image = "", command = [], args = [], env = [], volumeMounts = [] } = container ?? {};
  const view = { pod: metadata.name, node: spec.nodeName, name, tag: parseImage(image).tag ?? "", down };
  const mounts = volumeMounts.flatMap((mount) => {
    const hostPath = spec.volumes.find((volume) => volume.name === mount.name)?.hostPath.path;
    return hostPath ? [{ ...mount, hostPath }] : [];
  });
  const variables = env.map((variable) => variable.name);
  return [{ view, annotations: metadata.annotations, words: [...command, ...args], variables, mounts }];
}

export async function readStaticPods(api: ApiClient): Promise<StaticPod[]> {
  const query = { labelSelector: `component in (${COMPONENTS.join(",")})` };
  const { items } = await listObjects(
    api,
    { path: pathOf("pods", { namespace: "kube-system" }), query },
    staticPodSchema,
  );
  return items.flatMap(staticPodOf).sort((a, b) => (a.view.pod < b.view.pod ? -1 : 1));
}

export async function readComponents(api: ApiClient): Promise<ComponentView[]> {
  return (await readStaticPods(api)).map(({ view }) => view);
}

const configurationSchema = z.object({
  kubernetesVersion: text,
  etcd: section({ external: z.object({}).nullish(), local: section({ imageTag: text }) }),
});

/** Null without the ConfigMap, and with no content if that is not YAML. */
export async function readClusterConfiguration(api: ApiClient): Promise<{ content: unknown } | null> {
  const path = pathOf("configmaps", { namespace: "kube-system", name: "kubeadm-config" });
  const configMap = await getObject(api, path, z.object({ metadata: metadataSchema, data: textMap }));
  if (!configMap) return null;
  // It is CommonJS, of which a bundle's chunk has only the default export.
  const { parseDocument } = (await import("yaml")).default;
  const document = parseDocument(configMap.data.ClusterConfiguration ?? "");
  return { content: document.errors.length > 0 ? undefined : document.toJS() };
}

export async function readKubeadmConfig(api: ApiClient): Promise<KubeadmView | null> {
  const document = await readClusterConfiguration(api);
  if (!document) return null;
  const found = configurationSchema.safeParse(document.content).data;
  return {
    version: found?.kubernetesVersion ?? "",
    externalEtcd: Boolean(found?.etcd.external),
    pinnedEtcd: found?.etcd.local.imageTag || undefined,
  };
}

export async function hasApiGroup(api: ApiClient, name: string): Promise<boolean> {
  const groups = await getObject(api, ["apis"], z.object({ groups: listOf(z.object({ name: text })) }));
  return groups?.groups.some((group) => group.name === name) ?? false;
}
