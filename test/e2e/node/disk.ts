import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../../support/processes.ts";
import { guestFiles, installScript, type NodeName, PORTS, SIGNING_KEY } from "./guest-files.ts";
import { pushImages } from "./images.ts";
import { boot, wire } from "./machine.ts";
import { fillMirror, startMirror } from "./mirror.ts";
import { createSigningKey, repositoryOf } from "./packages.ts";
import { startRegistry } from "./registry.ts";
import { CACHE, FROM, run, timed, until, VERSIONS } from "./tools.ts";

const PACKAGES = [
  "systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,linux-image-cloud-amd64,openssh-server,curl",
  "containerd,runc,containernetworking-plugins,iptables,conntrack,ethtool",
].join(",");
const JOINED: NodeName[] = ["server", "worker"];
const KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/**
 * The folder of a cluster that kubeadm has set up: its disks, its mirror and its registry's storage. Each part is built
 * once for each set of files and versions.
 */
export async function provideDisks(): Promise<string> {
  const files = await guestFiles();
  const scripts = JOINED.map((name) => installScript(name, repositoryOf(FROM)));
  const digest = createHash("sha256").update(JSON.stringify([files, scripts, PACKAGES, VERSIONS]));
  const folder = join(CACHE, `cluster-${digest.digest("hex").slice(0, 12)}`);
  if (!existsSync(folder)) await timed("Building Debian, the packages and the images", () => buildParts(folder, files));
  if (!existsSync(join(folder, "joined"))) await timed("Setting up the cluster", () => setUpCluster(folder));
  return folder;
}

async function buildParts(folder: string, files: Record<string, string>): Promise<void> {
  if (process.getuid?.() !== 0) throw new Error("Building the guests' disk needs root, which must own its files.");
  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true, mode: 0o700 });
  const key = await createSigningKey(join(draft, "gnupg"));
  const registry = await startRegistry(join(draft, "registry"));
  await Promise.all([
    installDebian(draft, { ...files, [SIGNING_KEY]: key }),
    fillMirror(join(draft, "mirror"), join(draft, "gnupg")).then(() => pushImages(draft, registry.port)),
  ]).finally(registry.stop);
  renameSync(draft, folder);
}

async function installDebian(folder: string, files: Record<string, string>): Promise<void> {
  const root = join(scratchFolder(), "root");
  await run("mmdebstrap", ["--variant=apt", "--skip=chroot/mount", `--include=${PACKAGES}`, "bookworm", root]);
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    // It may be a link, which would lead out of the guest's root.
    rmSync(join(root, path), { force: true });
    writeFileSync(join(root, path), text);
  }
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "guest", "-f", join(folder, "key")]);
  mkdirSync(join(root, "root/.ssh"), { recursive: true, mode: 0o700 });
  copyFileSync(join(folder, "key.pub"), join(root, "root/.ssh/authorized_keys"));
  await run("chroot", [root, "systemctl", "enable", "systemd-networkd", "kubernetes-service"]);

  for (const name of ["vmlinuz", "initrd.img"]) copyFileSync(join(root, name), join(folder, name));
  await run("mkfs.ext4", ["-q", "-d", root, join(folder, "debian.raw"), "12G"]);
}

/** A disk that starts as the plain Debian. */
export async function createDisk(folder: string, disk: string): Promise<string> {
  await run("qemu-img", ["create", "-q", "-f", "qcow2", "-F", "raw", "-b", join(folder, "debian.raw"), disk]);
  return disk;
}

async function setUpCluster(folder: string): Promise<void> {
  const registry = await startRegistry(join(folder, "registry"));
  const mirror = await startMirror(join(folder, "mirror"), join(scratchFolder(), "answers"));
  const wiring = await wire({ [PORTS.mirror]: mirror.port, [PORTS.registry]: registry.port });
  const machines = await Promise.all(
    JOINED.map(async (name) => {
      const disk = await createDisk(folder, join(folder, `${name}.qcow2`));
      return boot(folder, name, disk, wiring, { keepChanges: true });
    }),
  );
  const [server, worker] = machines;
  try {
    const initialise = `kubeadm init --config /root/kubeadm.yaml\n${KUBECTL} -n kube-system create -f /root/coredns.yaml`;
    await Promise.all([
      server.ssh(installScript("server", repositoryOf(FROM)) + initialise),
      worker.ssh(installScript("worker", repositoryOf(FROM))),
    ]);
    await worker.ssh(await until(() => server.ssh("kubeadm token create --print-join-command")));
    await until(() => server.ssh(`${KUBECTL} wait --for=condition=Ready node ${JOINED.join(" ")}`));
    await Promise.all(machines.map((machine) => machine.powerOff()));
    writeFileSync(join(folder, "joined"), "");
  } finally {
    await Promise.all([...machines.map((machine) => machine.stop()), registry.stop()]);
    mirror.stop();
  }
}
