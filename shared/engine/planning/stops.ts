import { ETCD_STOPS, type EtcdStop } from "../../distributions/hard-stops.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import { isSameVersion, minorOf } from "../../model/release.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { compareToTarget } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { resolving, stopExcluded, viaSkipsMinors } from "../conditions/planning.ts";
import { versionAborted } from "../conditions/target.ts";
import { minorsBehind } from "../node/hazards.ts";
import { hasEtcd, isBefore, safeEtcdRelease } from "../releases.ts";
import { isExcluded } from "../strategy.ts";
import type { NoPath } from "./upgrade-path.ts";

/** One version that a built-in upgrade installs. The last stop is the target. */
export interface Stop {
  version: string;
  last: boolean;
  /** Older nodes are upgraded to it. If not, only the upgrades to it that have already begun are finished. */
  needed: boolean;
  /** It was added so that etcd enters its next minor safely, and only servers go to it. */
  forEtcd?: boolean;
}

/** `cause` is what the rollout knows of why a distribution's versions are missing. */
export function waitForVersions(what: string, cause: Condition | undefined): NoPath {
  return { verdict: { standing: "blocked", why: cause ?? resolving(what) }, unresolved: true };
}

function missingMinors(from: string, versions: string[], target: string): string[] {
  const minor = minorOf(target);
  const between = Array.from({ length: Math.min(minor, minorsBehind(from, target) - 1) }, (_stop, index) => index + 1);
  return between
    .filter((back) => !versions.some((version) => minorsBehind(version, target) === back))
    .map((back) => `v1.${minor - back}`)
    .reverse();
}

/**
 * The stops from the oldest of these nodes to the target. A node is patched within its own minor only if `via` says
 * so, or if an older node has yet to pass through that minor. `applied` is the version in the cluster's configuration.
 */
export function chooseStops(
  spec: UpgradeSpec,
  target: TargetPlan,
  nodes: NodeView[],
  { applied = "", gap }: { applied?: string; gap?: Condition },
): Stop[] | NoPath {
  const lag = ({ kubeletVersion }: NodeView): number => minorsBehind(kubeletVersion, target.version);
  const [oldest] = nodes.toSorted((a, b) => lag(b) - lag(a));
  const from = oldest?.kubeletVersion ?? target.version;
  const hasVia = spec.kubernetes?.via !== undefined;
  // The other servers can only follow to the patch that has been applied.
  const versions = (target.stops ?? []).map((stop) =>
    minorsBehind(applied, stop) === 0 && compareToTarget(applied, stop) === "newer" ? applied : stop,
  );

  const missing = missingMinors(from, versions, target.version);
  if (oldest && missing.length > 0) {
    if (hasVia) return { verdict: { standing: "failed", why: viaSkipsMinors(oldest, target.version, missing) } };
    return waitForVersions(`the newest patch of ${listOf(missing, 10)}`, gap);
  }
  const stops = versions.map((version) => ({
    version,
    last: false,
    needed: minorsBehind(from, version) >= (hasVia ? 0 : 1),
  }));
  const excluded = stops.find((stop) => isExcluded(spec, stop.version) && isInstalledOnAny(stop, nodes));
  if (excluded) return { verdict: { standing: "blocked", why: stopExcluded(excluded.version, target.version) } };
  return [...stops, { version: target.version, last: true, needed: true }];
}

/** A version that was aborted is not installed as a stop either. */
export function checkAbortedStops(
  upgrade: string,
  target: TargetPlan,
  stops: Stop[],
  nodes: NodeView[],
): Condition | undefined {
  const aborted = target.abortedStops?.find(({ version }) =>
    stops.some((stop) => isSameVersion(stop.version, version) && isInstalledOnAny(stop, nodes)),
  );
  return aborted && versionAborted(upgrade, aborted, target.version);
}

function isInstalledOnAny({ version, needed }: Stop, nodes: NodeView[]): boolean {
  return needed && nodes.some((node) => compareToTarget(node.kubeletVersion, version) === "older");
}

/** It stays on the path when it is no longer needed, so that its finished tasks are kept. */
function findEtcdStop(spec: UpgradeSpec, stops: Stop[], members: NodeView[], etcd: EtcdStop): Stop | undefined {
  const next = stops.find(({ version }) => hasEtcd(version, etcd.next));
  const version = next && safeEtcdRelease(spec, etcd, next.version);
  if (!version) return undefined;
  const safeStops = stops.filter(
    (stop) => stop.needed && hasEtcd(stop.version, etcd.safe) && !hasEtcd(stop.version, etcd.next),
  );
  const needed = members.some(
    ({ kubeletVersion: from }) =>
      !hasEtcd(from, etcd.safe) && !safeStops.some((stop) => isBefore(from, stop.version)) && isBefore(from, version),
  );
  return { version, last: false, needed, forEtcd: true };
}

/**
 * Adds the releases that an etcd of several members must run before its next minor. If there is none, or `via` has
 * fixed the stops, the preflight blocks the cluster instead.
 */
export function addEtcdStops(
  spec: UpgradeSpec,
  stops: Stop[],
  nodes: NodeView[],
): { stops: Stop[]; warnings: string[] } {
  const members = nodes.filter(({ labels }) => ETCD_LABEL in labels);
  if (members.length < 2 || spec.kubernetes?.via || spec.ignore?.includes("EtcdTooOld")) return { stops, warnings: [] };
  const all = [...stops];
  const warnings: string[] = [];
  for (const etcd of ETCD_STOPS.filter(({ addsStop }) => addsStop)) {
    const added = findEtcdStop(spec, stops, members, etcd);
    if (!added) continue;
    const index = all.findIndex(({ version }) => isBefore(added.version, version));
    all.splice(index, 0, added);
    if (!added.needed) continue;
    warnings.push(
      `The servers also stop at ${added.version}. Their etcd must run ${etcd.safe} or later before ${etcd.next}, or else ${etcd.harm}.`,
    );
  }
  return { stops: all, warnings };
}
