import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../../support/processes.ts";
import { guestFiles, NODE } from "./guest-files.ts";
import { writeImages } from "./images.ts";
import { boot } from "./machine.ts";
import { CACHE, FROM, released, run, TO } from "./tools.ts";

const PACKAGES = [
  "systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,linux-image-cloud-amd64,openssh-server,curl",
  "containerd,runc,containernetworking-plugins,iptables,conntrack,ethtool",
].join(",");

/** The folder of a guest on which `kubeadm init` has run. It is built once for each set of files and versions. */
export async function provideDisk(): Promise<string> {
  const files = await guestFiles();
  const digest = createHash("sha256").update(JSON.stringify([files, PACKAGES, TO]));
  const folder = join(CACHE, `disk-${digest.digest("hex").slice(0, 12)}`);
  if (existsSync(folder)) return folder;
  if (process.getuid?.() !== 0) throw new Error("Building the guest's disk needs root, which must own its files.");

  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true, mode: 0o700 });
  await installDebian(draft, files);
  await initialise(draft);
  renameSync(draft, folder);
  return folder;
}

async function installDebian(folder: string, files: Record<string, string>): Promise<void> {
  const root = join(scratchFolder(), "root");
  await run("mmdebstrap", ["--variant=apt", "--skip=chroot/mount", `--include=${PACKAGES}`, "bookworm", root]);
  await writeImages(join(root, "root/images"));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    // It may be a link, which would lead out of the guest's root.
    rmSync(join(root, path), { force: true });
    writeFileSync(join(root, path), text);
  }
  for (const program of ["kubeadm", "kubelet", "kubectl"]) {
    copyFileSync(released(FROM, program), join(root, "usr/local/bin", program));
  }
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", NODE, "-f", join(folder, "key")]);
  mkdirSync(join(root, "root/.ssh"), { recursive: true, mode: 0o700 });
  copyFileSync(join(folder, "key.pub"), join(root, "root/.ssh/authorized_keys"));
  await run("chroot", [root, "systemctl", "enable", "kubelet", "systemd-networkd"]);

  for (const name of ["vmlinuz", "initrd.img"]) copyFileSync(join(root, name), join(folder, name));
  await run("mkfs.ext4", ["-q", "-d", root, join(folder, "disk.raw"), "12G"]);
}

async function initialise(folder: string): Promise<void> {
  const machine = await boot(folder, { keepChanges: true });
  try {
    await machine.ssh("sh /root/first-boot.sh");
    const ready = `kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for=condition=Ready node/${NODE}`;
    await machine.until(() => machine.ssh(ready));
    await machine.powerOff();
  } finally {
    await machine.stop();
  }
}
