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

export interface AgentConfig {
  /** The pipeline's URL. */
  server: URL;
  cluster: string;
  token: string;
  trust: SecureContext;
  env: NodeJS.ProcessEnv;
}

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

function pipelineTrust(env: NodeJS.ProcessEnv): SecureContext {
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
  const config = { server: parsePipelineUrl(server), cluster, token, trust: pipelineTrust(env), env };
  if (/^[!-~]+$/.test(token)) return config;
  throw new UserError(
    `FLEETROLL_TOKEN holds no token. Put in it what this prints: fleetroll import ${cluster} --agent`,
  );
}

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";

export interface ClusterLogin {
  credential: Credential;
  /** The variables that choose its proxy. */
  env: NodeJS.ProcessEnv;
}

/**
 * The pod's service account, as `KubeConfig.loadFromCluster` finds it. Importing that class takes 58 to 72 MB, and an
 * agent may use 100. `HTTPS_PROXY` is meant for the pipeline, so it does not apply to the cluster's own API server.
 */
export function inClusterLogin(env: NodeJS.ProcessEnv, folder = ACCOUNT_FOLDER): ClusterLogin {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = env;
  if (!host)
    throw new UserError(
      "The agent is not running in a pod (KUBERNETES_SERVICE_HOST is not set). Give --kubeconfig FILE.",
    );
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
