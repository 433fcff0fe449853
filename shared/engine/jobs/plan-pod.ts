import type { V1Volume } from "@kubernetes/client-node";
import { digestOf } from "../../data/digest.ts";
import { parseImage } from "../../model/image.ts";
import type { ContainerSpec, JobStep, PodSpec } from "../../model/job-manifest.ts";
import type { Labels } from "../../model/labels.ts";
import { isDnsLabel } from "../../model/names.ts";
import type { Plan, PlanContainer } from "../../model/plan.ts";
import type { Revert } from "../../model/records/node-task.ts";
import { tagForm } from "../../model/version.ts";
import { VERSION } from "../../product.ts";
import { SECOND } from "../../time/clock.ts";
import { literal } from "../recipe-plan.ts";
import { isServer } from "../roles.ts";
import { type Inspection, inspectionScript } from "./node-scripts.ts";

// The pod of a step's Job, with the mounts and variables that system-upgrade-controller's Plans expect.

export interface JobInput {
  plan: Plan;
  /** Spelled with `+` or, as in an image tag, with `-`. */
  version: string;
  hash: string;
  node: { name: string; labels: Labels };
  step: JobStep;
  name: string;
  backoffLimit: number;
  deadlineMs?: number;
  /** For a pull or an upgrade that first inspects its node. */
  inspection?: Inspection;
  /** What fleetroll's own scripts are told of the node's run. */
  run?: { id: string; from: string; revert?: Revert; saves?: boolean; saved?: boolean };
  /** The Job only fetches what a node that has reverted has to say. */
  reports?: boolean;
}

const SECRETS_FOLDER = "/run/system-upgrade/secrets";
const NOBODY = 65534;
/** The grace period is short, because the upgrade pod has to wait until an injected sidecar has stopped. */
const PULL_SETTINGS = { automountServiceAccountToken: false, terminationGracePeriodSeconds: 1 };
/** The default command of `k3s-upgrade` and `rke2-upgrade`. */
const UPGRADE_IMAGE = { entrypoint: ["/bin/upgrade.sh"], args: ["upgrade"] };

export function imageFor({ image }: Pick<PlanContainer, "image">, version: string): string {
  const { tag, digest } = parseImage(image);
  return tag === undefined && digest === undefined ? `${image}:${tagForm(version)}` : image;
}

function isWindows(node: JobInput["node"]): boolean {
  return node.labels["kubernetes.io/os"] === "windows";
}

/** Only pulls the image onto the node. It does not matter if the image lacks the command. */
export function pullPod({ plan, version, node }: JobInput): PodSpec {
  const confined = {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    runAsNonRoot: true,
    runAsUser: NOBODY,
    seccompProfile: { type: "RuntimeDefault" },
  };
  const container: ContainerSpec = {
    name: "pull",
    image: imageFor(plan.spec.upgrade, version),
    env: [],
    terminationMessagePolicy: "FallbackToLogsOnError",
    ...(isWindows(node) ? { command: ["cmd.exe", "/c", "exit 0"] } : { command: ["true"], securityContext: confined }),
  };
  return { ...PULL_SETTINGS, containers: [container] };
}

/** Pulls the image and inspects the node. Of the Plan's container it takes only the image and the security context. */
export function inspectingPullPod(input: JobInput, inspection: Inspection): PodSpec {
  const { plan } = input;
  const { image, securityContext } = plan.spec.upgrade;
  const spec = { ...plan.spec, secrets: undefined, upgrade: { image, securityContext } };
  return { ...hostPod({ ...input, plan: { ...plan, spec } }, inspectionScript(inspection)), ...PULL_SETTINGS };
}

/**
 * Runs `checks`, and then `exec`s the container's real command. No shell may stay behind, because the
 * upgrade finds its distribution by searching the command lines of all processes.
 */
export function checkedUpgradePod(input: JobInput, checks: string[]): PodSpec {
  const { plan } = input;
  const { command, args } = plan.spec.upgrade;
  const script = literal(`set -e\n${checks.map((check) => `(\n${check})\n`).join("")}exec "$@"`);
  const upgrade = {
    ...plan.spec.upgrade,
    command: ["sh", "-c", script, "sh", ...(command?.length ? command : UPGRADE_IMAGE.entrypoint)],
    args: command?.length || args?.length ? args : UPGRADE_IMAGE.args,
  };
  return hostPod({ ...input, plan: { ...plan, spec: { ...plan.spec, upgrade } } }, undefined);
}

/** A built-in Plan prepares in the image of its upgrade, unless it must take a version that is not `saved` from another. */
export function containerFor({ spec }: Plan, step: JobStep, saved = false): PlanContainer {
  return (step === "prepare" && !saved ? spec.prepare : undefined) ?? spec.upgrade;
}

export function hostPod(input: JobInput, script: string | undefined): PodSpec {
  const { plan, version, step } = input;
  const source = containerFor(plan, step, input.run?.saved);
  const { args, envFrom } = source;
  const command = script === undefined ? source.command : ["sh", "-c", literal(script)];
  const volumes = listVolumes(plan, source);
  const securityContext = chooseSecurityContext(input, source, script !== undefined);
  const container: ContainerSpec = {
    name: step,
    image: imageFor(source, version),
    ...(command && { command }),
    ...(args && { args }),
    env: [...planVariables(input, source), ...(script !== undefined || isGuarded(input) ? scriptVariables(input) : [])],
    ...(envFrom && { envFrom }),
    ...(securityContext && { securityContext }),
    volumeMounts: volumes.map(({ source: _source, ...mount }) => mount),
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
  return {
    hostIPC: true,
    hostPID: true,
    hostNetwork: true,
    dnsPolicy: "ClusterFirstWithHostNet",
    volumes: volumes.map((volume) => ({ name: volume.name, ...volume.source })),
    containers: [container],
  };
}

/** The order matters: the kubelet expands `$(NAME)` from earlier variables only. */
function planVariables({ plan, version, hash }: JobInput, { envs = [] }: PlanContainer): ContainerSpec["env"] {
  return [
    { name: "SYSTEM_UPGRADE_NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
    { name: "SYSTEM_UPGRADE_POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
    { name: "SYSTEM_UPGRADE_POD_UID", valueFrom: { fieldRef: { fieldPath: "metadata.uid" } } },
    ...envs,
    { name: "SYSTEM_UPGRADE_PLAN_NAME", value: plan.metadata.name },
    { name: "SYSTEM_UPGRADE_PLAN_LATEST_HASH", value: hash },
    { name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: tagForm(version) },
  ];
}

/** A node that may revert must not be given the release again by its Job's next pod. */
export function isGuarded({ step, run }: JobInput): boolean {
  return step === "upgrade" && run?.revert !== undefined;
}

function scriptVariables({ plan, version, node, step, run }: JobInput): ContainerSpec["env"] {
  const { recipe, spec } = plan;
  const arms = recipe && !recipe.rollback && step === "prepare";
  const variables = {
    // The Plan has no variables for an upgrade image.
    ...(arms && !spec.upgrade.envs && { DISTRIBUTION: recipe.distribution, KUBERNETES_VERSION: version }),
    NODE_ROLE: isServer(node) ? "server" : "worker",
    FLEETROLL_VERSION: VERSION,
    ...(run && { FLEETROLL_RUN: run.id, FROM_VERSION: run.from }),
    ...(recipe && run?.saves === false && { REVERT: "false" }),
    ...(arms && {
      REVERT_AFTER: String(Math.ceil((run?.revert?.afterMs ?? 0) / SECOND)),
      REVERT_SNAPSHOT: String(run?.revert?.restoreSnapshot ?? false),
    }),
  };
  return Object.entries(variables).map(([name, value]) => ({ name, value: literal(value) }));
}

function chooseSecurityContext(
  { node, step }: JobInput,
  source: PlanContainer,
  builtIn: boolean,
): PlanContainer["securityContext"] {
  const hostProcess = { windowsOptions: { hostProcess: true, runAsUserName: "NT AUTHORITY\\SYSTEM" } };
  if (step === "prepare" && !builtIn) return isWindows(node) ? hostProcess : source.securityContext;
  const privileged = { privileged: true, capabilities: { add: ["CAP_SYS_BOOT"] } };
  return source.securityContext ?? (isWindows(node) ? hostProcess : privileged);
}

/** A pod's volume, and where its one container sees it. */
interface MountedVolume {
  name: string;
  source: Omit<V1Volume, "name">;
  mountPath: string;
  readOnly?: true;
}

function listVolumes(plan: Plan, container: PlanContainer): MountedVolume[] {
  const items = ["labels", "annotations"].map((path) => ({ path, fieldRef: { fieldPath: `metadata.${path}` } }));
  const hostPaths = (container.volumes ?? []).map(({ name, source, destination }): MountedVolume => {
    // A volume's host path comes from `upgrade`, even when `prepare` mounts it.
    const path = plan.spec.upgrade.volumes?.find((declared) => declared.name === name)?.source ?? source;
    return { name, source: { hostPath: { path } }, mountPath: destination };
  });
  return [
    { name: "host-root", source: { hostPath: { path: "/", type: "Directory" } }, mountPath: "/host" },
    { name: "pod-info", source: { downwardAPI: { items } }, mountPath: "/run/system-upgrade/pod", readOnly: true },
    ...secretVolumes(plan),
    ...hostPaths,
  ];
}

function secretVolumes(plan: Plan): MountedVolume[] {
  const taken = new Set(plan.spec.upgrade.volumes?.map(({ name }) => name));
  return (plan.spec.secrets ?? []).map(({ name: secretName, path, ignoreUpdates = false, defaultMode }, index) => {
    const plain = `secret-${secretName}`;
    const name =
      isDnsLabel(plain) && !taken.has(plain)
        ? plain
        : `${plain.replaceAll(".", "-").slice(0, 52)}-${digestOf([secretName, index], 10)}`;
    taken.add(name);
    const secret = { secretName, optional: ignoreUpdates, ...(defaultMode !== undefined && { defaultMode }) };
    return { name, source: { secret }, mountPath: secretPath(path || secretName), readOnly: true };
  });
}

function secretPath(path: string): string {
  if (path.startsWith("/")) return path;
  const segments: string[] = [];
  for (const segment of `${SECRETS_FOLDER}/${path}`.split("/")) {
    if (segment === "..") segments.pop();
    else if (segment !== "" && segment !== ".") segments.push(segment);
  }
  return `/${segments.join("/")}`;
}
