import { minorOf } from "../../model/release.ts";
import { compareVersions, parseVersion } from "../../model/version.ts";
import { type Flavor, RELEASE_TABLES } from "./release-table.ts";

// What the table of releases says of a version of k3s or RKE2, and what follows for one that it does not list.

export interface Release {
  version: string;
  /** As `2026-02`. */
  month: string;
  etcd: string;
}

function listed(flavor: Flavor): Release[] {
  return RELEASE_TABLES[flavor].rows.map(([version, published, etcd]) => ({
    version,
    month: published.slice(0, 7),
    etcd,
  }));
}

const RELEASES: Record<Flavor, Release[]> = { k3s: listed("k3s"), rke2: listed("rke2") };

/** A release candidate counts as its release. */
export function isBefore(version: string, other: string): boolean {
  const [a, b] = [parseVersion(version), parseVersion(other)];
  return !!a && !!b && compareVersions({ ...a, pre: undefined }, { ...b, pre: undefined }) < 0;
}

/** Of the same distribution as this version, oldest first. None for kubeadm. */
export function releasesLike(version: string): Release[] {
  const flavor = parseVersion(version)?.flavor;
  return flavor ? RELEASES[flavor] : [];
}

export function releasesOfMinor(version: string): Release[] {
  const prefix = `v1.${minorOf(version)}.`;
  return releasesLike(version).filter((release) => release.version.startsWith(prefix));
}

export function listedRelease(version: string): Release | undefined {
  return releasesLike(version).find((release) => release.version === version);
}

/** The oldest etcd that this version can have. Unknown before the table's first minor. */
export function etcdOf(version: string): string | undefined {
  const ofMinor = releasesOfMinor(version);
  const upTo = (releases: Release[]): Release | undefined =>
    releases.findLast((release) => !isBefore(version, release.version));
  return (upTo(ofMinor) ?? ofMinor[0] ?? upTo(releasesLike(version)))?.etcd;
}

/** By how many patches a version is ahead of the newest listed one of its minor. Unknown if that has none. */
function patchesAhead(version: string): number | undefined {
  const [own, newest] = [version, releasesOfMinor(version).at(-1)?.version ?? ""].map(parseVersion);
  return own && newest && Math.max(0, own.patch - newest.patch);
}

/**
 * Whether k3s-upgrade is certain to refuse this step, as it does a build from an earlier month than the node's.
 * A version that is not listed was built between its listed neighbours, or after the table's end.
 */
export function isBuiltLater(from: string, to: string): boolean {
  if (parseVersion(from)?.flavor !== "k3s" || minorOf(from) === minorOf(to)) return false;
  const latest = releasesOfMinor(to).find(({ version }) => !isBefore(version, to))?.month;
  const earliest = releasesOfMinor(from).findLast(({ version }) => !isBefore(from, version))?.month;
  if (!latest || !earliest) return false;
  // The table ends with a month, so a further patch of a minor that was still maintained is of a later one.
  const afterTable = !!patchesAhead(from) && RELEASE_TABLES.k3s.completeUntil.startsWith(earliest);
  return afterTable || earliest > latest;
}

/** Past the table, the count of patches is the best sign, since those of all minors come out together. */
export function mayBeBuiltLater(from: string, to: string): boolean {
  if (parseVersion(from)?.flavor !== "k3s" || minorOf(from) === minorOf(to)) return false;
  return isBuiltLater(from, to) || (patchesAhead(from) ?? 0) > (patchesAhead(to) ?? Number.POSITIVE_INFINITY);
}
