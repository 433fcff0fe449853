import { ETCD_RULES, type EtcdRule } from "../../distributions/hard-stops.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import { isSameVersion, minorOf } from "../../model/release.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { compareToTarget } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { hopExcluded, resolving, viaSkipsMinors } from "../conditions/planning.ts";
import { versionAborted } from "../conditions/target.ts";
import type { ClusterContext } from "../context.ts";
import { minorsBehind } from "../node/hazards.ts";
import { hasEtcd, isBefore, safeEtcdRelease } from "../releases.ts";
import { isExcluded } from "../strategy.ts";
import type { NoPath } from "./upgrade-path.ts";

// Which versions a built-in upgrade installs in one cluster, out of those that target/intermediate-versions.ts has
// found for the whole rollout.

/** The upgrade to one version. The last hop is to the target. Records and messages call the others' versions `stops`. */
export interface Hop {
  version: string;
  last: boolean;
  /** Older nodes are upgraded to it. If not, only the upgrades to it that have already begun are finished. */
  needed: boolean;
  /** It was added so that etcd enters its next minor safely, and only servers go to it. */
  forEtcd?: boolean;
}

export function waitForVersions(why: Condition): NoPath {
  return { verdict: { standing: "blocked", why }, unresolved: true };
}

export function missingMinors(from: string, versions: string[], target: string): string[] {
  const minor = minorOf(target);
  const between = Array.from({ length: Math.min(minor, minorsBehind(from, target) - 1) }, (_minor, index) => index + 1);
  return between
    .filter((back) => !versions.some((version) => minorsBehind(version, target) === back))
    .map((back) => `v1.${minor - back}`)
    .reverse();
}

/**
 * The hops from the oldest of these nodes to the target. A node is patched within its own minor only if `via` says
 * so, or if an older node has yet to pass through that minor. `applied` is the version in the cluster's configuration.
 */
export function chooseHops(
  { upgrade }: Pick<ClusterContext, "upgrade">,
  target: TargetPlan,
  nodes: NodeView[],
  { applied = "", gap }: { applied?: string; gap?: Condition },
): Hop[] | NoPath {
  const { spec, metadata } = upgrade.resource;
  const lag = ({ kubeletVersion }: NodeView): number => minorsBehind(kubeletVersion, target.version);
  const [oldest] = nodes.toSorted((a, b) => lag(b) - lag(a));
  const from = oldest?.kubeletVersion ?? target.version;
  const hasVia = spec.kubernetes?.via !== undefined;
  // The other servers can only follow to the patch that has been applied.
  const versions = (target.stops ?? []).map((hop) =>
    minorsBehind(applied, hop) === 0 && compareToTarget(applied, hop) === "newer" ? applied : hop,
  );

  const missing = missingMinors(from, versions, target.version);
  if (oldest && missing.length > 0) {
    if (hasVia) return { verdict: { standing: "failed", why: viaSkipsMinors(oldest, target.version, missing) } };
    return waitForVersions(gap ?? resolving(`the newest patch of ${listOf(missing, 10)}`));
  }
  const minLag = hasVia ? 0 : 1;
  const hops = versions.map((version) => ({ version, last: false, needed: minorsBehind(from, version) >= minLag }));
  const excluded = hops.find((hop) => isExcluded(spec, hop.version) && isInstalledOnAny(hop, nodes));
  if (excluded) return { verdict: { standing: "blocked", why: hopExcluded(excluded.version, target.version) } };
  hops.push({ version: target.version, last: true, needed: true });
  // A version that was aborted is not installed on the way to another either.
  const aborted = target.abortedStops?.find(({ version }) =>
    hops.some((hop) => isSameVersion(hop.version, version) && isInstalledOnAny(hop, nodes)),
  );
  return aborted ? waitForVersions(versionAborted(metadata.name, aborted, target.version)) : hops;
}

function isInstalledOnAny({ version, needed }: Hop, nodes: NodeView[]): boolean {
  return needed && nodes.some((node) => compareToTarget(node.kubeletVersion, version) === "older");
}

/** It stays on the path when it is no longer needed, so that its finished tasks are kept. */
function findEtcdHop(spec: UpgradeSpec, hops: Hop[], members: NodeView[], etcd: EtcdRule): Hop | undefined {
  const next = hops.find(({ version }) => hasEtcd(version, etcd.next));
  const version = next && safeEtcdRelease(spec, etcd, next.version);
  if (!version) return undefined;
  const safeHops = hops.filter(
    (hop) => hop.needed && hasEtcd(hop.version, etcd.safe) && !hasEtcd(hop.version, etcd.next),
  );
  const needed = members.some(
    ({ kubeletVersion: from }) =>
      !hasEtcd(from, etcd.safe) && !safeHops.some((hop) => isBefore(from, hop.version)) && isBefore(from, version),
  );
  return { version, last: false, needed, forEtcd: true };
}

/**
 * Adds the releases that an etcd of several members must run before its next minor. If there is none, or `via` has
 * fixed the versions, the preflight blocks the cluster instead.
 */
export function addEtcdHops(spec: UpgradeSpec, hops: Hop[], nodes: NodeView[]): { hops: Hop[]; warnings: string[] } {
  const members = nodes.filter(({ labels }) => ETCD_LABEL in labels);
  if (members.length < 2 || spec.kubernetes?.via || spec.ignore?.includes("EtcdTooOld")) return { hops, warnings: [] };
  const all = [...hops];
  const warnings: string[] = [];
  for (const etcd of ETCD_RULES.filter(({ addsHop }) => addsHop)) {
    const added = findEtcdHop(spec, hops, members, etcd);
    if (!added) continue;
    const index = all.findIndex(({ version }) => isBefore(added.version, version));
    all.splice(index, 0, added);
    if (!added.needed) continue;
    warnings.push(
      `The servers also stop at ${added.version}. Their etcd must run ${etcd.safe} or later before ${etcd.next}, or else ${etcd.harm}.`,
    );
  }
  return { hops: all, warnings };
}
