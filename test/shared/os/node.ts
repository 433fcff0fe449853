// A node on which this machine's real package managers run, in a throwaway root with its own mounts and processes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { buildJob } from "../../../shared/engine/jobs/plan-job.ts";
import { osRevisions } from "../../../shared/engine/os-plan.ts";
import type { Os } from "../../../shared/model/os.ts";
import { findBinary } from "../../support/binaries.ts";
import { containerOf, createRoot } from "../distributions/scripts/root.ts";

const UNSHARE = ["--map-root-user", "--mount", "--pid", "--ipc", "--uts", "--fork", "--kill-child"];
/** The node sees this machine's /usr here, read-only. Only the programs that a test names are in its PATH. */
const MACHINE = "/machine";
const TOOLS = "env flock sh cat cp diff find grep gzip ln ls mkdir mv rm sed sleep tar touch".split(" ");

export interface Options extends Os {
  run?: string;
  /** Folders of the node that are mounted read-only. */
  readOnly?: string[];
  edit?: (script: string) => string;
  onOutput?: (soFar: string) => void;
  /** Kills the pod. */
  signal?: AbortSignal;
}

export function jobFor(
  step: "pull" | "prepare" | "upgrade",
  { run = "run-1", updates, reboot, exclude }: Options = {},
) {
  const [{ plan }] = osRevisions({ os: { updates, reboot, exclude } });
  const node = { name: "node-1", labels: {} };
  const input = { plan, version: "all", hash: "hash", node, name: "job", backoffLimit: 4, run: { id: run, from: "" } };
  return buildJob({ ...input, step });
}

export function createNode(programs: string[] = []) {
  const root = createRoot();
  const pod = root.path("/..");
  for (const folder of ["usr", "bin", "lib", "lib64"]) fs.rmSync(root.path(folder), { recursive: true, force: true });
  for (const folder of [MACHINE, "usr/bin", "usr/sbin", "boot", "var/cache", "var/log", "var/tmp"]) {
    fs.mkdirSync(root.path(folder), { recursive: true });
  }
  const link = (onNode: string, target: string) => {
    fs.mkdirSync(dirname(root.path(onNode)), { recursive: true });
    fs.symlinkSync(target, root.path(onNode));
  };
  for (const name of ["lib", "lib64", "libexec", "share"]) link(`/usr/${name}`, `${MACHINE}/${name}`);
  for (const name of ["bin", "sbin", "lib", "lib64"]) link(name, `usr/${name}`);
  link("/var/run", "/run");
  for (const name of [...TOOLS, ...programs]) {
    const file = ["/usr/bin", "/usr/sbin"].map((folder) => join(folder, name)).find(fs.existsSync);
    link(`/usr/bin/${name}`, fs.realpathSync(file).replace(/^\/usr/, MACHINE));
  }
  for (const device of ["urandom", "random"]) root.write(`/dev/${device}`, "");
  root.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
  root.write("/etc/group", "root:x:0:\n");
  root.write("/run/calls", "");
  fs.mkdirSync(root.path("/run/systemd/system"), { recursive: true });

  // The real one decides in the same way, as a node's pod is not seen to be in a chroot.
  root.standIn(
    "/usr/bin/systemctl",
    `[ "$1" != --version ] || { echo "systemd 252 (252.22)"; exit; }
    [ "$SYSTEMD_OFFLINE" != 1 ] || { echo "Running in chroot, ignoring command" >&2; exit; }
    echo "systemctl $*" >>/run/calls`,
  );
  root.standIn("/usr/bin/systemd-run", 'echo "systemd-run $*" >>/run/calls');
  root.standIn("/usr/bin/uname", "case $1 in -r) cat /run/release ;; -v) cat /run/build ;; *) echo x86_64 ;; esac");

  let boots = 0;
  /** Empties /run of the requests for a reboot, and gives the node another boot ID. */
  function boot(release = "6.1.0-18-amd64", build = "#1 SMP"): void {
    for (const name of ["reboot-required", "reboot-needed"]) fs.rmSync(root.path(`/run/${name}`), { force: true });
    root.write("/run/release", `${release}\n`);
    root.write("/run/build", `${build}\n`);
    root.write("/../boot-id", `boot-${++boots}\n`);
  }
  boot();

  async function enter(command: string[], env: object, { readOnly = [], onOutput, signal }: Options) {
    const mounts = `set -e; pod=$1; shift
      while [ "$1" != -- ]; do mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"; shift; done; shift
      mount --bind /usr "$pod/host${MACHINE}"; mount -o remount,bind,ro "$pod/host${MACHINE}"
      for root in "$pod" "$pod/host"; do mount -t proc proc "$root/proc"; mount --bind /dev/null "$root/dev/null"; done
      for device in random urandom; do mount --bind /dev/urandom "$pod/host/dev/$device"; done
      mount --bind "$pod/boot-id" "$pod/proc/sys/kernel/random/boot_id"
      mount -t tmpfs tmpfs "$pod/tmp"
      chroot "$pod" "$@" 2>&1; exit`;
    const words = [join(pod, "bin/sh"), "-c", mounts, "sh", pod, ...readOnly.map(root.path), "--", ...command];
    const child = spawn(findBinary("unshare"), [...UNSHARE, ...words], {
      env: { ...env, PATH: `/bin:${join(pod, "bin")}` },
      stdio: ["ignore", "pipe", "pipe"],
    });
    signal?.addEventListener("abort", () => child.kill("SIGKILL"));
    onTestFinished(() => void child.kill("SIGKILL"));
    let output = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        output += chunk;
        onOutput?.(output);
      });
    }
    const [code] = await once(child, "close");
    const changed = output.match(/^changed: (\d+)$/m)?.[1];
    const lastLine = output.trimEnd().split("\n").at(-1);
    return { code: code as number, output, lastLine, changed: changed && Number(changed) };
  }

  function step(name: Parameters<typeof jobFor>[0], options: Options = {}) {
    const { command, env } = containerOf({ part: "node", job: jobFor(name, options) });
    return enter(["/bin/sh", "-c", (options.edit ?? String)(command[2])], env, options);
  }

  /** Runs a command on the node, as its administrator would. */
  async function shell(command: string, options: Options = {}): Promise<string> {
    const env = ["/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root"];
    return ends(0, enter(["/bin/chroot", "/host", ...env, "sh", "-ec", command], {}, options));
  }

  const { path, write, read, has, list, standIn } = root;
  const calls = () => read("/run/calls").split("\n").filter(Boolean);
  return { path, write, read, has, list, standIn, link, boot, step, shell, calls };
}
export type Node = ReturnType<typeof createNode>;

/** Returns the output. */
export async function ends(code: number, running: Promise<{ code: number; output: string }>): Promise<string> {
  const result = await running;
  expect(result.code, result.output).toBe(code);
  return result.output;
}
