import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { lacks } from "../../shared/distributions/scripts/root.ts";
import { findBinary } from "../../support/binaries.ts";
import type { Cli } from "../../support/cli.ts";
import { kill, spawnOwned } from "../../support/processes.ts";

export const NO_DISK = lacks("unshare", "nsenter");

const MEBIBYTES = 16;

/** Puts the home on a tmpfs that only this user's commands see. */
export async function useSmallDisk(cli: Cli) {
  mkdirSync(cli.home);
  const mount = `mount -t tmpfs -o size=${MEBIBYTES}m,mode=700 tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawnOwned(findBinary("unshare"), ["--map-root-user", "--mount", "sh", "-c", mount, cli.home], {});
  onTestFinished(() => kill(holder));
  expect(String(await Promise.race([once(holder.stdout, "data"), once(holder.stderr, "data")]))).toBe("mounted\n");
  const enter = ["--target", String(holder.pid), "--user", "--mount", "--preserve-credentials"];
  cli.launcher = [findBinary("nsenter"), ...enter];
  /** The home, as the test can reach it. */
  const path = `/proc/${holder.pid}/root${cli.home}`;
  const ballast = join(path, "ballast");
  return {
    path,
    fill: () =>
      expect(() => writeFileSync(ballast, Buffer.alloc(MEBIBYTES * 2 ** 20 + 1), { flag: "a" })).toThrow("ENOSPC"),
    free: () => rmSync(ballast),
    remount: (how: "ro" | "rw") =>
      execFileSync(findBinary("nsenter"), [...enter, "mount", "-o", `remount,bind,${how}`, cli.home]),
  };
}
