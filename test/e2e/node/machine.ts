import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CliProcess } from "../../support/cli.ts";
import { freePorts } from "../../support/loopback.ts";
import { scratchFolder, spawnOwned } from "../../support/processes.ts";
import { GUEST_ADDRESS, HOST_ADDRESS, NODES, type NodeName } from "./guest-files.ts";
import { run, until } from "./tools.ts";

// QEMU starts this for each connection, with the guest's socket as its input and output.
const RELAY = `const socket = require("node:net").connect(Number(process.argv[2]), "127.0.0.1");
process.stdin.pipe(socket).pipe(process.stdout);
for (const stream of [socket, process.stdin, process.stdout]) stream.on("error", () => process.exit());
socket.on("close", () => process.stdout.write("", () => process.exit()));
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

/** All that a guest is wired to. Each port is on 127.0.0.1. */
export interface Wiring {
  /** By the port on `HOST_ADDRESS` at which a guest finds it. A guest can reach nothing else of this machine. */
  services: Record<number, number>;
  /** The two ends of each node's cable to the first server, in whose QEMU the nodes' switch is. */
  cables: Record<string, [number, number]>;
}

export async function wire(services: Wiring["services"]): Promise<Wiring> {
  const [a, b, c, d] = await freePorts(4);
  return { services, cables: { worker: [a, b], server2: [c, d] } };
}

function nodeNetwork(name: NodeName, { cables }: Wiring): string[] {
  const cable = (id: string, [here, there]: number[]) =>
    `socket,id=${id},localaddr=127.0.0.1:${here},udp=127.0.0.1:${there}`;
  if (name !== "server") return [cable("nodes", cables[name].toReversed())];
  const ports = Object.entries(cables).flatMap(([id, ends]) => [
    cable(id, ends),
    `hubport,id=to-${id},hubid=0,netdev=${id}`,
  ]);
  return [...ports, "hubport,id=nodes,hubid=0"];
}

/** Runs a command as root in a guest, and gives what it printed. It must succeed. */
export function sshTo(folder: string, port: number) {
  const login = ["-F", "/dev/null", "-i", join(folder, "key"), ...SSH_OPTIONS, "-p", `${port}`, "root@127.0.0.1"];
  return (command: string, stdin = "") => run("ssh", [...login, command], { stdin });
}

/** Boots a disk of the cluster's folder. Unless `keepChanges`, what the guest writes is gone when QEMU ends. */
export async function boot(folder: string, name: NodeName, disk: string, wiring: Wiring, { keepChanges = false } = {}) {
  const work = scratchFolder();
  const [serial, relay] = [join(work, "serial.log"), join(work, "relay.cjs")];
  const [sshPort, apiPort] = await freePorts(2);
  writeFileSync(relay, RELAY);
  const uplink = [
    "user,id=uplink,restrict=on",
    `hostfwd=tcp:127.0.0.1:${sshPort}-${GUEST_ADDRESS}:22`,
    `hostfwd=tcp:127.0.0.1:${apiPort}-${GUEST_ADDRESS}:6443`,
    ...Object.entries(wiring.services).map(
      ([inside, outside]) => `guestfwd=tcp:${HOST_ADDRESS}:${inside}-cmd:'${process.execPath}' '${relay}' ${outside}`,
    ),
  ];
  const { processors, address } = NODES[name];
  const args = [
    ["-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", `${processors}`, "-m", "4096"],
    ["-nodefaults", "-display", "none", "-serial", `file:${serial}`],
    ["-kernel", "vmlinuz", "-initrd", "initrd.img"],
    ["-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off"],
    ["-drive", `file=${disk},if=virtio,cache=unsafe,snapshot=${keepChanges ? "off" : "on"}`],
    [uplink.join(","), ...nodeNetwork(name, wiring)].flatMap((device) => ["-netdev", device]),
    ["-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=uplink"],
    ["-device", `virtio-net-pci,netdev=nodes,mac=52:54:00:00:01:${address.split(".").at(-1)}`],
  ];
  const qemu = new CliProcess(spawnOwned("qemu-system-x86_64", args.flat(), { cwd: folder }));
  const ssh = sshTo(folder, sshPort);
  const answers = await until(async () => qemu.running && Boolean(await ssh("systemctl is-active containerd")));
  if (!answers) throw new Error(`QEMU has ended:\n${qemu.stderr}`);
  return {
    sshPort,
    apiPort,
    ssh,
    async powerOff() {
      await ssh("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl poweroff");
      await qemu.ended;
    },
    stop: () => qemu.kill(),
  };
}
