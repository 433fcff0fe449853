import { clusterName, parsePipelineUrl } from "../../runtime/agent/config.ts";
import { AGENT, agentObjects } from "../../shared/agent/manifest.ts";
import { UserError } from "../../shared/errors.ts";
import { accountObjects, type KubeObject } from "../../shared/kube/rbac.ts";
import { VERSION } from "../../shared/product.ts";
import { parseNamespaces } from "../arguments.ts";
import { type Format, print, printData, say, warn } from "../output/print.ts";
import { toYaml } from "../output/yaml-text.ts";

interface ManifestOptions {
  namespace: string[];
  agent?: boolean;
  image?: string;
  server?: string;
  cluster?: string;
  output?: Format;
}

function agentManifest({ namespace, image = `fleetroll:${VERSION}`, ...given }: ManifestOptions): KubeObject[] {
  if (!/^[\w][\w./:@-]*$/.test(image))
    throw new UserError("--image is not an image. Write one like registry.example.com/fleetroll:1.");
  const server = given.server === undefined ? undefined : parsePipelineUrl(given.server).href;
  const cluster = given.cluster === undefined ? undefined : clusterName(given.cluster);
  const items = agentObjects({ image, server, cluster, namespaces: parseNamespaces(namespace) });
  const keys = ["token=TOKEN", ...(server ? [] : ["server=URL"]), ...(cluster ? [] : ["cluster=NAME"])];
  say(
    `The agent starts once it has its Secret: kubectl -n ${AGENT.namespace} create secret generic ${AGENT.name} ${keys.map((key) => `--from-literal=${key}`).join(" ")}`,
  );
  if (!image.includes("/"))
    warn(
      `fleetroll publishes no image, so ${image} must be on every node. Build the Dockerfile, push it, and give --image.`,
    );
  return items;
}

export async function manifest(options: ManifestOptions): Promise<void> {
  const items = options.agent ? agentManifest(options) : accountObjects(parseNamespaces(options.namespace));
  if (options.output === "json") await printData({ apiVersion: "v1", kind: "List", items }, options.output);
  else print(items.map(toYaml).join("---\n").trimEnd());
}
