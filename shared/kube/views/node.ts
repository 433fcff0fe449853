import * as z from "zod";
import type { NodeSettings } from "../../distributions/distribution.ts";
import { DISTRIBUTIONS } from "../../distributions/table.ts";
import { CONTROLLER_NAME, isOwnAnnotation, type Labels } from "../../model/labels.ts";
import { type NodeView, OWNER_ANNOTATIONS, PRESSURES, pickScaleDownAnnotations } from "../../model/observations.ts";
import { conditionsSchema, listOf, metadataSchema, section, type Tracked, text, track } from "./metadata.ts";

const managedFieldsSchema = z.object({
  manager: text,
  fieldsV1: section({ "f:spec": section({ "f:unschedulable": z.object({}).optional() }) }),
});

/** kured sets one only with `--annotate-nodes`. */
const KURED_ANNOTATIONS = ["weave.works/kured-reboot-in-progress", "kured.dev/kured-reboot-in-progress"];

export function settingsIn(annotations: Labels): NodeSettings {
  return Object.assign({}, ...DISTRIBUTIONS.map((distribution) => distribution.nodeSettings?.(annotations)));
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
    const isTrue = (type: string): boolean =>
      status.conditions.some((each) => each.type === type && each.status === "True");
    const pressures = PRESSURES.filter(isTrue);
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
      ready: isTrue("Ready"),
      ...(readySince !== undefined && { readySince }),
      ...(bootId && { bootId }),
      ...(spec.taints.length > 0 && { taints: spec.taints }),
      scaleDown: pickScaleDownAnnotations(metadata.annotations),
      ...(volumesAttached.length > 0 && { volumesAttached }),
      ...(kuredMark && { kuredMark }),
      kubeletVersion: status.nodeInfo.kubeletVersion,
      ...(status.nodeInfo.osImage && { osImage: status.nodeInfo.osImage }),
      ...(ownerMarks.length > 0 && { ownerMarks }),
      ...(pressures.length > 0 && { pressures }),
      ...(runtime && { runtime }),
      ...(kernel && { kernel }),
      ...settingsIn(metadata.annotations),
    });
  });
