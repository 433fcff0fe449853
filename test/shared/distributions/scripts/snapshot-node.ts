// A throwaway root that stays up, so that a datastore can run in it. Its only network is its own loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { findBinary } from "../../../support/binaries.ts";
import { containerOf, createRoot, lacks, NO_ROOT, type Step } from "./root.ts";

export const NO_NODE = NO_ROOT || lacks("nsenter");
export const SNAPSHOTS = "/var/lib/fleetroll/snapshots";

const SPACES = ["--mount", "--net", "--ipc", "--uts"];
const BOOT = `set -e; ip link set lo up
  for root in "$1" "$1/host"; do mount -t proc proc "$root/proc"; mount --bind /dev/null "$root/dev/null"; done
  echo up; read -r _`;

/** Kills the script, with all that it started, once it has changed a file for the nth time. */
export const killedAfter = (nth: number) => (script: string) =>
  `: >/tmp/changes
  date() { echo 20300101T${100000 + nth}Z; }
  changed() { echo >>/tmp/changes; [ "$(wc -l </tmp/changes)" -lt ${nth} ] || kill -9 0; }
  ${["mv", "rm", "mkdir", "chmod", "sync"].map((name) => `${name}() { command ${name} "$@" && changed; }`).join("\n")}
  chroot() { command chroot "$@" && case $* in *"snapshot save"* | *VACUUM* | *" delete "*) changed ;; esac; }
  ${script}`;

export async function bootNode() {
  const root = createRoot();
  const pod = dirname(root.path("/"));
  const PATH = `/bin:${join(pod, "bin")}`;
  const alone = ["--map-root-user", ...SPACES, "--pid", "--fork", "--kill-child"];
  const init = spawn(findBinary("unshare"), [...alone, join(pod, "bin/sh"), "-c", BOOT, "sh", pod], {
    env: { PATH: join(pod, "bin") },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const down = once(init, "close");
  onTestFinished(async () => {
    init.stdin.end();
    await down;
  });
  await Promise.race([once(init.stdout, "data"), down.then(() => Promise.reject(new Error("The node did not boot")))]);

  /** Starts a program in the node's namespaces. It still sees this machine's files, until it calls chroot. */
  function start(words: string[], env = {}) {
    const enter = [`--target=${init.pid}`, "--user", "--preserve-credentials", ...SPACES];
    const processes = `--pid=/proc/${init.pid}/ns/pid_for_children`;
    const child = spawn(findBinary("nsenter"), [...enter, processes, ...words], {
      env: { ...env, PATH },
      detached: true,
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
    const done = once(child, "close").then(([code]) => ({
      code,
      output,
      lastLine: output.trimEnd().split("\n").at(-1),
    }));
    async function says(pattern: RegExp) {
      while (!pattern.test(output)) {
        const ended = await Promise.race([done, new Promise((resolve) => setTimeout(resolve, 10))]);
        if (ended && !pattern.test(output)) throw new Error(`${words.join(" ")} ended:\n${output}`);
      }
    }
    return { done, says, stdin: child.stdin, output: () => output };
  }

  const busybox = (applet: string, ...words: string[]) => [join(pod, "bin", applet), ...words];

  function run({ edit = String, ...step }: Step) {
    const { command, env } = containerOf(step);
    const [shell, option, script, ...rest] = command;
    const joined = busybox("sh", "-c", 'exec "$@" 2>&1', "sh");
    return start([...joined, ...busybox("chroot", pod, `/bin/${shell}`, option, edit(script), ...rest)], env).done;
  }

  return {
    ...root,
    start,
    /** `folder` is the node's: `/`, or a container's root. */
    startIn: (folder: string, words: string[]) => start(busybox("chroot", root.path(folder), ...words)),
    mount: (...words: string[]) => start(busybox("mount", ...words)).done,
    run,
    async snapshot(step: Partial<Step> = {}) {
      const result = await run({ ...step, part: "snapshot" });
      return { ...result, path: /^snapshot: (.*)$/.exec(result.lastLine)?.[1] };
    },
    terminationLog: () => root.read("../dev/termination-log"),
  };
}

export type Node = Awaited<ReturnType<typeof bootNode>>;
