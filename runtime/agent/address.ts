import { X509Certificate } from "node:crypto";
import type { SecureContext } from "node:tls";
import { UserError } from "../../shared/errors.ts";
import { parseWebUrl } from "../../shared/http/request.ts";
import { hostOf, isLoopback } from "../../shared/kube/http/choose-proxy.ts";
import { trustBeside } from "../../shared/kube/http/trust.ts";
import { shortNameSchema } from "../../shared/model/names.ts";
import type { Address } from "./uplink.ts";

export function pipelineUrl(text: string): URL {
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

export function addressOf(flags: { server?: string; cluster: string }, env: NodeJS.ProcessEnv): Address {
  const server = flags.server ?? env.FLEETROLL_SERVER;
  if (!server) throw new UserError("An agent needs its pipeline. Give --server URL.");
  const token = env.FLEETROLL_TOKEN?.trim() ?? "";
  const cluster = clusterName(flags.cluster);
  const address = { server: pipelineUrl(server), cluster, token, trust: trustIn(env), env };
  if (/^[!-~]+$/.test(token)) return address;
  throw new UserError(
    `FLEETROLL_TOKEN holds no token. Put in it what this prints: fleetroll import ${cluster} --agent`,
  );
}
