import type { Distribution } from "../distributions/distribution.ts";
import {
  BUILD_PREFIXES,
  BY_BUILD_PREFIX,
  type DistributionName,
  distributionNamed,
  PLAIN_DISTRIBUTION,
} from "./distributions.ts";
import { compareToTarget, displayForm, parseVersion, tagForm } from "./version.ts";

const RELEASE = new RegExp(
  String.raw`^v1(\.(0|[1-9]\d{0,2})){2}(-(alpha|beta|rc)\.?\d{1,3})?([-+](${BUILD_PREFIXES})[1-9]\d{0,2})?$`,
);

/** Stricter than `parseVersion`: the text is spelled exactly as a known distribution spells its releases. */
export function isRelease(text: string): boolean {
  return RELEASE.test(text);
}

/** Goes by the version's suffix alone. */
export function distributionOfVersion(version: string): Distribution {
  const flavor = parseVersion(version)?.flavor;
  return flavor ? distributionNamed(flavor) : PLAIN_DISTRIBUTION;
}

export function distributionNameOf(release: string): DistributionName {
  return distributionOfVersion(release).name;
}

/** Whether the version has this distribution's suffix, or has none if the distribution uses none. */
export function isVersionOf(distribution: DistributionName, version: string): boolean {
  return parseVersion(version)?.flavor === (distributionNamed(distribution).build && distribution);
}

export function minorOf(version: string): number {
  return parseVersion(version)?.minor ?? 0;
}

/** In an Upgrade, a plain version is for every distribution, and one with a suffix only for that suffix's. */
export function releaseFor(distribution: DistributionName, written: string): string | undefined {
  const flavor = parseVersion(written)?.flavor;
  if (flavor) return flavor === distribution ? displayForm(written) : undefined;
  const { build } = distributionNamed(distribution);
  return build ? `${written}+${build.prefix}1` : written;
}

/** `v1.34.3` is one version for all distributions. Another build for the same distribution is another version. */
export function isSameVersion(a: string, b: string): boolean {
  if (tagForm(a) === tagForm(b)) return true;
  return (
    isRelease(a) && isRelease(b) && distributionNameOf(a) !== distributionNameOf(b) && compareToTarget(a, b) === "same"
  );
}

/** For a message: "v1.34.3+k3s1 or v1.34.3+rke2r1". */
export function exampleBuilds(version: string): string {
  return [...BY_BUILD_PREFIX.keys()].map((prefix) => `${version}+${prefix}1`).join(" or ");
}
