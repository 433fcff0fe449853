import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { findBinary } from "../../support/binaries.ts";
import { CliProcess } from "../../support/cli.ts";
import { spawnOwned } from "../../support/processes.ts";

export const FROM = "v1.32.2";
export const PATCH = "v1.32.3";
export const MINOR = "v1.33.4";
export const VERSIONS = [FROM, PATCH, MINOR];
export const PROGRAMS = ["kubeadm", "kubelet", "kubectl"];
export const CACHE = join(homedir(), ".cache/fleetroll/node");
export const TRANSCRIPT = join(CACHE, "last-run.log");
/** The Node.js of the agent's image, with its libraries. */
export const NODE_JS = join(CACHE, "../node24");

const DEBIAN_PACKAGES = {
  "qemu-system-x86_64": "qemu-system-x86",
  "qemu-img": "qemu-utils",
  "docker-registry": "docker-registry",
  "dpkg-scanpackages": "dpkg-dev",
  mmdebstrap: "mmdebstrap",
  "mkfs.ext4": "e2fsprogs",
  gpg: "gnupg",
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
  const conda = (folder: string, wanted: string) => `micromamba create -y -p ${folder} -c conda-forge ${wanted}`;
  const remedies = VERSIONS.filter((version) => !PROGRAMS.every((name) => existsSync(released(version, name)))).map(
    (version) =>
      conda(
        join(CACHE, version),
        ["server", "client"].map((part) => `kubernetes-${part}=${version.slice(1)}`).join(" "),
      ),
  );
  if (!existsSync(join(NODE_JS, "bin/node"))) remedies.push(conda(NODE_JS, "nodejs=24"));
  if (packages.length > 0) remedies.unshift(`apt-get install --no-install-recommends ${packages.join(" ")}`);
  if (remedies.length > 0) throw new Error(`Some tools are missing. To get them:\n  ${remedies.join("\n  ")}`);
}

/** Runs a program to its end, and gives what it printed. It must succeed. */
export async function run(program: string, args: string[], { stdin = "", cwd = undefined } = {}): Promise<string> {
  const child = spawnOwned(program, args, { cwd });
  child.stdin?.on("error", () => {}).end(stdin);
  const { code, stdout, stderr } = await new CliProcess(child).ended;
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}

/** Tries until `attempt` no longer throws. */
export async function until<T>(attempt: () => Promise<T>, minutes = 10): Promise<T> {
  for (const deadline = Date.now() + minutes * 60_000; ; await new Promise((resolve) => setTimeout(resolve, 3000))) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() >= deadline) throw error;
    }
  }
}

export async function timed<T>(phase: string, work: () => Promise<T>): Promise<T> {
  const start = Date.now();
  const result = await work();
  console.log(`${phase}: ${Math.round((Date.now() - start) / 1000)} s`);
  return result;
}
