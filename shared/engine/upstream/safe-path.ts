import { minorOf } from "../../model/release.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { isExcluded } from "../strategy.ts";
import { ETCD_STOPS, type EtcdStop } from "./hard-stop-table.ts";
import {
  etcdOf,
  isBefore,
  isBuiltLater,
  listedRelease,
  mayBeBuiltLater,
  type Release,
  releasesLike,
  releasesOfMinor,
} from "./releases.ts";

// Which releases of k3s and RKE2 lead to a target without meeting a hard stop. None is in `excludeVersions`.

function allowed(spec: UpgradeSpec, releases: Release[]): Release[] {
  return releases.filter(({ version }) => !isExcluded(spec, version));
}

/** `stop` itself if k3s-upgrade goes on from it to `next`, or else the newest earlier patch from which it does. */
export function stopLeadingTo(spec: UpgradeSpec, stop: string, next: string): string | undefined {
  if (!mayBeBuiltLater(stop, next)) return stop;
  return allowed(spec, releasesOfMinor(stop)).findLast(({ version }) => !isBuiltLater(version, next))?.version;
}

export function hasEtcd(version: string, atLeast: string): boolean {
  const etcd = etcdOf(version);
  return etcd !== undefined && !isBefore(etcd, atLeast);
}

/** A release with an etcd from which a member may go on to `next`, the first version with etcd's new minor. */
export function safeEtcdRelease(spec: UpgradeSpec, stop: EtcdStop, next: string): string | undefined {
  const safe = allowed(spec, releasesLike(next)).filter(
    ({ version, etcd }) =>
      !isBefore(etcd, stop.safe) &&
      isBefore(etcd, stop.next) &&
      minorOf(version) >= minorOf(next) - 1 &&
      !isBuiltLater(version, next),
  );
  const newestMinor = safe.filter(({ version }) => minorOf(version) === minorOf(safe.at(-1)?.version ?? ""));
  // RKE2 does go on to an older build, but takes its charts back with it, so that step is kept short.
  const until = listedRelease(next)?.month;
  return (newestMinor.findLast(({ month }) => until === undefined || month <= until) ?? newestMinor[0])?.version;
}

/** What a cluster runs now. */
export interface Running {
  nodes: string[];
  /** Of the etcd members that have to pass etcd's stops. */
  members: string[];
}

/** `target` itself if some choice of stops leads to it, or else the oldest listed release after it to which one does. */
export function oldestReachable(spec: UpgradeSpec, { nodes, members }: Running, target: string): string | undefined {
  const later = allowed(spec, releasesLike(target)).filter(({ version }) => isBefore(target, version));
  const etcdAllows = (candidate: string, stop: EtcdStop): boolean => {
    const unsafe = members.filter((member) => !hasEtcd(member, stop.safe));
    if (unsafe.length === 0 || !hasEtcd(candidate, stop.next)) return true;
    return allowed(spec, releasesLike(candidate)).some(
      ({ version, etcd }) =>
        !isBefore(etcd, stop.safe) &&
        isBefore(etcd, stop.next) &&
        !isBuiltLater(version, candidate) &&
        unsafe.every((member) => isBefore(member, version) && !isBuiltLater(member, version)),
    );
  };
  return [target, ...later.map(({ version }) => version)].find(
    (candidate) =>
      !nodes.some((node) => isBefore(node, candidate) && isBuiltLater(node, candidate)) &&
      ETCD_STOPS.every((stop) => etcdAllows(candidate, stop)),
  );
}
