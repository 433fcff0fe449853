import * as z from "zod";
import type { Distribution } from "../distributions/distribution.ts";
import { DISTRIBUTIONS } from "../distributions/table.ts";

// The model's only view of shared/distributions. All names and version suffixes come from its table.

export const DISTRIBUTION_NAMES = DISTRIBUTIONS.map(({ name }) => name);
export const distributionSchema = z.enum(DISTRIBUTION_NAMES);
export type DistributionName = string;

/** Those whose versions have a suffix, by the part of it before the build's number. */
export const BY_BUILD_PREFIX = new Map(
  DISTRIBUTIONS.flatMap((each): [string, Distribution][] => (each.build ? [[each.build.prefix, each]] : [])),
);
/** For a pattern: `k3s|rke2r`. */
export const BUILD_PREFIXES = [...BY_BUILD_PREFIX.keys()].join("|");
/** The one that a version with no suffix is taken to be of. */
export const PLAIN_DISTRIBUTION = distributionNamed(DISTRIBUTIONS.find(({ build }) => !build)?.name ?? "");

export function distributionNamed(name: DistributionName): Distribution {
  const distribution = DISTRIBUTIONS.find((each) => each.name === name);
  if (!distribution) throw new Error(`There is no distribution "${name}"`);
  return distribution;
}

/** The distribution whose upgrade image has this last segment. */
export function distributionWithImage(name: string): Distribution | undefined {
  return DISTRIBUTIONS.find(
    ({ installer }) => installer.kind === "image" && `/${installer.image}`.endsWith(`/${name}`),
  );
}
