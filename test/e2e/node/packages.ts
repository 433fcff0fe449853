// Deb packages, and signed repositories of them.
import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../../support/processes.ts";
import { kubeletFiles } from "./guest-files.ts";
import { released, run } from "./tools.ts";

export interface Package {
  name: string;
  version: string;
  /** By path, a file to copy or a text. A text that starts with `#!` is made executable. */
  files: Record<string, string | { text: string }>;
}

export async function buildPackage(folder: string, { name, version, files }: Package): Promise<void> {
  const root = join(scratchFolder(), "root");
  const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: amd64\nMaintainer: fleetroll's tests\n`;
  const control = { text: `${fields}Description: ${name}\n` };
  for (const [path, source] of Object.entries({ ...files, "DEBIAN/control": control })) {
    const to = join(root, path);
    mkdirSync(dirname(to), { recursive: true });
    if (typeof source === "string") copyFileSync(source, to);
    else writeFileSync(to, source.text, { mode: source.text.startsWith("#!") ? 0o755 : 0o644 });
  }
  mkdirSync(folder, { recursive: true });
  // Not compressed, to spare an emulated processor.
  await run("dpkg-deb", ["-Znone", "--build", root, join(folder, `${name}_${version}_amd64.deb`)]);
}

/** Named, numbered and laid out as Kubernetes' own. */
export function kubernetesPackage(name: string, version: string): Package {
  const { unit, dropIn } = kubeletFiles("/usr/bin");
  const units = {
    kubelet: { "lib/systemd/system/kubelet.service": { text: unit } },
    kubeadm: { "lib/systemd/system/kubelet.service.d/10-kubeadm.conf": { text: dropIn } },
  };
  const files = { [`usr/bin/${name}`]: released(version, name), ...units[name] };
  return { name, version: `${version.slice(1)}-1.1`, files };
}

/** Below the mirror's root, as on pkgs.k8s.io. */
export function repositoryOf(version: string): string {
  return `core:/stable:/${version.replace(/\.\d+$/, "")}/deb`;
}

async function gpg(home: string, args: string[], stdin = ""): Promise<string> {
  try {
    return await run("gpg", ["--homedir", home, "--batch", "--armor", ...args], { stdin });
  } finally {
    await run("gpgconf", ["--homedir", home, "--kill", "gpg-agent"]);
  }
}

/** Gives the public key. */
export async function createSigningKey(home: string): Promise<string> {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  await gpg(home, ["--passphrase", "", "--quick-generate-key", "fleetroll's tests", "ed25519", "sign", "never"]);
  return `${await gpg(home, ["--export"])}\n`;
}

/** Indexes the packages in a folder, and signs the index. */
export async function publish(folder: string, keyHome: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  const index = `${await run("dpkg-scanpackages", ["--multiversion", "--hash", "sha256", "."], { cwd: folder })}\n`;
  writeFileSync(join(folder, "Packages"), index);
  const digest = createHash("sha256")
    .update(readFileSync(join(folder, "Packages")))
    .digest("hex");
  // A node's clock may lag, and apt refuses an index from the future.
  const date = new Date(Date.now() - 3_600_000).toUTCString();
  const release = `Date: ${date}\nSHA256:\n ${digest} ${Buffer.byteLength(index)} Packages\n`;
  writeFileSync(join(folder, "InRelease"), `${await gpg(keyHome, ["--clearsign"], release)}\n`);
}
