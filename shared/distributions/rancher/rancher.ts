import * as z from "zod";
import type { Labels } from "../../model/labels.ts";
import type { FlaggedComponent } from "../../model/observations.ts";
import common from "../common/common.sh";
import { ARMING, guardScript, SAVING } from "../common/going-back.ts";
import sharedRollback from "../common/rollback.sh";
import rollbackVersion from "../common/rollback-version.sh";
import saved from "../common/saved.sh";
import service from "../common/service.sh";
import takeSnapshot from "../common/snapshot.sh";
import snapshotFiles from "../common/snapshot-files.sh";
import yaml from "../common/yaml.sh";
import type { Distribution, NodeSettings, Script } from "../distribution.ts";
import arm from "./arm.sh";
import config from "./config.sh";
import inspectCgroups from "./inspect-cgroups.sh";
import layout from "./layout.sh";
import rollback from "./rollback.sh";
import rollbackKubelet from "./rollback-kubelet.sh";
import rollbackPrepare from "./rollback-prepare.sh";
import rollbackStart from "./rollback-start.sh";
import snapshot from "./snapshot.sh";
import snapshotSqlite from "./snapshot-sqlite.sh";
import state from "./state.sh";

// What k3s and RKE2 share. RKE2 is built on k3s.

const SNAPSHOTS = [yaml, snapshotFiles, config, snapshotSqlite, snapshot];
const LIBRARY = [common, state, service, saved, layout];
const ROLLBACK = [...LIBRARY, rollbackVersion, rollbackStart, sharedRollback, rollback];

export const snapshotScript: Script = [common, ...SNAPSHOTS, takeSnapshot];
export const cgroupsInspection: Script = [yaml, config, inspectCgroups];
export const revertScripts: Distribution["revertScripts"] = {
  arm: [...LIBRARY, ...SNAPSHOTS, ...SAVING, ...ARMING, arm],
  guard: guardScript,
};
export const rollbackScripts: Distribution["rollbackScripts"] = {
  prepare: [...ROLLBACK, rollbackPrepare],
  kubelet: [...ROLLBACK, rollbackKubelet],
};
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
