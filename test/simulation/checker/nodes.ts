import * as z from "zod";
import type { NodeView, Plan } from "./product.d.ts";

// What a node shows, and what the manual says of Plans' names.

const ROLE = "node-role.kubernetes.io/";

const markSchema = z.object({
  run: z.string(),
  plan: z.string(),
  version: z.string(),
  hash: z.string(),
  tick: z.number().optional(),
});
export type Mark = z.infer<typeof markSchema>;

export function stepMark({ annotations }: NodeView): Mark | undefined {
  const text = annotations["fleetroll/step"];
  return text === undefined ? undefined : markSchema.parse(JSON.parse(text));
}

/** The manual's "why the node failed, and whether its software may have changed". */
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

/** Of a Plan that a recipe made, such as `workers`. */
export function recipePart(plan: string): string | undefined {
  return /^(?:k3s|rke2|kubeadm)-1-\d+(?:-\d+)?-(pull|snapshot|apply|control-plane|etcd|servers|workers)$/.exec(
    plan,
  )?.[1];
}

export function isKubernetesPlan({ metadata, spec }: Plan): boolean {
  const stated = metadata.annotations?.["fleetroll/kubernetes"];
  return stated ? stated === "true" : /(^|\/)(k3s|rke2)-upgrade([:@]|$)/.test(spec.upgrade.image);
}
