import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { build } from "esbuild";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openHome } from "../../../../runtime/embedded/home/home.ts";
import { lockHolder, tryLock } from "../../../../runtime/embedded/home/lock.ts";
import { closedAfterTest, contentsOf, scratchFolder } from "../scratch.ts";
import { key } from "../store-contract.ts";

let script: string;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), "fleetroll-home-process-"));
  script = join(folder, "home-process.cjs");
  const entryPoints = [join(import.meta.dirname, "home-process.ts")];
  await build({
    entryPoints,
    outfile: script,
    bundle: true,
    platform: "node",
    external: ["libsql"],
    loader: { ".sh": "text" },
  });
  return () => rmSync(folder, { recursive: true });
});

async function start(fileBlocks = "unlimited") {
  const command = ['ulimit -f "$0" && exec "$@"', fileBlocks, process.execPath, "--expose-gc", script];
  const child = spawn("sh", ["-c", ...command], {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    env: { ...process.env, NODE_PATH: resolve(import.meta.dirname, "../../../../node_modules") },
  });
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  await once(child, "message");
  async function ask(...message) {
    child.send(message);
    const [{ result, error }] = await once(child, "message");
    if (error) throw new Error(error);
    return result;
  }
  return { pid: child.pid, ask, kill };
}

const startFour = () => Promise.all([1, 2, 3, 4].map(() => start()));

/** The count in the two items that the other process always writes together. */
async function countIn(path: string, mode: "existing" | "snapshot") {
  const home = await openHome(path, mode);
  const [a, z] = await Promise.all(["a", "z"].map(async (sort) => (await home.store.get(key(sort)))?.value.count));
  await home.close();
  expect(a).toBe(z);
  return a ?? 0;
}

describe("a home", () => {
  test("that several processes create at once has one id and one key", async () => {
    const processes = await startFour();
    for (let round = 0; round < 10; round++) {
      const path = join(scratchFolder(), "home");
      const opened = await Promise.all(processes.map(({ ask }) => ask("open", path, "create")));
      const home = await closedAfterTest(openHome(path, "existing"));
      for (const { id, sealed } of opened) {
        expect([id, await home.vault.open(sealed, { kind: "secret", name: "s" })]).toEqual([home.id, "token"]);
      }
    }
  });

  test("loses no update when several processes write", async () => {
    const path = scratchFolder();
    const work = async ({ ask }) => ask("open", path, "create").then(() => ask("increment", 25));
    await Promise.all((await startFour()).map(work));
    expect(await countIn(path, "existing")).toBe(100);
  });

  test("shows a snapshot what is only in the log, unchanged on disk, before and after kill -9", async () => {
    const path = scratchFolder();
    const writer = await start();
    await writer.ask("open", path, "create");
    await writer.ask("increment", 7);
    expect(statSync(join(path, "fleetroll.db-wal")).size).toBeGreaterThan(0);
    const before = contentsOf(path);
    expect(await countIn(path, "snapshot")).toBe(7);
    expect(contentsOf(path)).toEqual(before);
    await writer.kill();
    expect(await countIn(path, "snapshot")).toBe(7);
    expect(contentsOf(path)).toEqual(before);
    expect(await countIn(path, "existing")).toBe(7);
  });

  test("whose log has lost its index is refused by a snapshot, and recovered by any other use", async () => {
    const path = scratchFolder();
    const writer = await start();
    await writer.ask("open", path, "create");
    await writer.ask("increment", 3);
    await writer.kill();
    rmSync(join(path, "fleetroll.db-shm"));
    const before = contentsOf(path);
    await expect(openHome(path, "snapshot")).rejects.toThrow(/recovered first/);
    expect(contentsOf(path)).toEqual(before);
    expect([await countIn(path, "existing"), await countIn(path, "snapshot")]).toEqual([3, 3]);
  });

  test.each(["writes", "opens, writes and closes it"])("gives whole snapshots while a process %s", async (kind) => {
    const path = scratchFolder();
    await (await openHome(path, "create")).close();
    const { ask } = await start();
    if (kind === "writes") await ask("open", path, "existing");
    let working = true;
    const work = kind === "writes" ? ask("increment", 100, 100_000) : ask("reopenAndIncrement", path, 100);
    const finished = work.finally(() => {
      working = false;
    });
    const counts = [];
    while (working) counts.push(await nextTurn().then(() => countIn(path, "snapshot")));
    await finished;
    expect(counts).toEqual(counts.toSorted((a, b) => a - b));
    expect(await countIn(path, "snapshot")).toBe(100);
  });

  test("that cannot grow says so, and keeps what it had acknowledged", async () => {
    const path = scratchFolder();
    const writer = await start("500");
    await writer.ask("open", path, "create");
    await writer.ask("increment", 2);
    await expect(writer.ask("increment", 1, 390_000)).rejects.toThrow(/fleetroll\.db: the disk is full/);
    expect(await writer.ask("increment", 1)).toBe(3);
    await writer.kill();
    expect(await countIn(path, "existing")).toBe(3);
  });

  test("in a read-only folder says so", async () => {
    const path = scratchFolder();
    const { ask } = await start();
    await ask("dropRoot");
    chmodSync(path, 0o555);
    for (const request of [
      ["open", path, "create"],
      ["open", join(path, "below"), "create"],
      ["lock", path, "run"],
    ]) {
      await expect(ask(...request)).rejects.toThrow(/read-only.*--home/);
    }
  });
});

describe("the lock", () => {
  test("keeps other processes out, names its holder, and is freed by kill -9", async () => {
    const path = scratchFolder();
    expect([lockHolder(path), readdirSync(path)]).toEqual([undefined, []]);
    const holder = await start();
    expect(await holder.ask("lock", path, "serve")).toBe(true);
    expect(tryLock(path, "run")).toBeUndefined();
    expect(lockHolder(path)).toEqual({ pid: holder.pid, command: "serve" });
    await holder.kill();
    expect(lockHolder(path)).toBeUndefined();
    const lock = tryLock(path, "run");
    expect(lockHolder(path)).toEqual({ pid: process.pid, command: "run" });
    lock.release();
  });

  test("outlasts its holder's own checks and attempts, until it is released", async () => {
    const path = scratchFolder();
    const other = await start();
    const lock = tryLock(path, "run");
    expect([tryLock(path, "again"), lockHolder(path)?.command]).toEqual([undefined, "run"]);
    expect(await other.ask("lock", path, "serve")).toBe(false);
    lock.release();
    lock.release();
    expect(await other.ask("lock", path, "serve")).toBe(true);
  });

  test("goes to exactly one of several processes that race for it", async () => {
    const processes = await startFour();
    for (let round = 0; round < 20; round++) {
      const path = scratchFolder();
      const taken = await Promise.all(processes.map(({ ask }) => ask("lock", path, "run")));
      expect(taken.filter(Boolean)).toHaveLength(1);
    }
  });

  test("is never refused because somebody checks it", async () => {
    const path = scratchFolder();
    await (await start()).ask("lookAtLockForEver", path);
    for (let round = 0; round < 300; round++) {
      const lock = tryLock(path, "run");
      expect(lock).toBeDefined();
      lock.release();
    }
  });
});
