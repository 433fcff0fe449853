import { ETCD_LABEL } from "../model/labels.ts";
import { type DoneMark, doneMarksOf, failureMarksOf, stepMarkOf } from "../model/marks.ts";
import type { NodeView } from "../model/observations.ts";
import { isControlPlanePart, isKubeletPart, type Part } from "../model/recipe.ts";
import type { Revert } from "../model/records/node-task.ts";
import { distributionOfVersion, minorOf } from "../model/release.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { etcdOf, isBefore } from "./releases.ts";
import { isServer } from "./roles.ts";
import { revertOf } from "./strategy.ts";

// Where a node came from, and whether it can safely go back there. A revert and a rollback follow the same rule.

/** What a server's datastore has been through, which only its snapshot undoes. */
export type OneWayChange = { kind: "minor" } | { kind: "etcd"; from: string; to: string };

export function findOneWayChange(server: NodeView, older: string, newer: string): OneWayChange | undefined {
  if (minorOf(older) !== minorOf(newer)) return { kind: "minor" };
  const [from, to] = ETCD_LABEL in server.labels ? [etcdOf(older), etcdOf(newer)] : [];
  return from && to && minorOf(from) !== minorOf(to) ? { kind: "etcd", from, to } : undefined;
}

/** What to tell the timer of a node that goes to `version`, or why it gets none. Neither, if reverts are off. */
export function chooseRevert(
  spec: UpgradeSpec,
  node: NodeView,
  version: string,
  servers: NodeView[],
): { revert?: Revert; unsafe?: OneWayChange } {
  const settings = revertOf(spec);
  if (!settings) return {};
  const { afterMs, restoreSnapshot } = settings;
  // Where the control plane is upgraded apart, only the kubelet goes back, and that keeps no data.
  const onlyKubelet = !isServer(node) || distributionOfVersion(version).staticPods === "before-kubelet";
  const unsafe = onlyKubelet ? undefined : findOneWayChange(node, node.kubeletVersion, version);
  if (!unsafe) return { revert: { afterMs } };
  return restoreSnapshot && mayRestoreAlone(node, servers) ? { revert: { afterMs, restoreSnapshot } } : { unsafe };
}

export function mayRestoreAlone(server: NodeView, servers: NodeView[]): boolean {
  return servers.length === 1 && !server.externalDatastore;
}

export type ChangeMark = Pick<DoneMark, "plan" | "version" | "part" | "rollback" | "target" | "origin" | "saved"> & {
  from?: string;
  /** Its run has not succeeded, and may have left the node half changed. */
  unfinished?: boolean;
};

/** The two things on a node that have a version of their own. */
export function changesSameAs(part: Part | undefined, other: Part | undefined): boolean {
  return isKubeletPart(other) ? isKubeletPart(part) : isControlPlanePart(other) && isControlPlanePart(part);
}

/** The marks that the rollouts to `target` and their rollbacks have left, for what `part` changes. */
export function listChanges(node: NodeView, target: string, part: Part): ChangeMark[] {
  const step = stepMarkOf(node);
  const begun = step && ["upgrade", "verify"].includes(step.step) ? [step] : [];
  const unfinished = [...begun, ...failureMarksOf(node).filter(({ touched }) => touched)];
  const marks: ChangeMark[] = [...unfinished.map((mark) => ({ ...mark, unfinished: true })), ...doneMarksOf(node)];
  return marks.filter((mark) => changesSameAs(mark.part, part) && (mark.target ?? mark.version) === target);
}

export function wasChangedFor(node: NodeView, target: string): boolean {
  return (["kubelet", "apply"] as const).some((part) => listChanges(node, target, part).length > 0);
}

/** The oldest version that these runs have found on the node. */
export function originOf(changes: ChangeMark[]): string | undefined {
  const found = changes.flatMap(({ origin, from }) => origin ?? from ?? []);
  return found.toSorted((a, b) => (isBefore(a, b) ? -1 : 1))[0];
}
