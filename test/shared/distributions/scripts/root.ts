// Runs a node script as its pod would, in a throwaway root folder with its own mounts and processes.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { Inspection } from "../../../../shared/engine/jobs/node-scripts.ts";
import { buildJob } from "../../../../shared/engine/jobs/plan-job.ts";
import type { JobInput } from "../../../../shared/engine/jobs/plan-pod.ts";
import { recipeRevision } from "../../../../shared/engine/recipe-plan.ts";
import type { DistributionName } from "../../../../shared/model/distributions.ts";
import type { JobManifest } from "../../../../shared/model/job-manifest.ts";
import type { Part } from "../../../../shared/model/recipe.ts";
import { findBinary, skips, whatIsMissing } from "../../../support/binaries.ts";
import { scratchFolder } from "../../../support/processes.ts";

const UNSHARE = ["--map-root-user", "--mount", "--pid", "--ipc", "--uts", "--fork", "--kill-child"];
/** All that a script may expect of a node. The shell is not bash, and its readlink is busybox's. */
const NODE_PROGRAMS = ["env", "dash", "flock"];

/** For `describe.skipIf`. */
export function lacks(...programs: string[]): boolean {
  const isBarred = () =>
    programs.includes("unshare") && spawnSync(findBinary("unshare"), [...UNSHARE, "true"]).status !== 0;
  return skips(
    "node scripts and disks",
    whatIsMissing(...programs) ?? (isBarred() ? "user namespaces are not allowed here." : undefined),
  );
}

export const NO_ROOT = lacks("busybox", "unshare", "ldd", ...NODE_PROGRAMS);

export interface Step {
  part: Part;
  distribution?: DistributionName;
  version?: string;
  role?: "server" | "worker";
  /** The Upgrade's `kubernetes`. */
  settings?: { binaries?: string; patches?: string };
  /** For the parts `image` and `node`. */
  checks?: Inspection["checks"];
  /** Instead of the part's main step. */
  step?: "prepare";
  rollback?: true;
  /** By default the run is `run-1`, from v1.33.4, and no timer is asked for. */
  run?: Partial<JobInput["run"]>;
  /** The Job that fetches the lines of a node that has reverted. */
  reports?: boolean;
  /** Instead of all the above. */
  job?: JobManifest;
  /** Replaces some of the Job's variables. */
  env?: Record<string, string>;
  /** Folders of the node that are mounted read-only. */
  readOnly?: string[];
  /** Changes the script before it runs. */
  edit?: (script: string) => string;
  onOutput?: (soFar: string, kill: () => void) => void;
}

/** The container's command and variables, as the kubelet hands them on. */
export function containerOf({
  part,
  distribution = "kubeadm",
  version = "v1.34.3",
  role = "server",
  settings,
  checks,
  rollback,
  ...given
}: Step) {
  // No test may reach the default address. Nothing can be fetched from this one.
  const kubernetes = { version, binaries: "file:///no-mirror", ...settings };
  const { plan } = recipeRevision(
    { kubernetes },
    { distribution, part, role: "servers", version, rollback, alone: false },
  );
  const node = { name: "node-1", labels: role === "server" ? { "node-role.kubernetes.io/control-plane": "" } : {} };
  const step = given.step ?? { image: "pull", download: "pull", snapshot: "snapshot" }[part] ?? "upgrade";
  const job =
    given.job ??
    buildJob({
      plan,
      version,
      hash: "hash",
      node,
      step,
      name: "job",
      backoffLimit: 4,
      inspection: checks && { distribution, checks },
      run: { id: "run-1", from: "v1.33.4", ...given.run },
      reports: given.reports,
    });
  const [container] = job.spec.template.spec.containers;
  const fields = { "spec.nodeName": node.name, "metadata.name": "job-abcde", "metadata.uid": "uid" };
  const env: Record<string, string> = {};
  const expand = (text) =>
    text.replace(/\$\$|\$\(([^)]*)\)/g, (all, name) => (all === "$$" ? "$" : (env[name] ?? all)));
  for (const { name, value, valueFrom } of container.env) {
    env[name] = valueFrom ? fields[valueFrom.fieldRef.fieldPath] : expand(value);
  }
  return { command: [...container.command, ...(container.args ?? [])].map(expand), env };
}

let copies: string | undefined;
const libraries = new Map<string, string[]>();

/** Roots share one copy of each program, so that making a root is quick and none can touch the original. */
function lend(file: string, to: string): void {
  copies ??= scratchFolder();
  const copy = join(copies, encodeURIComponent(file));
  if (!fs.existsSync(copy)) fs.copyFileSync(file, copy);
  fs.mkdirSync(dirname(to), { recursive: true });
  if (!fs.existsSync(to)) fs.linkSync(copy, to);
}

function install(root: string, name: string, path: string): void {
  const file = findBinary(name);
  if (!file) throw new Error(`${name} was not found`);
  if (!libraries.has(file)) {
    libraries.set(file, spawnSync("ldd", [file], { encoding: "utf8" }).stdout.match(/(?<=\s)\/\S+(?= \()/g) ?? []);
  }
  lend(file, join(root, path));
  for (const library of libraries.get(file)) {
    // A library that lies beside its program is looked for beside it again.
    const system = /^\/(usr\/)?lib/.test(library);
    lend(library, join(root, system ? library : `/usr/lib/${library.split("/").at(-1)}`));
  }
}

let applets: string[] | undefined;

/** Removed when the test ends. Paths given to its methods are the node's. */
export function createRoot() {
  const pod = fs.mkdtempSync(join(tmpdir(), "fleetroll-root-"));
  onTestFinished(() => fs.rmSync(pod, { recursive: true, force: true }));
  const path = (onNode: string) => join(pod, "host", onNode);
  for (const folder of ["proc", "dev", "tmp", "run", "etc", "root", "var/lib"]) {
    for (const root of [pod, path("/")]) fs.mkdirSync(join(root, folder), { recursive: true });
  }
  for (const file of [join(pod, "dev/null"), path("/dev/null"), join(pod, "dev/termination-log")]) {
    fs.writeFileSync(file, "");
  }
  install(pod, "busybox", "/bin/busybox");
  applets ??= execFileSync(findBinary("busybox"), ["--list"], { encoding: "utf8" }).trim().split("\n");
  for (const name of applets) if (name !== "busybox") fs.symlinkSync("busybox", join(pod, "bin", name));
  for (const name of NODE_PROGRAMS) install(path("/"), name, name === "dash" ? "/bin/sh" : `/usr/bin/${name}`);
  install(path("/"), "busybox", "/usr/bin/readlink");

  function write(onNode: string, text: string | Buffer, mode = 0o644): void {
    fs.mkdirSync(dirname(path(onNode)), { recursive: true });
    fs.rmSync(path(onNode), { force: true });
    fs.writeFileSync(path(onNode), text, { mode });
  }

  async function run(step: Step) {
    const { command, env } = containerOf(step);
    const enter = `set -e; pod=$1; shift
      while [ "$1" != -- ]; do mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"; shift; done; shift
      for root in "$pod" "$pod/host"; do mount -t proc proc "$root/proc"; mount --bind /dev/null "$root/dev/null"; done
      mount -t tmpfs tmpfs "$pod/tmp"
      chroot "$pod" "$@" 2>&1; exit`;
    const script = (step.edit ?? String)(command[2]);
    const words = [
      pod,
      ...(step.readOnly ?? []).map(path),
      "--",
      `/bin/${command[0]}`,
      command[1],
      script,
      ...command.slice(3),
    ];
    const child = spawn(findBinary("unshare"), [...UNSHARE, join(pod, "bin/sh"), "-c", enter, "sh", ...words], {
      env: { ...env, ...step.env, PATH: `/bin:${join(pod, "bin")}` },
      stdio: ["ignore", "pipe", "pipe"],
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        output += chunk;
        step.onOutput?.(output, () => child.kill("SIGKILL"));
      });
    }
    const [code] = await once(child, "close");
    const terminationLog = fs.readFileSync(join(pod, "dev/termination-log"), "utf8");
    return { code: code as number, output, lastLine: output.trimEnd().split("\n").at(-1), terminationLog };
  }

  return {
    path,
    write,
    run,
    read: (onNode: string) => fs.readFileSync(path(onNode), "utf8"),
    has: (onNode: string) => fs.existsSync(path(onNode)),
    list: (onNode: string) => (fs.existsSync(path(onNode)) ? fs.readdirSync(path(onNode)).sort() : []),
    /** Gives the node a copy of one of this machine's programs, with its libraries. */
    install: (name: string, onNode = `/usr/bin/${name}`) => install(path("/"), name, onNode),
    /** Gives the node a program written in sh. */
    standIn: (onNode: string, body: string) => write(onNode, `#!/bin/sh\n${body}\n`, 0o755),
  };
}
