import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import type { SecureContext } from "node:tls";
import { errorCode, UserError } from "../../shared/errors.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { parseWebUrl } from "../../shared/http/request.ts";
import { trustBeside } from "../../shared/http/trust.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { shortNameSchema } from "../../shared/model/names.ts";
import type { AgentConfig } from "./pipeline-client.ts";

export function parsePipelineUrl(text: string): URL {
  const url = parseWebUrl(text.trim());
  if (!url || url.username || url.search)
    throw new UserError("--server is not the URL of a pipeline. Write one like https://fleetroll.example.com:7600.");
  if (url.protocol === "https:" || isLoopback(hostOf(url))) return url;
  throw new UserError(
    "Whoever answers an agent is root on its nodes, so it calls only over TLS. Start --server with https://.",
  );
}

export function clusterName(text: string): string {
  const { data, error } = shortNameSchema.safeParse(text.trim());
  if (error) throw new UserError(`The cluster's name ${error.issues[0]?.message}`);
  return data;
}

function trustIn(env: NodeJS.ProcessEnv): SecureContext {
  const pem = env.FLEETROLL_CA;
  try {
    return trustBeside(pem && new X509Certificate(pem) ? pem : undefined, env);
  } catch {
    throw new UserError(
      "FLEETROLL_CA is not a certificate. Put the authority's PEM text in it, and not a file's name.",
    );
  }
}

export function readAgentConfig(flags: { server?: string; cluster: string }, env: NodeJS.ProcessEnv): AgentConfig {
  const server = flags.server ?? env.FLEETROLL_SERVER;
  if (!server) throw new UserError("An agent needs its pipeline. Give --server URL.");
  const token = env.FLEETROLL_TOKEN?.trim() ?? "";
  const cluster = clusterName(flags.cluster);
  const address = { server: parsePipelineUrl(server), cluster, token, trust: trustIn(env), env };
  if (/^[!-~]+$/.test(token)) return address;
  throw new UserError(
    `FLEETROLL_TOKEN holds no token. Put in it what this prints: fleetroll import ${cluster} --agent`,
  );
}

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";

export interface Login {
  credential: Credential;
  /** What its proxy is chosen by. */
  env: NodeJS.ProcessEnv;
}

/** The pod's own account. `HTTPS_PROXY` is meant for the way out, and not for the cluster's own API. */
export function inClusterLogin(env: NodeJS.ProcessEnv, folder = ACCOUNT_FOLDER): Login {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = env;
  if (!host)
    throw new UserError("This is no pod of a cluster (KUBERNETES_SERVICE_HOST is not set). Give --kubeconfig FILE.");
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  try {
    const certificateAuthority = readFileSync(join(folder, "ca.crt"), "utf8");
    return { credential: { server, certificateAuthority, tokenFile: join(folder, "token") }, env: {} };
  } catch (error) {
    throw new UserError(
      `${join(folder, "ca.crt")} cannot be read (${errorCode(error)}). Give the pod automountServiceAccountToken: true.`,
    );
  }
}

export async function kubeconfigLogin(kubeconfig: string, env: NodeJS.ProcessEnv): Promise<Login> {
  const { loadContexts } = await import("../../cli/kubeconfig/load-contexts.ts");
  const [first, ...others] = (await loadContexts({ kubeconfig, contexts: [], allContexts: false, env })).contexts;
  if (first && others.length === 0) return { credential: first.credential, env };
  throw new UserError(`${kubeconfig} holds several clusters, and an agent serves one. Name one file.`);
}
