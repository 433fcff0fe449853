import { spawn } from "node:child_process";
import { once } from "node:events";
import * as z from "zod";
import { ClusterError, errorCode } from "../../errors.ts";
import { parseJson, readAtMost, TooLarge } from "../../http/body.ts";
import { type Credential, type ExecPlugin, publicServer } from "../../model/credential.ts";
import { DeadlinePassed, withDeadline } from "../../time/deadline.ts";
import type { Identity, LoginOptions } from "./identity.ts";

const MAX_OUTPUT_BYTES = 1024 * 1024;

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/**
 * Unlike @kubernetes/client-node, this gives the plugin a deadline. No message quotes its arguments or its output, which
 * may hold secrets.
 */
export async function runExecPlugin(
  plugin: ExecPlugin,
  credential: Credential,
  { env, deadlineMs, closed }: LoginOptions,
): Promise<Identity> {
  const failure = (
    problem: string,
    remedy = "Run kubectl with this kubeconfig to see why, or to log in.",
  ): ClusterError =>
    new ClusterError(
      "Unauthorized",
      `The credential plugin ${plugin.command} for ${publicServer(credential)} ${problem}. ${remedy}`,
    );
  const variables = { ...env, ...plugin.env, KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(plugin, credential)) };

  const { exit, output } = await withDeadline(deadlineMs, closed, (signal) => run(plugin, variables, signal)).catch(
    (error: unknown) => {
      if (error instanceof DeadlinePassed) throw failure(`did not finish within ${deadlineMs / 1000} s`);
      if (error instanceof TooLarge) throw failure("printed too much to be an ExecCredential");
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

async function run(
  plugin: ExecPlugin,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ exit: unknown; output: string }> {
  const child = spawn(plugin.command, plugin.args ?? [], { env, stdio: ["ignore", "pipe", "ignore"] });
  const stop = (): void => {
    child.kill("SIGKILL");
    // The plugin's own child may hold the pipe open, which would keep this process alive.
    child.stdout.destroy();
  };
  signal.addEventListener("abort", stop);
  const [[code, signalName], output] = await Promise.all([
    once(child, "close"),
    readAtMost(child.stdout, MAX_OUTPUT_BYTES),
  ]).finally(stop);
  return { exit: code ?? signalName, output: output.toString() };
}
