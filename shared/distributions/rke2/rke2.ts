import * as z from "zod";
import type { Labels } from "../../model/labels.ts";
import { listOf } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import type { Distribution, DistributionFinding, DistributionPreflight, NodeSettings } from "../distribution.ts";
import * as rancher from "../rancher/rancher.ts";
import { restoreSteps } from "../rancher/restore.ts";
import inspectPackage from "./inspect-package.sh";
import { releases } from "./releases.ts";

/** From this minor on, a server exits if this is its only ingress controller: https://github.com/rancher/rke2/pull/11156 */
const RETIRED_INGRESS = { minor: 37, name: "ingress-nginx" };

const envSchema = z.object({ RKE2_INGRESS_CONTROLLER: z.string() });

function nodeSettings(annotations: Labels): NodeSettings | undefined {
  const settings = rancher.nodeSettings("rke2", annotations);
  if (!settings) return undefined;
  const options = rancher.optionValues("--ingress-controller", annotations["rke2.io/node-args"] ?? "");
  const env = annotations["rke2.io/node-env"] ?? "";
  const fromEnv = env.includes("INGRESS") ? rancher.parseAnnotation(envSchema, env)?.RKE2_INGRESS_CONTROLLER : "";
  const ingressControllers = (options.length > 0 ? options.join() : fromEnv)?.match(/[\w-]+/g);
  return ingressControllers ? { ...settings, ingressControllers } : settings;
}

async function checkIngress({ serversEntering }: DistributionPreflight): Promise<DistributionFinding[]> {
  const { minor, name } = RETIRED_INGRESS;
  const servers = serversEntering(minor)
    .filter((node) => node.ingressControllers?.every((controller) => controller === name))
    .map((node) => node.name);
  if (servers.length === 0) return [];
  const message = `An RKE2 server of v1.${minor} does not start with ingress-controller: ${name}, which is set on ${listOf(servers)}. Move to traefik, or run both for now, and restart the service: https://docs.rke2.io/reference/ingress_migration`;
  return [{ effect: "blocks", reason: "RemovedFlag", message, node: servers[0] }];
}

export const rke2: Distribution = {
  name: "rke2",
  title: "RKE2",
  build: { prefix: "rke2r", hidesPreRelease: true },
  channelUrl: (channel) => `https://update.rke2.io/v1-release/channels/${channel}`,
  releases,
  installer: {
    kind: "image",
    image: "rancher/rke2-upgrade",
    inspections: { cgroups: rancher.cgroupsInspection, package: [inspectPackage] },
  },
  snapshotScript: rancher.snapshotScript,
  revertScripts: rancher.revertScripts,
  rollbackScripts: rancher.rollbackScripts,
  restoreSteps: () => restoreSteps("rke2", { server: "rke2-server", agent: "rke2-agent" }, "etcd"),
  staticPods: "after-kubelet",
  // RKE2 allows itself 30 minutes to replace its static pods.
  verifyTimeoutMs: 35 * MINUTE,
  nodeSettings,
  bundledRuntime: rancher.bundledRuntime,
  preflight: checkIngress,
};
