import * as z from "zod";
import { editsOf, type Manifest } from "../../distributions/kubeadm/manifest-edits.ts";
import { parseImage } from "../../model/image.ts";
import type { Labels } from "../../model/labels.ts";
import { type Answer, COMPONENTS, type ComponentView } from "../../model/observations.ts";
import { parseVersion } from "../../model/version.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { deploymentNamed, getObject, listIfAllowed, listObjects } from "../list.ts";
import { conditionsSchema, listOf, metadataSchema, orElse, section, text, textMap } from "../views/metadata.ts";

interface StaticPod extends Pick<Manifest, "words" | "variables" | "mounts"> {
  view: ComponentView;
  annotations: Labels;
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
  // A hosted control plane of another cluster has the same labels, but its pods are not owned by a Node.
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

async function readStaticPods(api: ApiClient): Promise<StaticPod[]> {
  const query = { labelSelector: `component in (${COMPONENTS.join(",")})` };
  const path = pathOf("pods", { namespace: "kube-system" });
  const { items } = await listObjects(api, { path, query }, staticPodSchema);
  return items.flatMap(staticPodOf).sort((a, b) => (a.view.pod < b.view.pod ? -1 : 1));
}

export async function readComponents(api: ApiClient): Promise<ComponentView[]> {
  return (await readStaticPods(api)).map(({ view }) => view);
}

const summarySchema = z.object({
  kubernetesVersion: text,
  etcd: section({ external: z.object({}).nullish(), local: section({ imageTag: text }) }),
});

/** Null without the ConfigMap, and with no content if that is not YAML. */
async function readClusterConfiguration(api: ApiClient): Promise<{ content: unknown } | null> {
  const path = pathOf("configmaps", { namespace: "kube-system", name: "kubeadm-config" });
  const configMap = await getObject(api, path, z.object({ metadata: metadataSchema, data: textMap }));
  if (!configMap) return null;
  // It is CommonJS, of which a bundle's chunk has only the default export.
  const { parseDocument } = (await import("yaml")).default;
  const document = parseDocument(configMap.data.ClusterConfiguration ?? "");
  return { content: document.errors.length > 0 ? undefined : document.toJS() };
}

export async function readKubeadmConfig(api: ApiClient): Promise<Answer<"kubeadmConfig">> {
  const document = await readClusterConfiguration(api);
  if (!document) return null;
  const found = summarySchema.safeParse(document.content).data;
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

const known = orElse(z.string(), undefined).transform((value) => value || undefined);
const argValue = orElse(z.coerce.string(), "");

const extras = {
  // A list in v1beta4, and a map before it.
  extraArgs: z.union([
    listOf(z.object({ name: z.string(), value: argValue, mergeMethod: known })),
    z.record(z.string(), argValue).transform((map) => Object.entries(map).map(([name, value]) => ({ name, value }))),
  ]),
  extraEnvs: listOf(z.object({ name: text })),
  extraVolumes: listOf(z.object({ mountPath: text })),
};

const configurationSchema = z.object({
  kubernetesVersion: text,
  certificatesDir: known,
  clusterName: known,
  networking: orElse(z.object({ dnsDomain: known, podSubnet: known, serviceSubnet: known }), undefined),
  apiServer: section(extras),
  controllerManager: section(extras),
  scheduler: section(extras),
  dns: section({ disabled: z.boolean().nullish() }),
  etcd: section({
    local: section({ ...extras, dataDir: known }),
    external: orElse(
      z.object({ endpoints: listOf(z.string()), caFile: text, certFile: text, keyFile: text }),
      undefined,
    ),
  }),
});

/** kubeadm records a server's address in its pods' annotations, and uses that when it upgrades them. */
function addressOf({ view, annotations }: StaticPod): Pick<Manifest, "host" | "port"> {
  const key = view.name === "etcd" ? "etcd.advertise-client-urls" : "kube-apiserver.advertise-address.endpoint";
  const [, host, port] =
    /^(?:https:\/\/)?([^,/]+):(\d+)$/.exec(annotations[`kubeadm.kubernetes.io/${key}`] ?? "") ?? [];
  return { host, port };
}

function manifestOf(pod: StaticPod, applied: string): Manifest {
  const { view, annotations: _annotations, ...content } = pod;
  const version = (view.name !== "etcd" && parseVersion(view.tag)) || parseVersion(applied);
  return { node: view.node, component: view.name, minor: version?.minor ?? 0, ...addressOf(pod), ...content };
}

const fields = z.record(z.string(), z.unknown());
const templateFields = section({ "f:spec": section({ "f:template": section({ "f:spec": orElse(fields, {}) }) }) });
const deploymentSchema = z.object({
  metadata: z.object({ managedFields: listOf(z.object({ manager: text, fieldsV1: templateFields })) }),
});

/** The fields of the pod's spec, and of its containers, that a manager has set. */
function fieldNames(spec: Record<string, unknown>): string[] {
  const { "f:containers": containers, ...rest } = spec;
  const inContainers = Object.values(fields.safeParse(containers).data ?? {}).map(
    (each) => fields.safeParse(each).data,
  );
  return [rest, ...inContainers]
    .flatMap((each) => Object.keys(each ?? {}))
    .filter((key) => key.startsWith("f:"))
    .map((key) => key.slice(2));
}

/** Finds kubectl's edits in the managed fields. Other managers are likely to reapply their own changes. */
async function readCoreDnsEdits(api: ApiClient): Promise<string[] | undefined> {
  const request = deploymentNamed({ namespace: "kube-system", name: "coredns" });
  const listed = await listIfAllowed(api, request, deploymentSchema);
  if (!listed) return undefined;
  const managers = listed.flatMap(({ metadata }) => metadata.managedFields);
  if (!managers.some(({ manager }) => manager === "kubeadm")) return [];
  const edited = managers
    .filter(({ manager }) => manager.startsWith("kubectl-"))
    .flatMap(({ fieldsV1 }) => fieldNames(fieldsV1["f:spec"]["f:template"]["f:spec"]));
  // The upgrade is meant to replace the image.
  return [...new Set(edited)].filter((name) => name !== "image").sort();
}

export async function readKubeadmEdits(api: ApiClient): Promise<Answer<"kubeadmEdits">> {
  const [document, pods, coreDns] = await Promise.all([
    readClusterConfiguration(api),
    readStaticPods(api),
    readCoreDnsEdits(api),
  ]);
  const config = configurationSchema.safeParse(document?.content).data;
  if (!config) {
    return {
      unread: "Its configuration cannot be read. See: kubectl -n kube-system get configmap kubeadm-config -o yaml",
    };
  }
  const manifests = pods
    .filter(({ view }) => view.name !== "etcd" || !config.etcd.external)
    .map((pod) => editsOf(manifestOf(pod, config.kubernetesVersion), config));
  return { manifests, coreDns: config.dns.disabled ? [] : coreDns };
}
