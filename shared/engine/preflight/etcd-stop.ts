import { ETCD_STOPS, type EtcdStop } from "../../distributions/hard-stops.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import { distributionOfVersion } from "../../model/release.ts";
import { parseVersion } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { readComponents } from "../control-plane.ts";
import { hasEtcd, isBefore, listedRelease, safeEtcdRelease } from "../releases.ts";
import { isServer } from "../roles.ts";
import type { Finding, Prospect } from "./finding.ts";
import { changeIn, minorOf } from "./moves.ts";
import { otherTarget, pathsOf } from "./paths.ts";

interface EtcdMember {
  node: NodeView;
  /** What its static pod shows. k3s has none. */
  etcd?: string;
  /** The versions that its control plane goes through. */
  path: string[];
}

/** One member's step into etcd's next minor. */
interface Risk {
  node: string;
  to: string;
  from: string;
  /** It is known to be too old, and there is a release to go to first. */
  certain: boolean;
  remedy: string;
}

function versionIn(tag = ""): string | undefined {
  const [, version] = /^v?(\d+\.\d+\.\d+)/.exec(tag) ?? [];
  return version && `v${version}`;
}

function etcdOn(node: NodeView, components: ComponentView[]): string | undefined {
  return versionIn(components.find((each) => each.node === node.name && each.name === "etcd")?.tag);
}

/** kubeadm leaves etcd at the tag that its configuration names. */
async function isHeldBack(reader: ClusterReader, { kubeletVersion }: NodeView, { next }: EtcdStop): Promise<boolean> {
  if (parseVersion(kubeletVersion)?.flavor) return false;
  const pinned = versionIn((await reader.read({ kind: "kubeadmConfig" }))?.pinnedEtcd);
  return pinned !== undefined && isBefore(pinned, next);
}

function kubeadmRisk({ safe, next }: EtcdStop, { node, etcd, path }: EtcdMember): Risk | undefined {
  const kubeadm = distributionOfVersion(node.kubeletVersion).etcd?.changes[next];
  if (!kubeadm) return undefined;
  const to = path.find((version) => !isBefore(version, kubeadm.firstRelease));
  if (!to || !etcd || !isBefore(etcd, safe)) return undefined;
  const before = path.findLast((version) => isBefore(version, kubeadm.firstRelease));
  const pin = `run etcd ${safe} first, by its tag in /etc/kubernetes/manifests/etcd.yaml on one server after another`;
  if (before || !isBefore(etcd, kubeadm.newestBefore)) {
    const from = before ? `the etcd of kubeadm ${before}` : etcd;
    return { node: node.name, to, from, certain: false, remedy: `kubeadm may go no further. To be safe, ${pin}` };
  }
  const remedy = `Go to the newest patch of v1.${minorOf(kubeadm.firstRelease) - 1} first, by via or an Upgrade of its own, or ${pin}`;
  return { node: node.name, to, from: etcd, certain: true, remedy };
}

function remedyFor(prospect: Prospect, stop: EtcdStop, to: string, target: string): string {
  const { spec } = prospect.upgrade.resource;
  const safe = safeEtcdRelease(spec, stop, to);
  const other = otherTarget(prospect, target, true);
  if (other) return `No release with a safe etcd leads to ${target}. ${other}`;
  if (!safe) return `No release with a safe etcd leads to ${to}. Name a later patch of v1.${minorOf(to)} in via`;
  const byVia = spec.kubernetes && minorOf(safe) < minorOf(target);
  return `Go to ${safe} first, by ${byVia ? "via or " : ""}an Upgrade of its own`;
}

/** k3s and RKE2 bring their own etcd, also with a patch. */
function bundledRisk(prospect: Prospect, stop: EtcdStop, { node, etcd, path }: EtcdMember): Risk | undefined {
  const has = (wanted: string): boolean => (etcd ? !isBefore(etcd, wanted) : hasEtcd(node.kubeletVersion, wanted));
  const to = path.find((version) => hasEtcd(version, stop.next));
  if (!to || has(stop.next)) return undefined;
  const before = path[path.indexOf(to) - 1];
  if (before ? hasEtcd(before, stop.safe) : has(stop.safe)) return undefined;
  const last = before ?? node.kubeletVersion;
  const from = (!before && etcd) || listedRelease(last)?.etcd;
  return {
    ...{ node: node.name, to, certain: true },
    from: from ? `${from}, in ${last}` : `the etcd of ${last}`,
    remedy: remedyFor(prospect, stop, to, path.at(-1) ?? to),
  };
}

/** A lone member has no peers to disagree with, and has seldom had any, so there the finding weighs one grade less. */
async function findingAt(
  reader: ClusterReader,
  prospect: Prospect,
  stop: EtcdStop,
  members: EtcdMember[],
): Promise<Finding[]> {
  const risks = members.flatMap(
    (member) =>
      (parseVersion(member.node.kubeletVersion)?.flavor
        ? bundledRisk(prospect, stop, member)
        : kubeadmRisk(stop, member)) ?? [],
  );
  const worst = risks.find(({ certain }) => certain) ?? risks[0];
  if (!worst || (members.length === 1 && !worst.certain)) return [];
  if (members[0] && (await isHeldBack(reader, members[0].node, stop))) return [];
  const { node, to, from, certain, remedy } = worst;
  const names = listOf(risks.filter((risk) => risk.from === from).map((risk) => risk.node));
  const lone = members.length === 1 ? " A member that has never had peers is not at risk." : "";
  const message = `${to} brings etcd 3.${minorOf(stop.next)}, to which ${names} would come from ${from}. From before ${stop.safe}, ${stop.harm}.${lone} ${remedy}.`;
  return [{ effect: certain && members.length > 1 ? "blocks" : "warns", reason: "EtcdTooOld", message, node }];
}

export async function etcdStop(reader: ClusterReader, prospect: Prospect): Promise<Finding[]> {
  const moves = prospect.ahead.filter((each) => each.task.server && each.task.part !== "kubelet" && changeIn(each));
  if (moves.length === 0) return [];
  const servers = prospect.nodes.filter(isServer);
  const components = await readComponents(reader, servers);
  const paths = pathsOf(moves);
  const members = servers
    .map((node): EtcdMember => ({ node, etcd: etcdOn(node, components), path: paths.get(node) ?? [] }))
    .filter(({ node, etcd }) => ETCD_LABEL in node.labels || etcd);
  const findings: Finding[] = [];
  for (const stop of ETCD_STOPS) findings.push(...(await findingAt(reader, prospect, stop, members)));
  return findings;
}
