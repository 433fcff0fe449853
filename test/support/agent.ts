import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { findBinary } from "./binaries.ts";
import type { ControlPlane } from "./control-plane.ts";
import { plan, SERVERS, upgrade, WORKERS } from "./documents.ts";
import { eventually, useCli, writeKubeconfig } from "./fixtures.ts";

export const PASSWORD = "the-password-of-the-registry";

/** Applies `manifest --agent`, and gives a kubeconfig with nothing but the rights of the account that it made. */
export async function installAgent({ kubeconfig, api, credential }: ControlPlane): Promise<string> {
  const cli = useCli();
  const kubectl = (args: string[], input?: string): string =>
    execFileSync(
      findBinary("kubectl"),
      ["--kubeconfig", kubeconfig, "--server", api.url, "--cache-dir", cli.folder, ...args],
      { input, env: { HOME: cli.folder }, encoding: "utf8" },
    );
  // No replica: nothing here could run it.
  kubectl(
    ["apply", "-f", "-"],
    (await cli.run(["manifest", "--agent"])).stdout.replace(
      /^spec:\n {2}selector:/m,
      "spec:\n  replicas: 0\n  selector:",
    ),
  );
  const token = kubectl(["-n", "kube-system", "create", "token", "fleetroll-agent"]).trim();
  await eventually(() =>
    kubectl([
      "auth",
      "can-i",
      "-n",
      "system-upgrade",
      "create",
      "jobs",
      "--as",
      "system:serviceaccount:kube-system:fleetroll-agent",
    ]),
  );
  return writeKubeconfig({ own: { ...credential, token } });
}

export function startAgent(server: string, token: string, kubeconfig: string, env = {}) {
  const args = ["agent", "--server", server, "--cluster", "ship", "--kubeconfig", kubeconfig];
  return useCli().spawn(args, { env: { FLEETROLL_TOKEN: token, ...env } });
}

/** With a Secret, a drain and a resource check. */
export function documents(spec = {}): object[] {
  const own = { namespace: "system-upgrade" };
  const checks = [
    { name: "nodes", resource: { apiVersion: "v1", kind: "Node", expression: 'object.metadata.name != ""' } },
  ];
  return [
    { apiVersion: "v1", kind: "Secret", metadata: { name: "registry", ...own }, stringData: { password: PASSWORD } },
    plan("servers", { nodeSelector: SERVERS }, own),
    plan("workers", { nodeSelector: WORKERS, drain: {}, secrets: [{ name: "registry" }] }, own),
    upgrade("k3s", ["servers", "workers"], { checks, ...spec }),
  ];
}

export function expectNoCredential(texts: string[], ...secrets: string[]): void {
  for (const secret of [PASSWORD, btoa(PASSWORD), ...secrets])
    expect(texts.filter((text) => text.includes(secret))).toEqual([]);
}
