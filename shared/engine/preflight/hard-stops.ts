import { CGROUP_V1, CONTAINERD_1, COVERAGE, REMOVED_FLAGS, type RemovedFlags } from "../../distributions/hard-stops.ts";
import type { NodeView } from "../../model/observations.ts";
import { parseVersion } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { isServer } from "../roles.ts";
import type { Ahead, Finding, Prospect } from "./finding.ts";
import { changeIn, kubeletsEntering, minorOf } from "./moves.ts";

function about(nodes: NodeView[], finding: (names: string) => Finding): Finding[] {
  const [first] = nodes;
  return first ? [{ ...finding(listOf(nodes.map(({ name }) => name))), node: first.name }] : [];
}

/** Agents ignore the options for a server's programs. */
function flagsOf(node: NodeView, program: RemovedFlags["program"]): string[] {
  if (!isServer(node) && program !== "kubelet" && program !== "kube-proxy") return [];
  const given = program === "kubelet" || program === "etcd" ? node[`${program}Flags`] : node.componentFlags?.[program];
  return (given ?? []).map((flag) => flag.replaceAll("_", "-"));
}

function removedFlags(ahead: Ahead[]): Finding[] {
  return REMOVED_FLAGS.flatMap(({ minor, program, flags, unconfirmed }) => {
    const nodes = kubeletsEntering(ahead, minor);
    const isRemoved = (flag: string): boolean =>
      flags.some((name) => (name.endsWith("*") ? flag.startsWith(name.slice(0, -1)) : flag === name));
    return [...new Set(nodes.flatMap((node) => flagsOf(node, program)))].filter(isRemoved).flatMap((flag) =>
      about(
        nodes.filter((node) => flagsOf(node, program).includes(flag)),
        (names) => ({
          ...{ effect: unconfirmed ? "warns" : "blocks", reason: "RemovedFlag" },
          message: `The ${program} of v1.${minor} does not start with --${flag}, which it is given on ${names}. Take it out of ${program}-arg there, and restart the service.`,
        }),
      ),
    );
  });
}

/** k3s and RKE2 bring their own. */
function oldRuntimes(ahead: Ahead[]): Finding[] {
  const old = kubeletsEntering(ahead, CONTAINERD_1.minor).filter(
    ({ runtime = "", kubeletVersion }) =>
      runtime.startsWith("containerd://1.") && !(parseVersion(kubeletVersion)?.flavor && runtime.includes("-k3s")),
  );
  return about(old, (names) => ({
    ...{ effect: "blocks", reason: "RuntimeTooOld" },
    message: `containerd 1.x runs on ${names}, and v1.${CONTAINERD_1.minor} is set to drop it. Install containerd 2 there first.`,
  }));
}

/** A Node does not say which cgroups it has, so this goes by its kernel and its system. */
function oldCgroups(ahead: Ahead[]): Finding[] {
  const { minor, kernelsWithoutV2, systems } = CGROUP_V1;
  const nodes = kubeletsEntering(ahead, minor).filter(({ kubeletFlags }) => !kubeletFlags?.includes("fail-cgroupv1"));
  const certain = ({ kernel = "" }: NodeView): boolean => kernelsWithoutV2.test(kernel);
  const likely = (node: NodeView): boolean => !certain(node) && systems.test(node.osImage ?? "");
  const stops = `The kubelet of v1.${minor} does not start on cgroup v1`;
  return [
    ...about(nodes.filter(certain), (names) => ({
      ...{ effect: "blocks", reason: "CgroupV1" },
      message: `${stops}, and the kernel of ${names} has no other. Move to a newer system, or set failCgroupV1: false for the kubelet and give the Upgrade ignore: [CgroupV1].`,
    })),
    ...about(nodes.filter(likely), (names) => ({
      ...{ effect: "warns", reason: "CgroupV1" },
      message: `${stops}, which is the default of the system on ${names}. There, stat -fc %T /sys/fs/cgroup must print cgroup2fs.`,
    })),
  ];
}

/** Past the newest known minor even a patch counts, since one has changed etcd's minor before. */
function unknownStops(ahead: Ahead[]): Finding[] {
  const { checked, firstMinor, lastMinor } = COVERAGE;
  const moves = ahead.filter(changeIn);
  const beyond = moves.findLast(({ task }) => minorOf(task.version) > lastMinor);
  const before = moves.find(({ node, task }) => {
    const minor = minorOf(task.version);
    return minor < firstMinor && minorOf(node.kubeletVersion) < minor;
  });
  const known = `This fleetroll knows the hard stops of v1.${firstMinor} to v1.${lastMinor}, as of ${checked}`;
  const warning = ({ task }: Ahead, remedy: string): Finding => ({
    ...{ effect: "warns", reason: "VersionSkew" },
    message: `${known}, and so cannot tell what ${task.version} breaks. ${remedy}.`,
  });
  return [
    ...(before ? [warning(before, "Read the release notes of each older minor first")] : []),
    ...(beyond ? [warning(beyond, "Upgrade fleetroll, or read that version's release notes first")] : []),
  ];
}

export function hardStops({ ahead }: Prospect): Finding[] {
  return [unknownStops, removedFlags, oldRuntimes, oldCgroups].flatMap((check) => check(ahead));
}
