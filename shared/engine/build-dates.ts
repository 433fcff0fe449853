import { distributionNamed } from "../model/distributions.ts";
import { flavorOfImage, parseImage } from "../model/image.ts";
import type { NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { releaseFor } from "../model/release.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { buildTooOld } from "./conditions/preflight.ts";
import { isBuiltLater, releasesOfMinor } from "./releases.ts";

/** An upgrade image that refuses a build from an earlier month than the node's, and only once the node is drained. */
export interface DateCheckingImage {
  distribution: string;
  image: string;
  /** How far the distribution's table of releases goes, and where to find later ones. */
  known: { until: string; releasesUrl: string };
}

export function findDateCheckingImage(plan: Plan): DateCheckingImage | undefined {
  const distribution = isKubernetesUpgrade(plan) && flavorOfImage(plan.spec.upgrade.image);
  if (!distribution) return undefined;
  const { installer, releases } = distributionNamed(distribution);
  if (installer.kind !== "image" || !installer.refusesOlderBuilds || !releases) return undefined;
  const known = { ...installer.refusesOlderBuilds, until: releases.completeUntil };
  return { distribution, image: parseImage(installer.image).name, known };
}

export function oldestAcceptedPatch(from: string, to: string): string | undefined {
  return releasesOfMinor(to).find(({ version }) => !isBuiltLater(from, version))?.version;
}

/** Checked again as a node starts, since the preflight has not seen one that joined later or was down. */
export function refusedBuild(spec: UpgradeSpec, plan: Plan, node: NodeView, version: string): Condition | undefined {
  const found = spec.ignore?.includes("BuildTooOld") ? undefined : findDateCheckingImage(plan);
  const [from, to] = [node.kubeletVersion, found && releaseFor(found.distribution, version)];
  if (!found || !to || !isBuiltLater(from, to)) return undefined;
  const remedy = `Name ${oldestAcceptedPatch(from, to) ?? "a later patch"} in its place, or skip the node`;
  return buildTooOld({ image: found.image, nodes: [node.name], from, to }, remedy);
}
