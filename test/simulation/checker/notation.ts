import * as z from "zod";
import type { JobManifest, Labels, NodeView, Plan, Selector } from "./product.d.ts";

// The checker's own parsers for durations, amounts, versions and selectors, and for the marks on nodes.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };

export function unsupported(what: string): never {
  throw new Error(`The checker cannot judge ${what}. See contract.ts for what it understands.`);
}

export function millis(duration: string): number {
  const parts = [...duration.matchAll(/([\d.]+)(ms|s|m|h|d)/g)];
  if (parts.map(([part]) => part).join("") !== duration) unsupported(`the duration ${duration}`);
  return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0), 0);
}

/** A percentage rounds down, and a concurrency is never below 1. */
export function concurrencyOf(amount: number | string | undefined, total: number): number {
  if (typeof amount !== "string") return amount ?? 1;
  return Math.max(1, Math.floor((Number.parseFloat(amount) * total) / 100));
}

/** As in an image's tag. */
export function asTag(version: string): string {
  return version.replace("+", "-");
}

function numbersOf(version: string): number[] {
  const match = /^v1\.(\d+)\.(\d+)(?:[+-](?:k3s|rke2r)(\d+))?$/.exec(version) ?? unsupported(`the version ${version}`);
  return match.slice(1).map((digits) => Number(digits ?? 0));
}

export function minorOf(version: string): number {
  return numbersOf(version)[0] ?? 0;
}

/** Negative when `a` is the older. */
export function compareVersions(a: string, b: string): number {
  const others = numbersOf(b);
  const differences = numbersOf(a).map((number, label) => number - (others[label] ?? 0));
  return differences.find((difference) => difference !== 0) ?? 0;
}

export function selects(selector: Selector | undefined, labels: Labels): boolean {
  const { matchLabels = {}, matchExpressions = [] } = selector ?? {};
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const value = labels[key];
      const found = value !== undefined && (operator.endsWith("In") ? values?.includes(value) === true : true);
      return found === (operator === "In" || operator === "Exists");
    })
  );
}

// Labels and marks on nodes, and the names of Plans, as the manual describes them.

const ROLE = "node-role.kubernetes.io/";

const markSchema = z.object({
  run: z.string(),
  plan: z.string(),
  version: z.string(),
  hash: z.string(),
  tick: z.number().optional(),
  /** Names the release that a built-in run belongs to, or takes back. */
  target: z.string().optional(),
});
export type Mark = z.infer<typeof markSchema>;

export function stepMark({ annotations }: NodeView): Mark | undefined {
  const text = annotations["fleetroll/step"];
  return text === undefined ? undefined : markSchema.parse(JSON.parse(text));
}

/** The failure marks. `touched` says that the node's software may have changed. */
export function failures({ annotations }: NodeView): { plan: string; version: string; touched: boolean }[] {
  const schema = z.object({
    plan: z.string(),
    version: z.string(),
    touched: z.boolean(),
    reason: z.string(),
    message: z.string().min(1),
  });
  return Object.entries(annotations)
    .filter(([key]) => key.startsWith("failed.fleetroll/"))
    .map(([, text]) => schema.parse(JSON.parse(text)));
}

/** The version in the mark that a finished Plan leaves. */
export function finishedVersion({ annotations }: NodeView, plan: string): string | undefined {
  const text = annotations[`upgraded.fleetroll/${plan}`];
  return text === undefined ? undefined : z.object({ version: z.string() }).parse(JSON.parse(text)).version;
}

export function finishedLabel({ labels }: NodeView, plan: string): string | undefined {
  return labels[`plan.upgrade.cattle.io/${plan}`];
}

export function runsApiServer({ labels }: NodeView): boolean {
  return `${ROLE}control-plane` in labels || `${ROLE}master` in labels;
}

export function isServer(node: NodeView): boolean {
  return runsApiServer(node) || `${ROLE}etcd` in node.labels;
}

/** k3s and RKE2 label their members. Under kubeadm, whose versions have no build, each control-plane node is one. */
export function isEtcdMember(node: NodeView): boolean {
  return `${ROLE}etcd` in node.labels || (runsApiServer(node) && !node.kubeletVersion.includes("+"));
}

/** The part, such as `workers`, if a recipe made this Plan. */
export function recipePart(plan: string): string | undefined {
  return /^(?:k3s|rke2|kubeadm)-1-\d+(?:-\d+)?(?:-rollback)?-(pull|snapshot|apply|control-plane|etcd|servers|workers)$/.exec(
    plan,
  )?.[1];
}

export function isRollback(plan: string): boolean {
  return recipePart(plan) !== undefined && plan.includes("-rollback-");
}

export function isOsPlan(plan: string): boolean {
  return /^os-updates-(servers|workers)$/.test(plan);
}

/** The two things on a node that have a version. Only kubeadm changes them apart. */
export type Layer = "kubelet" | "controlPlane";

/** What a recipe's Plan changes. */
export function layerOf(plan: string): Layer | undefined {
  const part = recipePart(plan);
  if (part === undefined || part === "pull" || part === "snapshot") return undefined;
  return part === "apply" || part === "control-plane" ? "controlPlane" : "kubelet";
}

export function variableOf(job: JobManifest | undefined, variable: string): string | undefined {
  return job?.spec.template.spec.containers[0].env.find(({ name }) => name === variable)?.value;
}

export function isKubernetesPlan({ metadata, spec }: Plan): boolean {
  const stated = metadata.annotations?.["fleetroll/kubernetes"];
  return stated ? stated === "true" : /(^|\/)(k3s|rke2)-upgrade([:@]|$)/.test(spec.upgrade.image);
}
