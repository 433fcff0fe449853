import { parseImage } from "../../model/image.ts";
import type { ContainerSpec, JobStep, PodSpec } from "../../model/job-manifest.ts";
import { type Labels, SERVER_LABELS } from "../../model/labels.ts";
import type { Plan, PlanContainer } from "../../model/plan.ts";
import { tagForm } from "../../model/version.ts";
import { VERSION } from "../../product.ts";
import { literal } from "../recipe-plan.ts";
import { type Inspection, inspectionScript } from "./node-scripts.ts";
import { volumesOf } from "./plan-volumes.ts";

export interface JobInput {
  plan: Plan;
  /** With `+` or `-`. */
  version: string;
  hash: string;
  node: { name: string; labels: Labels };
  step: JobStep;
  name: string;
  backoffLimit: number;
  /** Instead of the Plan's own. */
  deadlineMs?: number;
  /** For a pull or an upgrade that is to look at its node. */
  inspection?: Inspection;
}

const NOBODY = 65534;
/** An injected sidecar has nothing to finish, and the upgrade pod waits for it to go. */
const PULL_SETTINGS = { automountServiceAccountToken: false, terminationGracePeriodSeconds: 1 };
/** What `k3s-upgrade` and `rke2-upgrade` run by themselves. */
const UPGRADE_IMAGE = { entrypoint: ["/bin/upgrade.sh"], args: ["upgrade"] };

export function imageFor({ image }: Pick<PlanContainer, "image">, version: string): string {
  const { tag, digest } = parseImage(image);
  return tag === undefined && digest === undefined ? `${image}:${tagForm(version)}` : image;
}

function isWindows(node: JobInput["node"]): boolean {
  return node.labels["kubernetes.io/os"] === "windows";
}

/** It only brings the image to the node. An image that lacks the command has still been pulled. */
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

/** It brings the image too. Of the Plan's own settings it gets only the privileges. */
export function inspectingPullPod(input: JobInput, inspection: Inspection): PodSpec {
  const { plan } = input;
  const { image, securityContext } = plan.spec.upgrade;
  const spec = { ...plan.spec, secrets: undefined, upgrade: { image, securityContext } };
  return { ...hostPod({ ...input, plan: { ...plan, spec } }, inspectionScript(inspection)), ...PULL_SETTINGS };
}

/**
 * Looks at the node, and then becomes the command that the container would have run. No shell may stay behind: the
 * upgrade finds its distribution by searching the command lines of all processes.
 */
export function inspectingUpgradePod(input: JobInput, inspection: Inspection): PodSpec {
  const { plan } = input;
  const { command, args } = plan.spec.upgrade;
  const script = literal(`set -e\n(\n${inspectionScript(inspection)})\nexec "$@"`);
  const upgrade = {
    ...plan.spec.upgrade,
    command: ["sh", "-c", script, "sh", ...(command?.length ? command : UPGRADE_IMAGE.entrypoint)],
    args: command?.length || args?.length ? args : UPGRADE_IMAGE.args,
  };
  return hostPod({ ...input, plan: { ...plan, spec: { ...plan.spec, upgrade } } }, undefined);
}

export function hostPod(input: JobInput, script: string | undefined): PodSpec {
  const { plan, version, step } = input;
  const source = step === "prepare" ? plan.spec.prepare : plan.spec.upgrade;
  if (!source) throw new Error(`Plan ${plan.metadata.name} has no prepare step`);
  const { args, envFrom } = source;
  const command = script === undefined ? source.command : ["sh", "-c", literal(script)];
  const volumes = volumesOf(plan, source);
  const securityContext = securityContextOf(input, source);
  const container: ContainerSpec = {
    name: step,
    image: imageFor(source, version),
    ...(command && { command }),
    ...(args && { args }),
    env: [...variablesOf(input, source), ...(script === undefined ? [] : scriptVariables(input))],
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
function variablesOf({ plan, version, hash }: JobInput, { envs = [] }: PlanContainer): ContainerSpec["env"] {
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

function scriptVariables({ node }: JobInput): ContainerSpec["env"] {
  const server = SERVER_LABELS.some((key) => key in node.labels);
  return [
    { name: "NODE_ROLE", value: server ? "server" : "worker" },
    { name: "FLEETROLL_VERSION", value: VERSION },
  ];
}

function securityContextOf({ node, step }: JobInput, source: PlanContainer): PlanContainer["securityContext"] {
  const hostProcess = { windowsOptions: { hostProcess: true, runAsUserName: "NT AUTHORITY\\SYSTEM" } };
  if (step === "prepare") return isWindows(node) ? hostProcess : source.securityContext;
  const privileged = { privileged: true, capabilities: { add: ["CAP_SYS_BOOT"] } };
  return source.securityContext ?? (isWindows(node) ? hostProcess : privileged);
}
