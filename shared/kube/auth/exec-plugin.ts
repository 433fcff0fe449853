import { spawn } from "node:child_process";
import * as z from "zod";
import { ClusterError, errorCode } from "../../errors.ts";
import { parseJson } from "../../http/body.ts";
import { type Credential, type ExecPlugin, publicServer } from "../../model/credential.ts";
import { DeadlinePassed, withDeadline } from "../../time/deadline.ts";
import type { Identity, Surroundings } from "./identity.ts";

const MAX_OUTPUT_BYTES = 1024 * 1024;

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/** Neither the plugin's arguments nor its output go into a message: each may hold a secret. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  credential: Credential,
  { env, deadlineMs, closed }: Surroundings,
): Promise<Identity> {
  const failure = (
    fault: string,
    remedy = "Run kubectl with this kubeconfig to see why, or to log in.",
  ): ClusterError =>
    new ClusterError(
      "Unauthorized",
      `The credential plugin ${plugin.command} for ${publicServer(credential)} ${fault}. ${remedy}`,
    );
  const variables = { ...env, ...plugin.env, KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(plugin, credential)) };

  const { exit, output } = await withDeadline(deadlineMs, closed, (signal) => run(plugin, variables, signal)).catch(
    (error: unknown) => {
      if (error instanceof DeadlinePassed) throw failure(`did not finish within ${deadlineMs / 1000} s`);
      if (errorCode(error) === "ENOENT")
        throw failure("is not installed", plugin.installHint?.trim() || "Put it in PATH.");
      throw failure(`cannot be run (${errorCode(error)})`);
    },
  );
  if (exit !== 0) throw failure(`ended with ${typeof exit === "number" ? "exit code" : "signal"} ${exit}`);

  const status = outputSchema.safeParse(parseJson(output)).data?.status;
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status ?? {};
  if (!token && !(cert && key)) throw failure("printed no ExecCredential with a token, or a certificate and its key");
  return {
    authorization: token ? `Bearer ${token.trim()}` : undefined,
    certificate: cert && key ? { cert, key } : undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  };
}

function execInfo(plugin: ExecPlugin, credential: Credential): object {
  const authority = credential.certificateAuthority;
  const cluster = {
    server: credential.server,
    "tls-server-name": credential.tlsServerName,
    "insecure-skip-tls-verify": credential.insecure,
    "certificate-authority-data": authority && Buffer.from(authority).toString("base64"),
    "proxy-url": credential.proxyUrl,
    config: plugin.clusterConfig,
  };
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  return { apiVersion: plugin.apiVersion, kind: "ExecCredential", spec };
}

function run(
  plugin: ExecPlugin,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ exit: number | string | null; output: string }> {
  return new Promise((resolve, reject) => {
    const child = spawn(plugin.command, plugin.args ?? [], { env, stdio: ["ignore", "pipe", "ignore"] });
    const stop = (): void => {
      child.kill("SIGKILL");
      // A child of the plugin may hold the pipe open, and with it this process.
      child.stdout.destroy();
    };
    let output = "";
    signal.addEventListener("abort", stop);
    child.on("error", reject);
    child.on("close", (code, signalName) => resolve({ exit: code ?? signalName, output }));
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      output += chunk;
      if (output.length > MAX_OUTPUT_BYTES) stop();
    });
  });
}
