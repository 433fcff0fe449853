import { readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { errorCode, UserError } from "../../shared/errors.ts";
import type { Credential } from "../../shared/model/credential.ts";

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";

export interface Login {
  credential: Credential;
  /** What its proxy is chosen by. */
  env: NodeJS.ProcessEnv;
}

/** The pod's own account. `HTTPS_PROXY` is meant for the way out, and not for the cluster's own API. */
export function inCluster(env: NodeJS.ProcessEnv, folder = ACCOUNT_FOLDER): Login {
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

export async function fromKubeconfig(kubeconfig: string, env: NodeJS.ProcessEnv): Promise<Login> {
  const { loadContexts } = await import("../../cli/kubeconfig/load-contexts.ts");
  const [first, ...others] = (await loadContexts({ kubeconfig, contexts: [], allContexts: false, env })).contexts;
  if (first && others.length === 0) return { credential: first.credential, env };
  throw new UserError(`${kubeconfig} holds several clusters, and an agent serves one. Name one file.`);
}
