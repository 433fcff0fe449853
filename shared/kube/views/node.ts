import * as z from "zod";
import { parseJson } from "../../http/body.ts";
import { CONTROLLER_NAME, isOwnAnnotation, type Labels } from "../../model/labels.ts";
import {
  FLAGGED_COMPONENTS,
  type NodeView,
  OWNER_ANNOTATIONS,
  PRESSURES,
  scaleDownAmong,
} from "../../model/observations.ts";
import { conditionsSchema, listOf, metadataSchema, section, type Tracked, text, track } from "./metadata.ts";

// k3s and RKE2 show their arguments in an annotation, with what their configuration files add.

const argsSchema = z.array(z.string()).catch([]);
const envSchema = z.object({ RKE2_INGRESS_CONTROLLER: z.string().optional() }).catch({});

function valuesOf(option: string, written: string | undefined): string[] {
  if (!written?.includes(option)) return [];
  const args = argsSchema.parse(parseJson(written));
  return args.flatMap((arg, index) =>
    arg === option ? (args[index + 1] ?? []) : arg.startsWith(`${option}=`) ? arg.slice(option.length + 1) : [],
  );
}

/** The names of the flags that k3s or RKE2 hands on to one of its programs. Their values may be secret. */
function flagsPassedTo(program: string, annotations: Labels): string[] {
  const written = annotations["k3s.io/node-args"] ?? annotations["rke2.io/node-args"];
  return valuesOf(`--${program}-arg`, written).flatMap((flag) => /^-{0,2}([\w-]+)/.exec(flag)?.[1] ?? []);
}

function ingressControllersIn(annotations: Labels): string[] {
  const given = valuesOf("--ingress-controller", annotations["rke2.io/node-args"]);
  const env = annotations["rke2.io/node-env"];
  const lists = given.length > 0 || !env ? given : [envSchema.parse(parseJson(env)).RKE2_INGRESS_CONTROLLER ?? ""];
  return lists.flatMap((list) => list.match(/[\w-]+/g) ?? []);
}

export function settingsIn(
  annotations: Labels,
): Pick<NodeView, "kubeletFlags" | "etcdFlags" | "componentFlags" | "ingressControllers"> {
  const kubeletFlags = flagsPassedTo("kubelet", annotations);
  const etcdFlags = flagsPassedTo("etcd", annotations);
  const components = FLAGGED_COMPONENTS.map((name) => [name, flagsPassedTo(name, annotations)] as const).filter(
    ([, flags]) => flags.length > 0,
  );
  const ingressControllers = ingressControllersIn(annotations);
  return {
    ...(kubeletFlags.length > 0 && { kubeletFlags }),
    ...(etcdFlags.length > 0 && { etcdFlags }),
    ...(components.length > 0 && { componentFlags: Object.fromEntries(components) }),
    ...(ingressControllers.length > 0 && { ingressControllers }),
  };
}

const managedFieldsSchema = z.object({
  manager: text,
  fieldsV1: section({ "f:spec": section({ "f:unschedulable": z.object({}).optional() }) }),
});

/** kured sets one only with `--annotate-nodes`. */
const KURED_ANNOTATIONS = ["weave.works/kured-reboot-in-progress", "kured.dev/kured-reboot-in-progress"];

/** k3s and RKE2 show their flags and variables there, as JSON. */
function hasDatastoreEndpoint(annotations: Labels): boolean {
  const settings = ["k3s", "rke2"].flatMap((name) => [`${name}.io/node-args`, `${name}.io/node-env`]);
  return settings.some((key) =>
    /"(--datastore-endpoint["=]|(K3S|RKE2)_DATASTORE_ENDPOINT")/.test(annotations[key] ?? ""),
  );
}

export const nodeSchema = z
  .object({
    metadata: metadataSchema.extend({ managedFields: listOf(managedFieldsSchema) }),
    spec: section({
      unschedulable: z.boolean().nullish(),
      taints: listOf(z.object({ key: text, value: text, effect: text })),
    }),
    status: section({
      conditions: conditionsSchema,
      volumesAttached: listOf(z.object({ name: text })),
      nodeInfo: section({
        kubeletVersion: text,
        osImage: text,
        containerRuntimeVersion: text,
        kernelVersion: text,
        bootID: text,
      }),
    }),
  })
  .transform(({ metadata, spec, status }): Tracked<NodeView> => {
    const unschedulable = spec.unschedulable === true;
    const cordoners = metadata.managedFields.filter((entry) => entry.fieldsV1["f:spec"]["f:unschedulable"]);
    const byKured = unschedulable && cordoners.some(({ manager }) => manager === "kured");
    const kuredMark = KURED_ANNOTATIONS.find((key) => key in metadata.annotations) ?? (byKured && "cordon");
    const volumesAttached = status.volumesAttached.map(({ name }) => name);
    const ownerMarks = OWNER_ANNOTATIONS.filter((key) => key in metadata.annotations);
    const holds = (type: string): boolean =>
      status.conditions.some((each) => each.type === type && each.status === "True");
    const pressures = PRESSURES.filter(holds);
    const { containerRuntimeVersion: runtime, kernelVersion: kernel, bootID: bootId } = status.nodeInfo;
    const readySince = status.conditions.find(({ type }) => type === "Ready")?.lastTransitionTime;
    return track(metadata, {
      name: metadata.name,
      uid: metadata.uid,
      resourceVersion: metadata.resourceVersion,
      labels: metadata.labels,
      annotations: Object.fromEntries(Object.entries(metadata.annotations).filter(([key]) => isOwnAnnotation(key))),
      unschedulable,
      cordonedByOther: unschedulable && cordoners.some((entry) => entry.manager !== CONTROLLER_NAME),
      ready: holds("Ready"),
      ...(readySince !== undefined && { readySince }),
      ...(bootId && { bootId }),
      ...(spec.taints.length > 0 && { taints: spec.taints }),
      scaleDown: scaleDownAmong(metadata.annotations),
      ...(volumesAttached.length > 0 && { volumesAttached }),
      ...(kuredMark && { kuredMark }),
      kubeletVersion: status.nodeInfo.kubeletVersion,
      ...(status.nodeInfo.osImage && { osImage: status.nodeInfo.osImage }),
      ...(ownerMarks.length > 0 && { ownerMarks }),
      ...(hasDatastoreEndpoint(metadata.annotations) && { externalDatastore: true }),
      ...(pressures.length > 0 && { pressures }),
      ...(runtime && { runtime }),
      ...(kernel && { kernel }),
      ...settingsIn(metadata.annotations),
    });
  });
