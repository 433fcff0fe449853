import { ETCD_STOPS, type EtcdStop } from "../../distributions/hard-stops.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { parseVersion, standing } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { minorsBehind } from "../node/hazards.ts";
import { hasEtcd, isBefore, safeEtcdRelease } from "../releases.ts";
import { isExcluded } from "../strategy.ts";

/** One version on a cluster's way to its target. */
export interface Stop {
  version: string;
  last: boolean;
  /** Nodes that are older go to it. Otherwise it only finishes what was begun at it. */
  needed: boolean;
  /** It was added so that etcd enters its next minor safely, and only servers go to it. */
  forEtcd?: boolean;
}

export interface Halt {
  verdict: Verdict;
  /** `resolve-channel` may be able to supply what is missing. */
  unresolved?: boolean;
}

/** `gap` is what the rollout knows of why a distribution's versions are missing. */
export function awaiting(what: string, gap: Condition | undefined): Halt {
  const why: Condition = gap ?? { reason: "Resolving", message: `Finding out ${what}.` };
  return { verdict: { standing: "blocked", why }, unresolved: true };
}

function missingMinors(from: string, versions: string[], target: string): string[] {
  const minor = parseVersion(target)?.minor ?? 0;
  const between = Array.from({ length: Math.min(minor, minorsBehind(from, target) - 1) }, (_stop, index) => index + 1);
  return between
    .filter((back) => !versions.some((version) => minorsBehind(version, target) === back))
    .map((back) => `v1.${minor - back}`)
    .reverse();
}

/**
 * The way from the oldest of these nodes to the target. A node is patched within its own minor only if `via` says so,
 * or if an older node has yet to come through that minor. `applied` is the version in kubeadm's configuration.
 */
export function stopsFor(
  spec: UpgradeSpec,
  target: TargetPlan,
  nodes: NodeView[],
  known: { applied?: string; gap?: Condition },
): Stop[] | Halt {
  const lag = ({ kubeletVersion }: NodeView): number => minorsBehind(kubeletVersion, target.version);
  const [oldest] = nodes.toSorted((a, b) => lag(b) - lag(a));
  const from = oldest?.kubeletVersion ?? target.version;
  const given = spec.kubernetes?.via !== undefined;
  // Other control-plane nodes can only follow the patch that has been applied.
  const { applied = "" } = known;
  const versions = (target.stops ?? []).map((stop) =>
    minorsBehind(applied, stop) === 0 && standing(applied, stop) === "newer" ? applied : stop,
  );

  const missing = listOf(missingMinors(from, versions, target.version), 10);
  if (missing && !given) return awaiting(`the newest patch of ${missing}`, known.gap);
  if (missing) {
    const message = `Node ${oldest?.name} runs ${from}, and via leads to ${target.version} without ${missing}. Kubernetes allows one minor at a time: add a version of each to via.`;
    return { verdict: { standing: "failed", why: { reason: "VersionSkew", message, node: oldest?.name } } };
  }
  const stops = versions.map((version) => ({
    version,
    last: false,
    needed: minorsBehind(from, version) >= (given ? 0 : 1),
  }));
  const excluded = stops.find(
    ({ version, needed }) =>
      needed && isExcluded(spec, version) && nodes.some((node) => standing(node.kubeletVersion, version) === "older"),
  );
  if (!excluded) return [...stops, { version: target.version, last: true, needed: true }];
  const message = `The way to ${target.version} leads through ${excluded.version}, which is in the Upgrade's excludeVersions. Name another patch of that minor in via.`;
  return { verdict: { standing: "blocked", why: { reason: "VersionExcluded", message } } };
}

/** It stays on the way when it is no longer needed, so that what was done at it stays on the record. */
function etcdStopOn(spec: UpgradeSpec, stops: Stop[], members: NodeView[], etcd: EtcdStop): Stop | undefined {
  const next = stops.find(({ version }) => hasEtcd(version, etcd.next));
  const version = next && safeEtcdRelease(spec, etcd, next.version);
  if (!version) return undefined;
  const passesSafeStop = (from: string): boolean =>
    stops.some(
      (stop) =>
        stop.needed &&
        isBefore(from, stop.version) &&
        hasEtcd(stop.version, etcd.safe) &&
        !hasEtcd(stop.version, etcd.next),
    );
  const needed = members.some(
    ({ kubeletVersion: from }) => !hasEtcd(from, etcd.safe) && !passesSafeStop(from) && isBefore(from, version),
  );
  return { version, last: false, needed, forEtcd: true };
}

/**
 * Adds the releases that several members of k3s or RKE2 must run before etcd's next minor. If there is none, or `via`
 * has fixed the stops, the preflight stands in the way.
 */
export function withEtcdStops(
  spec: UpgradeSpec,
  stops: Stop[],
  nodes: NodeView[],
): { stops: Stop[]; warnings: string[] } {
  const members = nodes.filter(({ labels }) => ETCD_LABEL in labels);
  if (members.length < 2 || spec.kubernetes?.via || spec.ignore?.includes("EtcdTooOld")) return { stops, warnings: [] };
  const way = [...stops];
  const warnings: string[] = [];
  for (const etcd of ETCD_STOPS.filter(({ addsStop }) => addsStop)) {
    const added = etcdStopOn(spec, stops, members, etcd);
    if (!added) continue;
    way.splice(
      way.findIndex(({ version }) => isBefore(added.version, version)),
      0,
      added,
    );
    if (!added.needed) continue;
    warnings.push(
      `The servers also stop at ${added.version}. Their etcd must run ${etcd.safe} or later before ${etcd.next}, or else ${etcd.harm}.`,
    );
  }
  return { stops: way, warnings };
}
