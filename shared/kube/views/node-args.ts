import * as z from "zod";
import type { Labels } from "../../model/labels.ts";
import { FLAGGED_COMPONENTS, type NodeView } from "../../model/observations.ts";
import { parseJson } from "../http/read-body.ts";

// k3s and RKE2 show their arguments in an annotation, with what their configuration files add.

const argsSchema = z.array(z.string()).catch([]);
const envSchema = z.object({ RKE2_INGRESS_CONTROLLER: z.string().optional() }).catch({});

function valuesOf(option: string, written: string | undefined): string[] {
  if (!written?.includes(option)) return [];
  const args = argsSchema.parse(parseJson(written));
  return args.flatMap((arg, index) =>
    arg === option ? (args[index + 1] ?? []) : arg.startsWith(`${option}=`) ? arg.slice(option.length + 1) : [],
  );
}

/** The names of the flags that k3s or RKE2 hands on to one of its programs. Their values may be secret. */
function flagsPassedTo(program: string, annotations: Labels): string[] {
  const written = annotations["k3s.io/node-args"] ?? annotations["rke2.io/node-args"];
  return valuesOf(`--${program}-arg`, written).flatMap((flag) => /^-{0,2}([\w-]+)/.exec(flag)?.[1] ?? []);
}

function ingressControllersIn(annotations: Labels): string[] {
  const given = valuesOf("--ingress-controller", annotations["rke2.io/node-args"]);
  const env = annotations["rke2.io/node-env"];
  const lists = given.length > 0 || !env ? given : [envSchema.parse(parseJson(env)).RKE2_INGRESS_CONTROLLER ?? ""];
  return lists.flatMap((list) => list.match(/[\w-]+/g) ?? []);
}

export function settingsIn(
  annotations: Labels,
): Pick<NodeView, "kubeletFlags" | "etcdFlags" | "componentFlags" | "ingressControllers"> {
  const kubeletFlags = flagsPassedTo("kubelet", annotations);
  const etcdFlags = flagsPassedTo("etcd", annotations);
  const components = FLAGGED_COMPONENTS.map((name) => [name, flagsPassedTo(name, annotations)] as const).filter(
    ([, flags]) => flags.length > 0,
  );
  const ingressControllers = ingressControllersIn(annotations);
  return {
    ...(kubeletFlags.length > 0 && { kubeletFlags }),
    ...(etcdFlags.length > 0 && { etcdFlags }),
    ...(components.length > 0 && { componentFlags: Object.fromEntries(components) }),
    ...(ingressControllers.length > 0 && { ingressControllers }),
  };
}
