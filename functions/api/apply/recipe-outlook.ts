import { displayChannel } from "../../../shared/engine/conditions/target.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { channelFor, checkVersionRequested } from "../../../shared/engine/target/sources.ts";
import { DISTRIBUTION_NAMES, type DistributionName, distributionSchema } from "../../../shared/model/distributions.ts";
import { type Kubernetes, pinnedFor } from "../../../shared/model/kubernetes.ts";
import type { ClusterRecord } from "../../../shared/model/records/cluster-record.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { standing } from "../../../shared/model/version.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import type { Outlook } from "./outlook.ts";

function namesOf(clusters: ClusterRecord[]): string {
  return listOf(clusters.map(({ name }) => name));
}

function aboutDistribution(kubernetes: Kubernetes, distribution: DistributionName, clusters: ClusterRecord[]): Outlook {
  if (clusters.length === 0) return { notes: [], warnings: [] };
  const gap = checkVersionRequested(kubernetes, distribution);
  if (gap) return { notes: [], warnings: [`${gap.message} As it is, this fails ${namesOf(clusters)}.`] };
  const version = pinnedFor(kubernetes, distribution);
  const target = version ?? `the release in ${displayChannel(channelFor(kubernetes, distribution) ?? "")}`;
  const ahead = clusters.filter(({ inventory }) =>
    Object.keys(inventory?.kubelets ?? {}).some((kubelet) => version && standing(kubelet, version) === "newer"),
  );
  const downgrade = `${version} would be a downgrade in ${namesOf(ahead)}. Nodes that are newer are left as they are.`;
  return {
    notes: [`The target for ${count(clusters.length, `${distribution} cluster`)} is ${target}.`],
    warnings: ahead.length > 0 ? [downgrade] : [],
  };
}

/** What a built-in upgrade means for its clusters, as they were last seen. */
export function aboutRecipes(upgrade: UpgradeRecord, fleet: ClusterRecord[]): Outlook[] {
  const { metadata, spec } = upgrade.resource;
  const { kubernetes } = spec;
  if (!kubernetes) return [];
  const seen = fleet.filter((cluster) => cluster.inventory && stageOf(upgrade, upgrade.scope, cluster));
  const of = (distribution: DistributionName | undefined): ClusterRecord[] =>
    seen.filter(({ inventory }) => distributionSchema.safeParse(inventory?.distribution).data === distribution);
  const others = of(undefined).map(({ name, inventory }) => `${name} (${inventory?.distribution})`);
  const passedOver = `Upgrade ${metadata.name} has no recipe for ${listOf(others)}, and leaves such clusters alone.`;
  return [
    ...DISTRIBUTION_NAMES.map((distribution) => aboutDistribution(kubernetes, distribution, of(distribution))),
    { notes: [], warnings: others.length > 0 ? [passedOver] : [] },
  ];
}
