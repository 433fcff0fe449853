import type { V1Volume } from "@kubernetes/client-node";
import { digestOf } from "../../data/digest.ts";
import { isDnsLabel } from "../../model/names.ts";
import type { Plan, PlanContainer } from "../../model/plan.ts";

const SECRETS_FOLDER = "/run/system-upgrade/secrets";

/** A pod's volume, and where its one container sees it. */
export interface Mounted {
  name: string;
  source: Omit<V1Volume, "name">;
  mountPath: string;
  readOnly?: true;
}

export function volumesOf(plan: Plan, container: PlanContainer): Mounted[] {
  const items = ["labels", "annotations"].map((path) => ({ path, fieldRef: { fieldPath: `metadata.${path}` } }));
  const hostPaths = (container.volumes ?? []).map(({ name, source, destination }): Mounted => {
    // Only `upgrade` says where a volume comes from, also for `prepare`.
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

function secretVolumes(plan: Plan): Mounted[] {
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
