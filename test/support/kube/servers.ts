import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { needBinary } from "../binaries.ts";
import { type Authority, createAuthority } from "../certificates.ts";
import { eventually } from "../eventually.ts";
import { freePorts } from "../loopback.ts";
import { hasEnded, kill, scratchFolder, spawnOwned } from "../processes.ts";
import { Api, pathOf } from "./api.ts";
import { AUDIT_POLICY, HARNESS_USER } from "./audit.ts";
import { writeKubeconfig } from "./kubeconfig.ts";

export const PRODUCT_USER = "fleetroll";
/** The API server's certificate also has this name, for tests of `tls-server-name`. */
const SERVER_NAME = "kubernetes.default";

const CONTROLLERS = [
  ...["job", "ttl-after-finished", "garbagecollector", "serviceaccount", "resourcequota"],
  ...["disruption", "replicaset", "deployment", "daemonset", "statefulset"],
];

/** etcd, the API server, the controller manager and the scheduler. */
export interface Servers {
  api: Api;
  port: number;
  authority: Authority;
  productToken: string;
  auditLog: string;
  stop(): Promise<void>;
}

export interface ServerOptions {
  /** Runs the controller that fills Secrets of the type service-account-token. */
  tokenController?: boolean;
}

export async function startServers(options: ServerOptions = {}, triesLeft = 3): Promise<Servers> {
  try {
    return await startOnFreePorts(options);
  } catch (error) {
    // Somebody can take a port between its being found free and being bound.
    if (triesLeft > 1 && String(error).includes("address already in use")) return startServers(options, triesLeft - 1);
    throw error;
  }
}

async function startOnFreePorts({ tokenController }: ServerOptions): Promise<Servers> {
  const folder = scratchFolder();
  const running = new Map<string, ChildProcess>();
  const authority = createAuthority();
  const serving = authority.server({ names: ["127.0.0.1", "localhost", SERVER_NAME] });
  const [harnessToken, productToken] = [randomUUID(), randomUUID()];
  const [port = 0, etcdPort, peerPort] = await freePorts(3);
  const api = new Api(`https://127.0.0.1:${port}`, authority.cert, harnessToken);
  const auditLog = join(folder, "audit.log");

  function file(name: string, content: string): string {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  }

  function start(program: string, flags: Record<string, string | number | boolean>): void {
    const binary = needBinary(program);
    const log = openSync(join(folder, `${program}.log`), "w");
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    // etcd 3.4 starts on arm64 only when it is told to.
    const arch = process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {};
    // Collecting garbage less often saves processor time, of which the tests are shorter than of memory.
    const env = { ...arch, GOGC: "300" };
    running.set(program, spawnOwned(binary, args, { cwd: folder, env, stdio: ["ignore", log, log] }));
    closeSync(log);
  }

  async function until(ready: () => Promise<unknown>): Promise<void> {
    const crashed = (): string[] => [...running].filter(([, child]) => hasEnded(child)).map(([program]) => program);
    await eventually(() => crashed().length > 0 || ready());
    const lastWords = (program: string): string => readFileSync(join(folder, `${program}.log`), "utf8").slice(-2000);
    if (crashed().length > 0)
      throw new Error(
        crashed()
          .map((name) => `${name} exited:\n${lastWords(name)}`)
          .join("\n"),
      );
  }

  async function stop(): Promise<void> {
    api.close();
    await Promise.all([...running.values()].map(kill));
    rmSync(folder, { recursive: true, force: true });
  }

  try {
    const [etcdUrl, peerUrl] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
    start("etcd", {
      "data-dir": join(folder, "etcd"),
      "listen-client-urls": etcdUrl,
      "advertise-client-urls": etcdUrl,
      "listen-peer-urls": peerUrl,
      "initial-advertise-peer-urls": peerUrl,
      "initial-cluster": `default=${peerUrl}`,
      "unsafe-no-fsync": true,
    });
    const key = file("server.key", serving.key);
    start("kube-apiserver", {
      "etcd-servers": etcdUrl,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": port,
      "endpoint-reconciler-type": "none",
      "service-cluster-ip-range": "10.96.0.0/24",
      "tls-cert-file": file("server.crt", serving.cert),
      "tls-private-key-file": key,
      "client-ca-file": file("ca.crt", authority.cert),
      "token-auth-file": file(
        "tokens.csv",
        `${harnessToken},${HARNESS_USER},1,system:masters\n${productToken},${PRODUCT_USER},2\n`,
      ),
      "authorization-mode": "RBAC",
      "allow-privileged": true,
      "service-account-issuer": api.url,
      "service-account-key-file": key,
      "service-account-signing-key-file": key,
      // Only the node lifecycle controller, which does not run here, would lift that plugin's taint.
      "disable-admission-plugins": "TaintNodesByCondition",
      // A node's name is never looked up: pod logs come from the stand-in kubelet on loopback, or from nowhere.
      "kubelet-preferred-address-types": "InternalIP",
      "audit-policy-file": file("audit-policy.json", JSON.stringify(AUDIT_POLICY)),
      "audit-log-path": auditLog,
      "audit-log-maxsize": 10_000,
    });
    await until(() => api.get("/readyz"));

    const client = {
      kubeconfig: writeKubeconfig({
        own: { server: api.url, certificateAuthority: authority.cert, token: harnessToken },
      }),
      "leader-elect": false,
      "secure-port": 0,
      "kube-api-qps": 1000,
      "kube-api-burst": 2000,
    };
    start("kube-controller-manager", {
      ...client,
      controllers: [...CONTROLLERS, ...(tokenController ? ["serviceaccount-token"] : [])].join(","),
      ...(tokenController && { "service-account-private-key-file": key }),
    });
    start("kube-scheduler", client);
    for (const namespace of ["default", "kube-system", "kube-public", "kube-node-lease"]) {
      await until(() => api.get(pathOf("serviceaccounts", { namespace, name: "default" })));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { api, port, authority, productToken, auditLog, stop };
}
