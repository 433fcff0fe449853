// What a test file has of the cluster that start-cluster.ts has booted.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, inject } from "vitest";
import { parse } from "yaml";
import { Cli, type CliProcess } from "../../support/cli.ts";
import { startGate } from "../../support/gate.ts";
import { MIRROR } from "./guest-files.ts";
import { sshTo } from "./machine.ts";
import { PATCH, released, run, TRANSCRIPT, timed, until } from "./tools.ts";

export function upgradeOf(name: string, spec: object): object {
  return { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name }, spec: { clusters: {}, ...spec } };
}

export function kubernetesUpgrade(version: string): object {
  return upgradeOf("kubernetes", { kubernetes: { version, binaries: MIRROR, revert: { after: "1m" } } });
}

/** Shows a command's progress as it comes. */
async function follow(command: CliProcess) {
  let shown = 0;
  const show = () => {
    process.stderr.write(command.stderr.slice(shown));
    shown = command.stderr.length;
  };
  const timer = setInterval(show, 1000);
  const { code, stdout } = await command.ended.finally(() => clearInterval(timer));
  show();
  return { code, stdout, json: stdout.startsWith("{") ? JSON.parse(stdout) : undefined };
}

const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");

/** Two Ready nodes, and a user who has their kubeconfig. It leads through a gate that a test can close. */
export async function useNodes() {
  const cluster = inject("cluster");
  const ssh = {
    server: sshTo(cluster.folder, cluster.sshPorts.server),
    worker: sshTo(cluster.folder, cluster.sshPorts.worker),
  };
  const cli = new Cli();
  const gate = await startGate(cluster.apiPort);
  afterAll(async () => {
    await cli.stop();
    gate.stop();
    const commands = cli.started.map(
      ({ args, command }) => `$ fleetroll ${args.join(" ")}\n${command.stderr}${command.stdout}`,
    );
    const logs = "tail -v -n 60 /var/log/pods/system-upgrade_*/*/*.log; journalctl -t fleetroll-revert";
    const ofNodes = await Promise.all(Object.values(ssh).map((on) => on(logs).catch(String)));
    appendFileSync(TRANSCRIPT, [...commands, ...ofNodes, ""].join("\n"));
    console.log(`What fleetroll and its pods printed is in ${TRANSCRIPT}`);
  });

  const admin = parse(await ssh.server("cat /etc/kubernetes/admin.conf"));
  admin.clusters[0].cluster.server = `https://127.0.0.1:${gate.port}`;
  const kubeconfig = cli.write("shop.yaml", admin);
  const direct = ["--kubeconfig", kubeconfig, "--server", `https://127.0.0.1:${cluster.apiPort}`];
  const connection = [...direct, "--cache-dir", join(cli.folder, "kubectl"), "--request-timeout=60s"];
  const kubectl = (...args: string[]) => run(released(PATCH, "kubectl"), [...connection, ...args]);
  const get = async (...args: string[]) => JSON.parse(await until(() => kubectl("get", "-o", "json", ...args)));
  const bootId = (node: string) => ssh[node]("cat /proc/sys/kernel/random/boot_id");

  /** Statuses from before a boot or a restart linger for a while, so this waits for what only a live kubelet reports. */
  async function settled(): Promise<void> {
    const booted = Number(await ssh.server("sed -n 's/^btime //p' /proc/stat")) * 1000;
    const isFresh = ({ status }) => Date.parse(status.containerStatuses[0].state.running?.startedAt) >= booted;
    await until(async () => {
      for (const name of Object.keys(ssh)) {
        const node = await get("node", name);
        if (node.status.nodeInfo.bootID !== (await bootId(name)) || !isReady(node))
          throw new Error(`${name} is not Ready.`);
      }
      const { items } = await get("pods", "-n", "kube-system", "-l", "tier=control-plane");
      const down = items.filter((pod) => !isReady(pod) || !isFresh(pod)).map(({ metadata }) => metadata.name);
      if (items.length < 4 || down.length > 0) throw new Error(`Of the control plane, these are not ready: ${down}`);
      await kubectl("get", "--raw", "/readyz");
    });
  }
  await timed("Waiting for the nodes", settled);

  async function expectInService(versions: Record<string, string>): Promise<void> {
    for (const [name, version] of Object.entries(versions)) {
      const node = await get("node", name);
      expect([name, node.status.nodeInfo.kubeletVersion, isReady(node)]).toEqual([name, version, true]);
      expect(node.spec.unschedulable).toBeUndefined();
      expect(Object.keys(node.metadata.annotations).filter((key) => /^fleetroll\/(step|cordoned)$/.test(key))).toEqual(
        [],
      );
    }
  }

  async function expectControlPlaneAt(version: string): Promise<void> {
    await settled();
    const { items } = await get("pods", "-n", "kube-system", "-l", "tier=control-plane,component!=etcd");
    expect(new Set(items.map(({ spec }) => spec.containers[0].image.split(":").at(-1)))).toEqual(new Set([version]));
    expect(JSON.parse(await until(() => kubectl("get", "--raw", "/version"))).gitVersion).toBe(version);
    const { data } = await get("configmap", "-n", "kube-system", "kubeadm-config");
    expect(data.ClusterConfiguration).toContain(`kubernetesVersion: ${version}`);
  }

  /** The worker's packages are at that version, still held, and its repository is that minor's. */
  async function expectPackagesAt(version: string): Promise<void> {
    const packages = await ssh.worker("dpkg-query -W -f '${Status} ${Version}\\n' kubeadm kubectl kubelet");
    expect(packages.split("\n")).toEqual(Array(3).fill(`hold ok installed ${version.slice(1)}-1.1`));
    expect(await ssh.worker("cat /etc/apt/sources.list.d/kubernetes.list")).toContain(
      `/${version.replace(/\.\d+$/, "")}/deb`,
    );
  }

  return {
    ...{ cluster, ssh, cli, gate, kubeconfig, kubectl, get, bootId, settled },
    ...{ expectInService, expectControlPlaneAt, expectPackagesAt },
    apply: (...objects: (object | string)[]) =>
      until(() => kubectl("apply", "-f", cli.write("objects.yaml", ...objects))),
    fleetroll: (...args: string[]) => follow(cli.spawn(args)),
    mirrorAnswers: () => readFileSync(cluster.answers, "utf8").split("\n"),
  };
}

export type Nodes = Awaited<ReturnType<typeof useNodes>>;
