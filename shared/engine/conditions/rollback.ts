import type { Condition } from "../../model/reasons.ts";
import { type Rollback, type Rollout, rolloutName } from "../../model/records/rollout.ts";
import { listOf, quoted } from "../../text/wording.ts";

// What fleetroll says about a rollback.

export function releaseName({ upgrade }: Pick<Rollout, "upgrade">, { of }: Rollback): string {
  return rolloutName({ upgrade, number: of });
}

export function stoppedByRollback(release: Rollout, { by }: Rollback, rollback: string): Condition {
  return {
    reason: "Aborted",
    message: `Rollout ${rolloutName(release)} was stopped by ${by}, and ${rollback} rolls it back.`,
  };
}

export function releaseRolledBack(rollout: Rollout, rollback: Rollback): Condition {
  const message = `Rollout ${releaseName(rollout, rollback)} was rolled back, and its version stays stopped. To allow it again: fleetroll retry ${rollout.upgrade}`;
  return { reason: "Aborted", message };
}

export function waitingForRollback(rollout: Rollout, targets: string): Condition {
  return { reason: "Queued", message: `${targets} starts once the rollback ${rolloutName(rollout)} has ended.` };
}

/** How to go on with a rollout that has stopped. */
export function toGoOn({ upgrade, rollback }: Pick<Rollout, "upgrade" | "rollback">): string {
  if (!rollback) return `To go on: fleetroll retry ${upgrade}`;
  return `To go on with it: fleetroll rollback ${upgrade}. To release again instead: fleetroll retry ${upgrade}`;
}

export function endedForRollback(node: string): Condition {
  return {
    reason: "Aborted",
    message: `The upgrade of node ${node} is not waited for, since it is being rolled back.`,
  };
}

export function nothingToRollBack(subject: string, version: string | undefined): Condition {
  const message = `${subject} has nothing that fleetroll has taken to ${version ?? "this release"}, and is left as it is.`;
  return { reason: "NothingToRollBack", message };
}

export function noSuchNode(cluster: string, node: string): Condition {
  const message = `Cluster ${cluster} has no node ${quoted(node)}. Check its name, and give the rollback again.`;
  return { reason: "RollbackRefused", message };
}

export function passedOver(node: string, target: string | undefined): Condition {
  const remedy = target === undefined ? "" : ` Once it is Ready: fleetroll rollback ${target}`;
  return { reason: "NodeNotReady", message: `Node ${node} is NotReady, so it is passed over.${remedy}` };
}

export function movedOn(node: string, running: string, version: string): Condition {
  return {
    reason: "AlreadyNewer",
    message: `Node ${node} has since been taken past ${version}, to ${running}, and is left there.`,
  };
}

export function tooFarBehind(node: string, origin: string, apiServer: string, maxLag: number): Condition {
  const message = `Node ${node} cannot go back to ${origin}, which is more than ${maxLag} minors behind the API server's ${apiServer}. Restore the cluster's snapshot instead.`;
  return { reason: "RollbackRefused", message };
}

interface OneWay {
  server: string;
  origin: string;
  version: string;
  /** Absent if it is Kubernetes' minor that has changed. */
  etcd?: { from: string; to: string };
  /** How a command names the cluster, with its Upgrade. */
  target: string;
  cluster: string;
  hasWorkers: boolean;
}

export function serverCannotGoBack({ server, origin, version, etcd, target, cluster, hasWorkers }: OneWay): Condition {
  const change = etcd ? `, and its etcd from ${etcd.from} to ${etcd.to}` : ", which is another minor";
  const worker = hasWorkers ? ` A worker can still go back: fleetroll rollback ${target}/NODE.` : "";
  const message = `Server ${server} has gone from ${origin} to ${version}${change}. Only a snapshot undoes that, so nothing is done to this cluster.${worker} For its runbook: fleetroll explain ${cluster}`;
  return { reason: "RollbackRefused", message };
}

export interface SnapshotPlace {
  node: string;
  path: string;
  /** The version that the server ran when it was taken. */
  from: string;
}

/** A node has said where its snapshot is, and somebody will paste this into a root shell. */
const PLAIN_PATH = /^\/[\w./+@:-]+$/;

export function runbook(
  origin: string,
  snapshot: SnapshotPlace | undefined,
  moved: string[],
  steps: { text: string; commands: string[] }[],
): string[] {
  const known = snapshot && PLAIN_PATH.test(snapshot.path) ? snapshot : undefined;
  const version = known?.from ?? origin;
  const where = known
    ? `The snapshot is ${known.path} on ${known.node}.`
    : `fleetroll knows of no snapshot from ${origin}. Look in its events, or use your own backup.`;
  return [
    `To return to ${version}, restore the snapshot by hand. Every write since it was taken is lost.`,
    where,
    `These nodes have moved: ${listOf(moved, 20)}. Where /var/lib/fleetroll/saved/version is not ${version}, install that by hand in place of put-back.sh.`,
    "As root, on each server:",
    `  SNAPSHOT=${known?.path ?? "PATH"}`,
    ...steps.flatMap(({ text, commands }, index) => [`${index + 1}. ${text}`, ...commands.map((line) => `  ${line}`)]),
  ];
}
