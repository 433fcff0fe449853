import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { findBinary } from "../../support/binaries.ts";
import { CliProcess } from "../../support/cli.ts";
import { spawnOwned } from "../../support/processes.ts";

export const FROM = "v1.33.4";
export const TO = "v1.34.3";
export const CACHE = join(homedir(), ".cache/fleetroll/node");

const DEBIAN_PACKAGES = {
  "qemu-system-x86_64": "qemu-system-x86",
  mmdebstrap: "mmdebstrap",
  "mkfs.ext4": "e2fsprogs",
  ssh: "openssh-client",
  gcc: "gcc libc6-dev",
};

/** A program of one Kubernetes release. */
export function released(version: string, program: string): string {
  return join(CACHE, version, "bin", program);
}

/** Throws, with the commands that install whatever is missing. */
export function requireTools(): void {
  if (process.platform !== "linux" || process.arch !== "x64") throw new Error("This test needs Linux on x86-64.");
  const packages = Object.entries(DEBIAN_PACKAGES).flatMap(([program, name]) => (findBinary(program) ? [] : [name]));
  const remedies = [FROM, TO]
    .filter((version) => !["kubeadm", "kubectl"].every((program) => existsSync(released(version, program))))
    .map((version) => {
      const wanted = ["server", "client"].map((part) => `kubernetes-${part}=${version.slice(1)}`).join(" ");
      return `micromamba create -y -p ${join(CACHE, version)} -c conda-forge ${wanted}`;
    });
  if (packages.length > 0) remedies.unshift(`apt-get install --no-install-recommends ${packages.join(" ")}`);
  if (remedies.length > 0) throw new Error(`Some tools are missing. To get them:\n  ${remedies.join("\n  ")}`);
}

/** Runs a program to its end, and gives what it printed. It must succeed. */
export async function run(program: string, args: string[], stdin = ""): Promise<string> {
  const child = spawnOwned(program, args, {});
  child.stdin?.on("error", () => {}).end(stdin);
  const { code, stdout, stderr } = await new CliProcess(child).ended;
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}
