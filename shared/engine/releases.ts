import { ETCD_RULES, type EtcdRule } from "../distributions/hard-stops.ts";
import { DISTRIBUTIONS } from "../distributions/table.ts";
import { distributionNameOf, distributionOfVersion, minorOf } from "../model/release.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { compareVersions, parseVersion } from "../model/version.ts";
import { isExcluded } from "./strategy.ts";

// What a distribution's table of releases says about a version, and which releases lead safely to a target.

interface Release {
  version: string;
  /** As `2026-02`. */
  month: string;
  etcd: string;
}

const RELEASES = new Map(
  DISTRIBUTIONS.map(({ name, releases }) => [
    name,
    releases?.rows.map(([version, published, etcd]): Release => ({ version, month: published.slice(0, 7), etcd })),
  ]),
);

/** A release candidate counts as its release. */
export function isBefore(version: string, other: string): boolean {
  const [a, b] = [parseVersion(version), parseVersion(other)];
  return !!a && !!b && compareVersions({ ...a, pre: undefined }, { ...b, pre: undefined }) < 0;
}

/** The listed releases of this version's distribution, oldest first. */
function releasesLike(version: string): Release[] {
  return RELEASES.get(distributionNameOf(version)) ?? [];
}

export function releasesOfMinor(version: string): Release[] {
  const prefix = `v1.${minorOf(version)}.`;
  return releasesLike(version).filter((release) => release.version.startsWith(prefix));
}

export function listedRelease(version: string): Release | undefined {
  return releasesLike(version).find((release) => release.version === version);
}

function withoutExcluded(spec: UpgradeSpec, releases: Release[]): Release[] {
  return releases.filter(({ version }) => !isExcluded(spec, version));
}

/** The oldest etcd that this version can have. Unknown before the table's first minor. */
export function etcdOf(version: string): string | undefined {
  const ofMinor = releasesOfMinor(version);
  const upTo = (releases: Release[]): Release | undefined =>
    releases.findLast((release) => !isBefore(version, release.version));
  return (upTo(ofMinor) ?? ofMinor[0] ?? upTo(releasesLike(version)))?.etcd;
}

export function hasEtcd(version: string, atLeast: string): boolean {
  const etcd = etcdOf(version);
  return etcd !== undefined && !isBefore(etcd, atLeast);
}

/** How many patches a version is ahead of the newest listed one of its minor. Unknown if none is listed. */
function patchesPastTable(version: string): number | undefined {
  const [own, newest] = [version, releasesOfMinor(version).at(-1)?.version ?? ""].map(parseVersion);
  return own && newest && Math.max(0, own.patch - newest.patch);
}

function buildDatesMatter(from: string, to: string): boolean {
  const { installer } = distributionOfVersion(from);
  return installer.kind === "image" && installer.refusesOlderBuilds !== undefined && minorOf(from) !== minorOf(to);
}

/**
 * Whether the upgrade image is certain to refuse this step, because `from` was built in a later month than `to`.
 * A version that is not listed was built between its listed neighbours, or after the table's end.
 */
export function isBuiltLater(from: string, to: string): boolean {
  if (!buildDatesMatter(from, to)) return false;
  const latest = releasesOfMinor(to).find(({ version }) => !isBefore(version, to))?.month;
  const earliest = releasesOfMinor(from).findLast(({ version }) => !isBefore(from, version))?.month;
  if (!latest || !earliest) return false;
  // The table ends with a whole month, so a further patch of a minor that was still maintained is from a later month.
  const maintained = distributionOfVersion(from).releases?.completeUntil.startsWith(earliest) ?? false;
  return (maintained && !!patchesPastTable(from)) || earliest > latest;
}

/** Past the table's end, the number of patches is the best guide, since all minors are patched together. */
export function mayBeBuiltLater(from: string, to: string): boolean {
  if (!buildDatesMatter(from, to)) return false;
  return isBuiltLater(from, to) || (patchesPastTable(from) ?? 0) > (patchesPastTable(to) ?? Number.POSITIVE_INFINITY);
}

/** `stop` itself if the upgrade image goes on from it to `next`, or else the newest patch from which it does. */
export function stopLeadingTo(spec: UpgradeSpec, stop: string, next: string): string | undefined {
  if (!mayBeBuiltLater(stop, next)) return stop;
  return withoutExcluded(spec, releasesOfMinor(stop)).findLast(({ version }) => !isBuiltLater(version, next))?.version;
}

/** The releases whose etcd may go on to that of `next`, and from which the upgrade image accepts `next`. */
function safeBefore(spec: UpgradeSpec, rule: EtcdRule, next: string): Release[] {
  return withoutExcluded(spec, releasesLike(next)).filter(
    ({ version, etcd }) => !isBefore(etcd, rule.safe) && isBefore(etcd, rule.next) && !isBuiltLater(version, next),
  );
}

/** The release to install before `next`, which is the first version on the path with etcd's new minor. */
export function safeEtcdRelease(spec: UpgradeSpec, rule: EtcdRule, next: string): string | undefined {
  const safe = safeBefore(spec, rule, next).filter(({ version }) => minorOf(version) >= minorOf(next) - 1);
  const newestMinor = safe.filter(({ version }) => minorOf(version) === minorOf(safe.at(-1)?.version ?? ""));
  // Even where an older build is accepted, it takes the bundled charts back with it, so prefer one that is no newer.
  const until = listedRelease(next)?.month;
  return (newestMinor.findLast(({ month }) => until === undefined || month <= until) ?? newestMinor[0])?.version;
}

/** `target` itself if some choice of intermediate versions leads to it from these versions, or else the next listed release that works. */
export function oldestReachable(
  spec: UpgradeSpec,
  running: { nodes: string[]; etcdMembers: string[] },
  target: string,
): string | undefined {
  const later = withoutExcluded(spec, releasesLike(target)).filter(({ version }) => isBefore(target, version));
  const etcdAllows = (candidate: string, rule: EtcdRule): boolean => {
    const unsafe = running.etcdMembers.filter((member) => !hasEtcd(member, rule.safe));
    if (unsafe.length === 0 || !hasEtcd(candidate, rule.next)) return true;
    return safeBefore(spec, rule, candidate).some(({ version }) =>
      unsafe.every((member) => isBefore(member, version) && !isBuiltLater(member, version)),
    );
  };
  return [target, ...later.map(({ version }) => version)].find(
    (candidate) =>
      !running.nodes.some((node) => isBefore(node, candidate) && isBuiltLater(node, candidate)) &&
      ETCD_RULES.every((rule) => etcdAllows(candidate, rule)),
  );
}
