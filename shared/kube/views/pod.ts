import * as z from "zod";
import { JOB_STEPS } from "../../model/job-manifest.ts";
import { type JobPodView, type JobView, type PodView, podPhaseSchema } from "../../model/observations.ts";
import { nodeTermSchema, type Placement, type Toleration } from "../../model/placement.ts";
import {
  conditionsSchema,
  instant,
  listOf,
  metadataSchema,
  orElse,
  section,
  type Tracked,
  text,
  textMap,
  track,
} from "./metadata.ts";

/** Admission gives these to every pod, and they concern only nodes that are down. */
const DEFAULT_TOLERATIONS = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

const placementFields = {
  nodeSelector: textMap,
  affinity: section({
    nodeAffinity: section({
      requiredDuringSchedulingIgnoredDuringExecution: section({ nodeSelectorTerms: listOf(nodeTermSchema) }),
    }),
  }),
  tolerations: listOf(z.object({ key: text, operator: text, value: text, effect: text })),
};

/** Undefined for the usual pod, which any untainted node can take. */
function placementOf(spec: z.output<z.ZodObject<typeof placementFields>>): Placement | undefined {
  const nodeTerms = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
  const tolerations = spec.tolerations
    .filter(({ key }) => !DEFAULT_TOLERATIONS.includes(key))
    .map(({ key, operator, value, effect }): Toleration => ({ key, effect, ...(operator !== "Exists" && { value }) }));
  const placement: Placement = {
    ...(Object.keys(spec.nodeSelector).length > 0 && { nodeSelector: spec.nodeSelector }),
    ...(nodeTerms.length > 0 && { nodeTerms }),
    ...(tolerations.length > 0 && { tolerations }),
  };
  return Object.keys(placement).length > 0 ? placement : undefined;
}

const MIRROR_ANNOTATION = "kubernetes.io/config.mirror";
/** A pod that fails for any other reason may have run, even if it shows no container. */
const NOT_ADMITTED = /^(OutOf\w+|NodeAffinity|UnexpectedAdmissionError):|Pod was rejected/;

const phaseSchema = podPhaseSchema.default("Pending").catch("Unknown");

const stateSchema = section({
  waiting: z.object({ reason: text, message: text }).nullish(),
  running: z.object({ startedAt: instant }).nullish(),
  terminated: z
    .object({ exitCode: z.number().default(0), reason: text, message: text, startedAt: instant, finishedAt: instant })
    .nullish(),
});
const containerSchema = z.object({
  name: text,
  containerID: text,
  restartCount: orElse(z.number(), 0),
  state: stateSchema,
  lastState: stateSchema,
});
type Container = z.output<typeof containerSchema>;

function latest(times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.max(...known) : undefined;
}

function restartedAt({ restartCount, state, lastState }: Container, readySince?: number): number | undefined {
  if (restartCount === 0 && !lastState.terminated) return undefined;
  return lastState.terminated?.finishedAt ?? state.running?.startedAt ?? readySince;
}

/** The runtime gives the reason `Unknown` to a container that it finds dead after a reboot. */
function crashedRunAt({ lastState: { terminated } }: Container): number | undefined {
  return terminated && !terminated.reason.includes("Unknown")
    ? (terminated.startedAt ?? terminated.finishedAt)
    : undefined;
}

const named = section({ name: text });

const volumeSchema = z.object({
  name: text,
  emptyDir: z.object({}).nullish(),
  ephemeral: z.object({}).nullish(),
  persistentVolumeClaim: section({ claimName: text }),
  secret: section({ secretName: text }),
  projected: section({ sources: listOf(z.object({ secret: named })) }),
});

const environmentSchema = z.object({
  env: listOf(z.object({ valueFrom: section({ secretKeyRef: named }) })),
  envFrom: listOf(z.object({ secretRef: named })),
});

function secretNames(
  volumes: z.output<typeof volumeSchema>[],
  containers: z.output<typeof environmentSchema>[],
): string[] {
  const names = [
    ...volumes.flatMap(({ secret, projected }) => [
      secret.secretName,
      ...projected.sources.map((each) => each.secret.name),
    ]),
    ...containers.flatMap(({ env }) => env.map(({ valueFrom }) => valueFrom.secretKeyRef.name)),
    ...containers.flatMap(({ envFrom }) => envFrom.map(({ secretRef }) => secretRef.name)),
  ];
  return [...new Set(names)].filter((name) => name !== "");
}

export const podSchema = z
  .object({
    metadata: metadataSchema,
    spec: section({
      nodeName: text,
      restartPolicy: text,
      ...placementFields,
      volumes: listOf(volumeSchema),
      initContainers: listOf(environmentSchema),
      containers: listOf(environmentSchema),
    }),
    status: section({
      phase: phaseSchema,
      conditions: conditionsSchema,
      initContainerStatuses: listOf(containerSchema),
      containerStatuses: listOf(containerSchema),
    }),
  })
  .transform(({ metadata, spec, status }): Tracked<PodView> => {
    const owner = metadata.ownerReferences.find((reference) => reference.controller);
    const readiness = status.conditions.find(({ type }) => type === "Ready");
    const containers = [...status.initContainerStatuses, ...status.containerStatuses];
    const unscheduled = status.conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
    const waiting = containers.find(({ state }) => state.waiting)?.state.waiting ?? unscheduled;
    const claims = spec.volumes.flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
      ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim.claimName || [],
    );
    const placement = placementOf(spec);
    const secrets = secretNames(spec.volumes, [...spec.initContainers, ...spec.containers]);
    return track(metadata, {
      namespace: metadata.namespace,
      name: metadata.name,
      uid: metadata.uid,
      labels: metadata.labels,
      phase: status.phase,
      node: spec.nodeName,
      ...(owner && { controller: { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name } }),
      mirror: MIRROR_ANNOTATION in metadata.annotations,
      hasEmptyDir: spec.volumes.some((volume) => volume.emptyDir),
      createdAt: metadata.creationTimestamp ?? 0,
      deletionAt: metadata.deletionTimestamp,
      ready: readiness?.status === "True",
      readySince: readiness?.lastTransitionTime,
      scheduledAt: status.conditions.find(({ type, status }) => type === "PodScheduled" && status === "True")
        ?.lastTransitionTime,
      startedAt: latest(containers.map(({ state }) => state.running?.startedAt)),
      restartedAt: latest(containers.map((container) => restartedAt(container, readiness?.lastTransitionTime))),
      crashedRunAt: latest(status.containerStatuses.map(crashedRunAt)),
      ...(waiting && { waiting: { reason: waiting.reason, message: waiting.message } }),
      ...(["Never", "OnFailure"].includes(spec.restartPolicy) && { mayFinish: true }),
      ...(claims.length > 0 && { claims }),
      ...(placement && { placement }),
      ...(secrets.length > 0 && { secrets }),
    });
  });

export const jobPodSchema = z
  .object({
    metadata: metadataSchema,
    status: section({
      phase: phaseSchema,
      reason: text,
      message: text,
      conditions: conditionsSchema,
      containerStatuses: listOf(containerSchema),
    }),
  })
  .transform(({ metadata, status }): Tracked<JobPodView> => {
    const { labels, ownerReferences } = metadata;
    const container = stepContainer(status.containerStatuses);
    const started = container ? hasRun(container) : ["Running", "Succeeded"].includes(status.phase);
    const unscheduled = status.conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
    const waiting = container?.state.waiting ?? unscheduled;
    const ended = started ? container?.state.terminated : undefined;
    const statusText = `${status.reason}: ${status.message}`;
    return track(metadata, {
      namespace: metadata.namespace,
      name: metadata.name,
      uid: metadata.uid,
      // An orphaned pod has lost its owner, but not its labels.
      job: ownerReferences.find((owner) => owner.kind === "Job")?.name ?? labels["job-name"] ?? "",
      createdAt: metadata.creationTimestamp ?? 0,
      phase: status.phase,
      started,
      ...(waiting && { waiting: { reason: waiting.reason, message: waiting.message } }),
      ...(ended && { exitCode: ended.exitCode }),
      ...(status.phase === "Succeeded" && ended?.finishedAt !== undefined && { succeededAt: ended.finishedAt }),
      ...(status.phase === "Failed" && !container && NOT_ADMITTED.test(statusText) && { rejected: statusText }),
    });
  });

export const logSourceSchema = z
  .object({
    spec: section({ containers: listOf(z.object({ name: text })) }),
    status: section({ initContainerStatuses: listOf(containerSchema), containerStatuses: listOf(containerSchema) }),
  })
  .transform(({ spec, status }) => {
    const crashed = [...status.initContainerStatuses, ...status.containerStatuses].filter(
      ({ state, lastState }) => state.waiting && lastState.terminated,
    );
    const container = stepContainer([...crashed, ...status.containerStatuses]);
    const ended = container?.state.terminated ?? container?.lastState.terminated;
    return {
      container: stepContainer([...crashed, ...spec.containers])?.name,
      terminationMessage: ended?.message ?? "",
    };
  });

/** A webhook may have added a sidecar. */
function stepContainer<T extends { name: string }>(containers: T[]): T | undefined {
  return containers.find(({ name }) => JOB_STEPS.some((step) => step === name)) ?? containers[0];
}

function hasRun({ containerID, state, lastState }: Container): boolean {
  if (state.running || lastState.terminated) return true;
  if (!state.terminated) return false;
  // When a pod ends, the kubelet writes this state also for a container that never started.
  return state.terminated.reason !== "ContainerStatusUnknown" || containerID !== "";
}

export const jobSchema = z
  .object({
    metadata: metadataSchema,
    spec: section({ ttlSecondsAfterFinished: orElse(z.number(), undefined) }),
    status: section({ failed: orElse(z.number(), 0), conditions: conditionsSchema }),
  })
  .transform(({ metadata, spec, status }): Tracked<JobView> => {
    const end = status.conditions.find(
      ({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True",
    );
    return track(metadata, {
      namespace: metadata.namespace,
      name: metadata.name,
      uid: metadata.uid,
      deleting: metadata.deletionTimestamp !== undefined,
      hasTtl: spec.ttlSecondsAfterFinished !== undefined,
      failedPods: status.failed,
      ...(end && { verdict: { succeeded: end.type === "Complete", reason: end.reason, message: end.message } }),
    });
  });
