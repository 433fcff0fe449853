import type { ComponentView, ManifestEdits } from "../../model/observations.ts";
import {
  type ClusterConfiguration,
  type Extras,
  type Server,
  STOCK_FLAGS,
  STOCK_MINORS,
  STOCK_VOLUMES,
  withExtraArg,
} from "./stock-flags.ts";

/** A static pod, as its mirror shows it. */
export interface Manifest extends Server {
  node: string;
  component: ComponentView["name"];
  /** Its command, and then its arguments. */
  words: string[];
  /** The names of its environment variables. */
  variables: string[];
  /** Only hostPath mounts. */
  mounts: { name: string; mountPath: string; hostPath: string }[];
}

interface Flag {
  name: string;
  value: string;
}

/** One dash makes a flag only of `-v` or `-a=b`, so that a value such as `-1` is not taken for a name. */
const FLAG = /^(?:--|-(?=[a-z]$|[\w-]+=))(\w[\w.-]*)(?:[= ](.*))?$/s;

function flagsIn(words: string[]): Flag[] {
  return words.flatMap((word, index) => {
    const [, name, value] = FLAG.exec(word) ?? [];
    const next = words[index + 1];
    return name ? [{ name, value: value ?? (next === undefined || FLAG.test(next) ? "true" : next) }] : [];
  });
}

/** Kubernetes' programs take `_` for `-`. */
function dashed(name: string): string {
  return name.replaceAll("_", "-");
}

function sameItems(a: string, b: string): boolean {
  return String(a.split(",").sort()) === String(b.split(",").sort());
}

function trimmed(path: string): string {
  return path.replace(/\/$/, "");
}

function extrasOf(config: ClusterConfiguration, component: Manifest["component"]): Extras {
  const { etcd, apiServer, controllerManager, scheduler } = config;
  return {
    etcd: etcd.local,
    "kube-apiserver": apiServer,
    "kube-controller-manager": controllerManager,
    "kube-scheduler": scheduler,
  }[component];
}

/** A flag that still has kubeadm's own value is no edit, even where the configuration has since been given another. */
function editedFlags(manifest: Manifest, flags: Flag[], config: ClusterConfiguration): string[] {
  const stock = new Map(Object.entries(STOCK_FLAGS[manifest.component](config, manifest)));
  const { extraArgs } = extrasOf(config, manifest.component);
  const edited = flags.filter(({ name, value }) => {
    const own = stock.get(dashed(name)) ?? [];
    const configured = extraArgs
      .filter((arg) => dashed(arg.name) === dashed(name))
      .flatMap((arg) => (arg.mergeMethod ? own.map((each) => withExtraArg(each, arg)) : [arg.value]));
    return ![...own, ...configured].some((each) => each === undefined || sameItems(each, value));
  });
  return [...new Set(edited.map(({ name }) => name))];
}

/** Only volumes that a flag points into, since a webhook may add others to a mirror pod. */
function editedVolumes({ component, mounts }: Manifest, flags: Flag[], config: ClusterConfiguration): string[] {
  const holds = ({ mountPath }: { mountPath: string }, { value }: Flag): boolean =>
    `${value.replace(/^unix:\/\//, "")}/`.startsWith(`${trimmed(mountPath)}/`);
  const kept = [...extrasOf(config, component).extraVolumes, ...mounts.filter(({ name }) => STOCK_VOLUMES.test(name))];
  const uncovered = flags.filter((flag) => !kept.some((mount) => holds(mount, flag)));
  const { dataDir } = config.etcd.local;
  // After a restore, etcd's volume is often pointed at another folder. kubeadm would bring the old data back.
  const moved = ({ name, hostPath }: Manifest["mounts"][number]): boolean =>
    name === "etcd-data" && dataDir !== undefined && trimmed(hostPath) !== trimmed(dataDir);
  return mounts.filter((mount) => moved(mount) || uncovered.some((flag) => holds(mount, flag))).map(({ name }) => name);
}

/** What kubeadm would not write again. Only names are returned, since a value may be a secret. */
export function editsOf(manifest: Manifest, config: ClusterConfiguration): ManifestEdits {
  const { node, component, words, variables, minor } = manifest;
  const { extraEnvs } = extrasOf(config, component);
  const flags = flagsIn(words);
  return {
    node,
    component,
    flags: editedFlags(manifest, flags, config),
    volumes: editedVolumes(manifest, flags, config),
    variables: variables.filter((variable) => !extraEnvs.some(({ name }) => name === variable)),
    knownMinor: minor >= STOCK_MINORS.first && minor <= STOCK_MINORS.last,
  };
}
