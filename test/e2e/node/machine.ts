import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CliProcess } from "../../support/cli.ts";
import { freePorts } from "../../support/loopback.ts";
import { scratchFolder, spawnOwned } from "../../support/processes.ts";
import { GUEST_ADDRESS } from "./guest-files.ts";
import { run } from "./tools.ts";

const MINUTE = 60_000;
/** Where the guest finds the one port of this machine that it may reach. */
export const FORWARDED_ADDRESS = "10.0.2.100:80";

// QEMU starts this for each connection, with the guest's socket as its input and output.
const RELAY = `const socket = require("node:net").connect(Number(process.argv[2]), "127.0.0.1");
process.stdin.pipe(socket).pipe(process.stdout);
for (const stream of [socket, process.stdin, process.stdout]) stream.on("error", () => process.exit());
`;

const SSH_OPTIONS = [
  "BatchMode=yes",
  "IdentitiesOnly=yes",
  "IdentityAgent=none",
  "StrictHostKeyChecking=no",
  "UserKnownHostsFile=/dev/null",
  "LogLevel=error",
  "ConnectTimeout=60",
  "ServerAliveInterval=30",
].flatMap((option) => ["-o", option]);

export interface Machine {
  /** On 127.0.0.1. */
  apiPort: number;
  /** Runs a command as root in the guest, and gives what it printed. It must succeed. */
  ssh(command: string): Promise<string>;
  /** Tries until `attempt` no longer throws, and gives up if QEMU ends. */
  until<T>(attempt: () => Promise<T>): Promise<T>;
  powerOff(): Promise<void>;
  stop(): Promise<void>;
}

/** Boots the disk in `folder`. Unless `keepChanges`, what the guest writes is gone when QEMU ends. */
export async function boot(folder: string, options: { keepChanges?: boolean; forward?: number }): Promise<Machine> {
  const work = scratchFolder();
  const [serial, relay] = [join(work, "serial.log"), join(work, "relay.cjs")];
  const [sshPort, apiPort] = await freePorts(2);
  writeFileSync(relay, RELAY);
  const network = [
    "user,id=network,restrict=on",
    `hostfwd=tcp:127.0.0.1:${sshPort}-${GUEST_ADDRESS}:22`,
    `hostfwd=tcp:127.0.0.1:${apiPort}-${GUEST_ADDRESS}:6443`,
  ];
  if (options.forward) {
    network.push(`guestfwd=tcp:${FORWARDED_ADDRESS}-cmd:'${process.execPath}' '${relay}' ${options.forward}`);
  }
  const args = [
    ["-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "4096"],
    ["-nodefaults", "-display", "none", "-serial", `file:${serial}`],
    ["-kernel", "vmlinuz", "-initrd", "initrd.img"],
    ["-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off"],
    ["-drive", `file=disk.raw,format=raw,if=virtio,cache=unsafe,snapshot=${options.keepChanges ? "off" : "on"}`],
    ["-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=network", "-netdev", network.join(",")],
  ];
  const qemu = new CliProcess(spawnOwned("qemu-system-x86_64", args.flat(), { cwd: folder }));
  const login = ["-F", "/dev/null", "-i", join(folder, "key"), ...SSH_OPTIONS, "-p", `${sshPort}`, "root@127.0.0.1"];

  const machine: Machine = {
    apiPort,
    ssh: (command) => run("ssh", [...login, command]),
    async until(attempt) {
      for (const deadline = Date.now() + 10 * MINUTE; ; await sleep(3000)) {
        if (!qemu.running) throw new Error(`QEMU has ended:\n${qemu.stderr}`);
        try {
          return await attempt();
        } catch (error) {
          if (Date.now() < deadline) continue;
          throw new Error(`${error}\nThe guest's console ends with:\n${readFileSync(serial, "utf8").slice(-2000)}`);
        }
      }
    },
    async powerOff() {
      await machine.ssh("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl poweroff");
      await qemu.ended;
    },
    async stop() {
      await qemu.kill();
    },
  };
  await machine.until(() => machine.ssh("systemctl is-active containerd"));
  return machine;
}
