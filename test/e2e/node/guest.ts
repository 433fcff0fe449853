import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll } from "vitest";
import { parse } from "yaml";
import { Cli } from "../../support/cli.ts";
import { provideDisk } from "./disk.ts";
import { NODE } from "./guest-files.ts";
import { boot, FORWARDED_ADDRESS, type Machine } from "./machine.ts";
import { startMirror } from "./mirror.ts";
import { CACHE, released, run, TO } from "./tools.ts";

const TRANSCRIPT = join(CACHE, "last-run.log");

async function timed<T>(phase: string, work: () => Promise<T>): Promise<T> {
  const start = Date.now();
  const result = await work();
  console.log(`${phase}: ${Math.round((Date.now() - start) / 1000)} s`);
  return result;
}

async function writeTranscript(cli: Cli, machine: Machine): Promise<void> {
  const commands = cli.started.map(
    ({ args, command }) => `$ fleetroll ${args.join(" ")}\n${command.stderr}${command.stdout}`,
  );
  const pods = await machine.ssh("tail -v -n +1 /var/log/pods/system-upgrade_*/*/*.log").catch(String);
  writeFileSync(TRANSCRIPT, [...commands, pods].join("\n"));
  console.log(`What fleetroll and its pods printed is in ${TRANSCRIPT}`);
}

/** A fresh guest whose node is Ready, a mirror that it can reach, and a user who has its kubeconfig. */
export async function useGuest() {
  const disk = await timed("Providing the disk", provideDisk);
  const mirror = await startMirror();
  const cli = new Cli();
  const machine = await timed("Booting", () => boot(disk, { forward: mirror.port }));
  afterAll(async () => {
    await cli.stop();
    await writeTranscript(cli, machine).finally(machine.stop);
    mirror.stop();
  });

  // The mirror has the same address inside the guest as outside.
  const socket = `--socket-property=ListenStream=127.0.0.1:${mirror.port}`;
  await machine.ssh(`systemd-run ${socket} /lib/systemd/systemd-socket-proxyd ${FORWARDED_ADDRESS}`);

  const admin = parse(await machine.ssh("cat /etc/kubernetes/admin.conf"));
  admin.clusters[0].cluster.server = `https://127.0.0.1:${machine.apiPort}`;
  const kubeconfig = cli.write("kubeconfig", admin);
  const connection = ["--kubeconfig", kubeconfig, "--cache-dir", join(cli.folder, "kubectl"), "--request-timeout=60s"];
  const kubectl = (...args: string[]) => run(released(TO, "kubectl"), [...connection, ...args]);
  const get = async (...args: string[]) => JSON.parse(await machine.until(() => kubectl("get", "-o", "json", ...args)));
  const bootId = () => machine.ssh("cat /proc/sys/kernel/random/boot_id");

  /** Statuses from before a boot or a restart linger for a while, so this waits for what only a live kubelet reports. */
  async function settled(): Promise<void> {
    const booted = Number(await machine.ssh("sed -n 's/^btime //p' /proc/stat")) * 1000;
    const isReady = ({ status }) => status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
    const isFresh = ({ status }) => Date.parse(status.containerStatuses[0].state.running?.startedAt) >= booted;
    await machine.until(async () => {
      const node = await get("node", NODE);
      const { items } = await get("pods", "-n", "kube-system", "-l", "tier=control-plane");
      const up = items.filter((pod) => isReady(pod) && isFresh(pod)).map(({ metadata }) => metadata.name);
      if (node.status.nodeInfo.bootID !== (await bootId()) || !isReady(node)) throw new Error("The node is not Ready.");
      if (up.length !== 4) throw new Error(`Of the control plane, only these are ready: ${up}`);
      await kubectl("get", "--raw", "/readyz");
    });
  }
  await timed("Waiting for the control plane", settled);

  /** Runs a command against the guest's cluster, and shows its progress as it comes. */
  async function fleetroll(...args: string[]) {
    const command = cli.spawn([...args, "--kubeconfig", kubeconfig, "-o", "json"]);
    let shown = 0;
    const show = () => {
      process.stderr.write(command.stderr.slice(shown));
      shown = command.stderr.length;
    };
    const timer = setInterval(show, 1000);
    const { code, stdout } = await command.ended.finally(() => clearInterval(timer));
    show();
    return { code, json: stdout ? JSON.parse(stdout) : undefined };
  }

  return { ssh: machine.ssh, until: machine.until, mirror, cli, fleetroll, kubectl, get, bootId, settled };
}
