import * as z from "zod";
import type { Labels } from "../../model/labels.ts";
import type { FlaggedComponent } from "../../model/observations.ts";
import common from "../common/common.sh";
import takeSnapshot from "../common/snapshot.sh";
import snapshotFiles from "../common/snapshot-files.sh";
import yaml from "../common/yaml.sh";
import type { Distribution, NodeSettings, Script } from "../distribution.ts";
import config from "./config.sh";
import inspectCgroups from "./inspect-cgroups.sh";
import snapshot from "./snapshot.sh";
import snapshotSqlite from "./snapshot-sqlite.sh";

// What k3s and RKE2 share. RKE2 is built on k3s.

export const snapshotScript: Script = [common, yaml, snapshotFiles, config, snapshotSqlite, snapshot, takeSnapshot];
export const cgroupsInspection: Script = [yaml, config, inspectCgroups];
export const revertScripts: Distribution["revertScripts"] = { arm: [common], guard: [common] };
export const rollbackScripts: Distribution["rollbackScripts"] = { prepare: [common], kubelet: [common] };
export const bundledRuntime = "-k3s";

const COMPONENTS: FlaggedComponent[] = ["kube-apiserver", "kube-controller-manager", "kube-proxy"];
const DATASTORE_ENDPOINT = /"(--datastore-endpoint["=]|(K3S|RKE2)_DATASTORE_ENDPOINT")/;
const argsSchema = z.array(z.string());

export function parseAnnotation<T>(schema: z.ZodType<T>, json: string): T | undefined {
  try {
    return schema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

/** `json` is the annotation `node-args`, which also has the options from the configuration files. */
export function optionValues(option: string, json: string): string[] {
  const args = (json.includes(option) && parseAnnotation(argsSchema, json)) || [];
  return args.flatMap((arg, index) =>
    arg === option ? (args[index + 1] ?? []) : arg.startsWith(`${option}=`) ? arg.slice(option.length + 1) : [],
  );
}

export function nodeSettings(name: string, annotations: Labels): NodeSettings | undefined {
  const [args = "", env = ""] = [annotations[`${name}.io/node-args`], annotations[`${name}.io/node-env`]];
  if (!args && !env) return undefined;
  // Only the flags' names: their values may be secret.
  const flagsFor = (program: string): string[] =>
    optionValues(`--${program}-arg`, args).flatMap((flag) => /^-{0,2}([\w-]+)/.exec(flag)?.[1] ?? []);
  const [kubeletFlags, etcdFlags] = [flagsFor("kubelet"), flagsFor("etcd")];
  const components = COMPONENTS.map((each) => [each, flagsFor(each)] as const).filter(([, flags]) => flags.length > 0);
  return {
    ...((DATASTORE_ENDPOINT.test(args) || DATASTORE_ENDPOINT.test(env)) && { externalDatastore: true }),
    ...(kubeletFlags.length > 0 && { kubeletFlags }),
    ...(etcdFlags.length > 0 && { etcdFlags }),
    ...(components.length > 0 && { componentFlags: Object.fromEntries(components) }),
  };
}
