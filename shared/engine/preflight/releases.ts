import { groupBy } from "../../data/collections.ts";
import { ETCD_RULES, type EtcdRule } from "../../distributions/hard-stops.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import { distributionNameOf, distributionOfVersion, minorOf, releaseFor } from "../../model/release.ts";
import { findDateCheckingImage, oldestAcceptedPatch } from "../build-dates.ts";
import { type BuildStep, buildMayBeTooOld, buildTooOld, etcdTooOld } from "../conditions/preflight.ts";
import { readComponents } from "../control-plane.ts";
import {
  hasEtcd,
  isBefore,
  isBuiltLater,
  listedRelease,
  mayBeBuiltLater,
  oldestReachable,
  safeEtcdRelease,
  stopLeadingTo,
} from "../releases.ts";
import { isServer } from "../roles.ts";
import { type Finding, type PreflightContext, type UpcomingTask, uniqueBy, versionChange } from "./context.ts";

// Checks that each release on a node's path may follow the one before it.

/** The releases that these tasks take each node through. */
function pathsOf(upcoming: UpcomingTask[]): Map<NodeView, string[]> {
  const paths = new Map<NodeView, string[]>();
  for (const { node, task } of upcoming) {
    const version = releaseFor(distributionNameOf(node.kubeletVersion), task.version);
    if (version) paths.set(node, [...(paths.get(node) ?? []), version]);
  }
  return paths;
}

/** The remedy for a path that does not work, if no other choice of intermediate versions would reach `target` either. */
function suggestOtherTarget(context: PreflightContext, target: string, forEtcd = false): string | undefined {
  const versionsOf = (nodes: NodeView[]): string[] => [...new Set(nodes.map(({ kubeletVersion }) => kubeletVersion))];
  const { spec } = context.upgrade.resource;
  const members = context.nodes.filter(({ labels }) => ETCD_LABEL in labels);
  const etcdMatters = forEtcd || (members.length > 1 && !spec.ignore?.includes("EtcdTooOld"));
  const nodes = versionsOf(context.upcoming.map(({ node }) => node));
  const reachable = oldestReachable(spec, { nodes, etcdMembers: etcdMatters ? versionsOf(members) : [] }, target);
  if (reachable === target) return undefined;
  return reachable
    ? `The oldest target that works is ${reachable}`
    : `No release that this fleetroll knows works as a target: name a later one than ${target}`;
}

export function checkBuildDates(context: PreflightContext): Finding[] {
  const plans = [...new Set(context.upcoming.map(({ revision }) => revision.plan))];
  const images = new Map(plans.map((plan) => [plan, findDateCheckingImage(plan)]));
  const checking = [...images.values()].filter((found) => found !== undefined);
  return uniqueBy(checking, ({ image }) => image).flatMap(({ image, known }) => {
    const upcoming = context.upcoming.filter(({ revision }) => images.get(revision.plan)?.image === image);
    return buildStepsOf(image, upcoming).flatMap((step): Finding[] => {
      const [node] = step.nodes;
      if (!mayBeBuiltLater(step.from, step.to)) return [];
      if (!isBuiltLater(step.from, step.to)) return [{ ...buildMayBeTooOld(step, known), node, effect: "warns" }];
      const remedy = suggestOtherTarget(context, step.target) ?? suggestOtherPatch(context, step);
      return [{ ...buildTooOld(step, remedy), node, effect: "blocks" }];
    });
  });
}

/** Nodes that have the same path are checked together. */
function buildStepsOf(image: string, upcoming: UpcomingTask[]): (BuildStep & { target: string })[] {
  const alike = groupBy([...pathsOf(upcoming)], ([node, path]) => [node.kubeletVersion, ...path].join(" "));
  const steps = [...alike.values()].flatMap((group) => {
    const nodes = group.map(([node]) => node.name);
    const [first, path = []] = group[0] ?? [];
    return path.map((to, index) => {
      const from = path[index - 1] ?? first?.kubeletVersion ?? "";
      return { image, nodes, from, to, fromStop: index > 0, target: path.at(-1) ?? to };
    });
  });
  return uniqueBy(steps, ({ from, to }) => `${from} ${to}`);
}

function suggestOtherPatch({ upgrade }: PreflightContext, { from, to, fromStop }: BuildStep): string {
  const { spec } = upgrade.resource;
  const [wrong, right] = fromStop ? [from, stopLeadingTo(spec, from, to)] : [to, oldestAcceptedPatch(from, to)];
  const place = spec.kubernetes ? "in via" : "in its Plan";
  return `In place of ${wrong}, name ${right ?? `another patch of v1.${minorOf(wrong)}`} ${place}`;
}

interface EtcdMember {
  node: NodeView;
  /** The version of its static pod, if it has one. */
  etcd?: string;
  /** The releases that its control plane goes through. */
  path: string[];
}

/** One member's step into etcd's next minor. */
interface EtcdRisk {
  node: string;
  from: string;
  to: string;
  /** Its etcd is known to be too old, and there is a release to go to first. */
  certain: boolean;
  remedy: string;
}

function versionInTag(tag = ""): string | undefined {
  const [, version] = /^v?(\d+\.\d+\.\d+)/.exec(tag) ?? [];
  return version && `v${version}`;
}

export async function checkEtcdUpgrade(context: PreflightContext): Promise<Finding[]> {
  const { reader, nodes, upcoming } = context;
  const changes = upcoming.filter((each) => each.task.server && each.task.part !== "kubelet" && versionChange(each));
  if (changes.length === 0) return [];
  const servers = nodes.filter(isServer);
  const pods = (await readComponents(reader, servers)).filter(({ name }) => name === "etcd");
  const paths = pathsOf(changes);
  const members = servers.flatMap((node): EtcdMember[] => {
    const etcd = versionInTag(pods.find((pod) => pod.node === node.name)?.tag);
    return etcd || ETCD_LABEL in node.labels ? [{ node, etcd, path: paths.get(node) ?? [] }] : [];
  });
  return (await Promise.all(ETCD_RULES.map((rule) => checkEtcdRule(context, rule, members)))).flat();
}

/** A lone member has no peers to disagree with, and seldom has had any, so its finding is one grade less severe. */
async function checkEtcdRule(context: PreflightContext, rule: EtcdRule, members: EtcdMember[]): Promise<Finding[]> {
  const risks = members.flatMap((member) => {
    const { releases } = distributionOfVersion(member.node.kubeletVersion);
    return (releases ? riskByReleaseTable(context, rule, member) : riskByStaticPod(rule, member)) ?? [];
  });
  const worst = risks.find(({ certain }) => certain) ?? risks[0];
  const lone = members.length === 1;
  if (!worst || (lone && !worst.certain)) return [];
  const config = await distributionOfVersion(members[0]?.node.kubeletVersion ?? "").config?.read(context.reader);
  const pinned = versionInTag(config?.pinnedEtcd);
  if (pinned && isBefore(pinned, rule.next)) return [];
  const alike = risks.filter(({ from }) => from === worst.from).map(({ node }) => node);
  const condition = etcdTooOld({ ...rule, ...worst, members: alike, etcdMinor: minorOf(rule.next), lone });
  return [{ ...condition, effect: worst.certain && !lone ? "blocks" : "warns", node: worst.node }];
}

function riskByStaticPod({ safe, next }: EtcdRule, { node, etcd, path }: EtcdMember): EtcdRisk | undefined {
  const { name, etcd: known } = distributionOfVersion(node.kubeletVersion);
  const change = known?.changes[next];
  const to = change && path.find((version) => !isBefore(version, change.firstRelease));
  if (!known || !change || !to || !etcd || !isBefore(etcd, safe)) return undefined;
  const before = path.findLast((version) => isBefore(version, change.firstRelease));
  const byHand = `run etcd ${safe} first, ${known.howToUpgrade}`;
  if (before || !isBefore(etcd, change.newestBefore)) {
    const from = before ? `the etcd of ${name} ${before}` : etcd;
    return { node: node.name, from, to, certain: false, remedy: `${name} may go no further. To be safe, ${byHand}` };
  }
  const remedy = `Go to the newest patch of v1.${minorOf(change.firstRelease) - 1} first, by via or an Upgrade of its own, or ${byHand}`;
  return { node: node.name, from: etcd, to, certain: true, remedy };
}

/** Such a distribution may change etcd's minor even in a patch. */
function riskByReleaseTable(context: PreflightContext, rule: EtcdRule, member: EtcdMember): EtcdRisk | undefined {
  const { node, etcd, path } = member;
  const has = (wanted: string): boolean => (etcd ? !isBefore(etcd, wanted) : hasEtcd(node.kubeletVersion, wanted));
  const to = path.find((version) => hasEtcd(version, rule.next));
  if (!to || has(rule.next)) return undefined;
  const before = path[path.indexOf(to) - 1];
  if (before ? hasEtcd(before, rule.safe) : has(rule.safe)) return undefined;
  const last = before ?? node.kubeletVersion;
  const running = (!before && etcd) || listedRelease(last)?.etcd;
  const from = running ? `${running}, in ${last}` : `the etcd of ${last}`;
  return { node: node.name, from, to, certain: true, remedy: suggestSafeEtcd(context, rule, to, path.at(-1) ?? to) };
}

function suggestSafeEtcd(context: PreflightContext, rule: EtcdRule, to: string, target: string): string {
  const { spec } = context.upgrade.resource;
  const other = suggestOtherTarget(context, target, true);
  if (other) return `No release with a safe etcd leads to ${target}. ${other}`;
  const safe = safeEtcdRelease(spec, rule, to);
  if (!safe) return `No release with a safe etcd leads to ${to}. Name a later patch of v1.${minorOf(to)} in via`;
  const byVia = spec.kubernetes && minorOf(safe) < minorOf(target);
  return `Go to ${safe} first, by ${byVia ? "via or " : ""}an Upgrade of its own`;
}
