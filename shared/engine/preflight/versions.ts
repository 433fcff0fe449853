import { CGROUP_V1, CONTAINERD_1, COVERAGE, REMOVED_FLAGS, type RemovedFlags } from "../../distributions/hard-stops.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { distributionOfVersion } from "../../model/release.ts";
import * as conditions from "../conditions/preflight.ts";
import { movesApiServer, readApiServers } from "../node/hazards.ts";
import { isServer } from "../roles.ts";
import { type Finding, kubeletsEntering, minorOrNaN, type PreflightContext, versionChange } from "./context.ts";

// Checks for what a new minor of Kubernetes breaks, in any distribution.

function findingFor(nodes: NodeView[], effect: Finding["effect"], describe: (names: string[]) => Condition): Finding[] {
  const names = nodes.map(({ name }) => name);
  return names.length > 0 ? [{ ...describe(names), effect, node: names[0] }] : [];
}

export async function checkRemovedApis({ reader, nodes, upcoming }: PreflightContext): Promise<Finding[]> {
  const moving = upcoming.filter((each) => {
    const change = each.task.server && versionChange(each);
    return change && movesApiServer(each.node, change);
  });
  if (moving.length === 0) return [];
  const servers = await readApiServers(reader, nodes.filter(isServer));
  const current = Math.min(...servers.map(({ version }) => minorOrNaN(version)).filter(Number.isInteger));
  const target = Math.max(...moving.map(({ task }) => minorOrNaN(task.version)).filter(Number.isInteger));
  if (target <= current) return [];

  const answer = await reader.read({ kind: "deprecatedApis" });
  if ("unread" in answer) return [{ ...conditions.removedApisNotChecked(target, answer.unread), effect: "warns" }];
  return answer.apis.flatMap((api): Finding[] => {
    const minor = minorOrNaN(`v${api.removedIn}.0`);
    const subject = `${api.apiVersion} ${api.resource}`;
    return minor > current && minor <= target
      ? [{ ...conditions.removedApiInUse(api), effect: "blocks", subject }]
      : [];
  });
}

/** Past the newest known minor even a patch counts, since a patch has changed etcd's minor before. */
export function checkMinorIsKnown({ upcoming }: PreflightContext): Finding[] {
  const changes = upcoming.filter(versionChange);
  const newer = changes.findLast(({ task }) => minorOrNaN(task.version) > COVERAGE.lastMinor);
  const older = changes.find(({ node, task }) => {
    const minor = minorOrNaN(task.version);
    return minor < COVERAGE.firstMinor && minorOrNaN(node.kubeletVersion) < minor;
  });
  return [
    ...(older ? [conditions.minorNotCovered(older.task.version, "older", COVERAGE)] : []),
    ...(newer ? [conditions.minorNotCovered(newer.task.version, "newer", COVERAGE)] : []),
  ].map((condition) => ({ ...condition, effect: "warns" }));
}

/** Workers ignore the options for a server's programs. */
function flagsOf(node: NodeView, program: RemovedFlags["program"]): string[] {
  if (!isServer(node) && program !== "kubelet" && program !== "kube-proxy") return [];
  const given = program === "kubelet" || program === "etcd" ? node[`${program}Flags`] : node.componentFlags?.[program];
  return (given ?? []).map((flag) => flag.replaceAll("_", "-"));
}

export function checkRemovedFlags(context: PreflightContext): Finding[] {
  return REMOVED_FLAGS.flatMap(({ minor, program, flags, unconfirmed }) => {
    const nodes = kubeletsEntering(context, minor);
    const isRemoved = (flag: string): boolean =>
      flags.some((name) => (name.endsWith("*") ? flag.startsWith(name.slice(0, -1)) : flag === name));
    return [...new Set(nodes.flatMap((node) => flagsOf(node, program)))].filter(isRemoved).flatMap((flag) => {
      const using = nodes.filter((node) => flagsOf(node, program).includes(flag));
      const effect = unconfirmed ? "warns" : "blocks";
      return findingFor(using, effect, (names) => conditions.removedFlag({ minor, program, flag }, names));
    });
  });
}

export function checkRuntimes(context: PreflightContext): Finding[] {
  const old = kubeletsEntering(context, CONTAINERD_1.minor).filter(({ runtime = "", kubeletVersion }) => {
    const { bundledRuntime } = distributionOfVersion(kubeletVersion);
    return runtime.startsWith("containerd://1.") && !(bundledRuntime && runtime.includes(bundledRuntime));
  });
  return findingFor(old, "blocks", (names) => conditions.runtimeTooOld(CONTAINERD_1.minor, names));
}

/** A Node does not say which cgroups it has, so this goes by its kernel and its operating system. */
export function checkCgroups(context: PreflightContext): Finding[] {
  const { minor, kernelsWithoutV2, systems } = CGROUP_V1;
  const nodes = kubeletsEntering(context, minor).filter(({ kubeletFlags }) => !kubeletFlags?.includes("fail-cgroupv1"));
  const certain = ({ kernel = "" }: NodeView): boolean => kernelsWithoutV2.test(kernel);
  const likely = (node: NodeView): boolean => !certain(node) && systems.test(node.osImage ?? "");
  return [
    ...findingFor(nodes.filter(certain), "blocks", (names) => conditions.kernelHasOnlyCgroupV1(minor, names)),
    ...findingFor(nodes.filter(likely), "warns", (names) => conditions.systemDefaultsToCgroupV1(minor, names)),
  ];
}
