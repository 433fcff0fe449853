// The server is a stand-in: the real sqlite3 under k3s's name, with a database in WAL mode.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { findBinary } from "../../../support/binaries.ts";
import { addSystemd } from "./revert-node.ts";
import { lacks } from "./root.ts";
import { bootNode, killedAfter, NO_NODE, SNAPSHOTS } from "./snapshot-node.ts";

const SERVER = "/srv/k3s data/server";
const DATABASE = `${SERVER}/db/state.db`;
const K3S = { distribution: "k3s", version: "v1.34.3+k3s1" };
/** It changes every page, so a torn copy has rows of two revisions. */
const WRITE = "UPDATE kine SET revision = revision + 1;";

async function startServer(program = "/k3s/k3s-server") {
  const node = await bootNode();
  node.install("sqlite3", "/k3s/k3s-server");
  // A process is named after the path by which it was started, as `/proc/self/exe`.
  fs.symlinkSync("k3s-server", node.path("/k3s/exe"));
  node.write(`${SERVER}/token`, "the-token\n", 0o600);
  fs.mkdirSync(node.path(`${SERVER}/db`));
  const server = node.startIn("/", [program, "-batch", "-bail", "-init", "/dev/null", DATABASE]);
  let turn = 0;
  const run = (statements: string) => {
    server.stdin.write(`${statements}\nSELECT 'done ${++turn}.';\n`);
    return server.says(new RegExp(`done ${turn}\\.`));
  };
  await run(`.cd "${SERVER}"
    PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 8000;
    CREATE TABLE kine (id INTEGER PRIMARY KEY, revision INTEGER, value BLOB); CREATE INDEX revisions ON kine (revision);
    INSERT INTO kine SELECT value, 1, randomblob(500) FROM generate_series(1, 400);
    PRAGMA wal_checkpoint(TRUNCATE); ${WRITE}`);
  return { node, run };
}

/** Opens a copy of it, as a restore would, and gives its one revision. */
function revisionIn(node, snapshot: string): number {
  const folder = fs.mkdtempSync(node.path("/tmp/restored-"));
  fs.cpSync(node.path(snapshot), folder, { recursive: true });
  const query = "PRAGMA integrity_check; SELECT count(*), count(DISTINCT revision), max(revision) FROM kine";
  const found = execFileSync(findBinary("sqlite3"), [`${folder}/state.db`, query], { encoding: "utf8" });
  expect(found).toMatch(/^ok\n400\|1\|\d+\n$/);
  return Number(found.split("|")[2]);
}

/** Has SQL run when half of the database has been copied: the first time, or each time. */
const halfway =
  (statements: string, each = false) =>
  (script: string) =>
    `cat() {
    if [ "$1" != "/host${DATABASE}" ] || [ -e /tmp/done ]; then command cat "$@"; return; fi
    ${each ? "" : ": >/tmp/done"}
    head -c 102400 "$1"; chroot /host /k3s/k3s-server -init /dev/null "${DATABASE}" "${statements}" >/dev/null; tail -c +102401 "$1"
  }
  sleep() { :; }
  ${script}`;

describe.skipIf(NO_NODE || lacks("sqlite3"))("a snapshot of k3s's SQLite", () => {
  test("is taken for a revert, when its timer is armed", async () => {
    const { node } = await startServer();
    addSystemd(node, "k3s.service", "/usr/local/bin/k3s");
    node.standIn("/usr/local/bin/k3s", "echo k3s version v1.34.1+k3s1");
    node.write("/etc/k3s.service", "");
    const run = { from: "v1.34.1+k3s1", revert: { afterMs: 60_000, restoreSnapshot: true } };
    expect(await node.run({ ...K3S, part: "node", step: "prepare", run })).toMatchObject({ code: 0 });
    const snapshot = `${SNAPSHOTS}/${node.list(SNAPSHOTS)[0]}`;
    expect(node.read("/var/lib/fleetroll/revert/settings")).toContain(`SNAPSHOT='${snapshot}'\nDATA='/srv/k3s data'\n`);
    expect(revisionIn(node, snapshot)).toBe(2);
  });

  test("is taken of a server that runs with --log, whose name is exe", async () => {
    const { node } = await startServer("/k3s/exe");
    node.install("dash", "/k3s/k3s");
    await node.startIn("/", ["/k3s/k3s", "-c", "echo parent; read -r _"]).says(/parent/);

    expect(revisionIn(node, (await node.snapshot(K3S)).path)).toBe(2);
  });

  test.each([
    { has: "sqlite3", says: "passes SQLite's integrity check" },
    { has: "no sqlite3", says: "only the form of the copy was checked" },
  ])("is whole under a live writer, on a node with $has", async ({ has, says }) => {
    const { node, run } = await startServer();
    if (has === "sqlite3") node.install("sqlite3");
    let [revision, writing] = [2, true];
    const writer = (async () => {
      for (; writing; revision++) await run(WRITE);
    })();
    const { code, output, path } = await node.snapshot(K3S);
    writing = false;
    await writer;

    expect({ code, output }).toEqual({ code: 0, output: expect.stringContaining(says) });
    expect(revisionIn(node, path)).toBeGreaterThanOrEqual(2);
    expect(revisionIn(node, path)).toBeLessThanOrEqual(revision);
    expect(node.read(`${path}/token`)).toBe("the-token\n");
    expect(output).not.toContain("the-token");
    const modes = ["", "state.db", "token"].map((name) => fs.statSync(node.path(`${path}/${name}`)).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600, 0o600]);
  });

  const EMPTY = "PRAGMA wal_checkpoint(TRUNCATE);";
  const RESTART = `${WRITE} PRAGMA wal_checkpoint(RESTART); UPDATE kine SET value = randomblob(500) WHERE id = 400;`;
  test.each([
    { what: "a checkpoint", before: "", during: `${WRITE} PRAGMA wal_checkpoint;` },
    { what: "a log that starts over", before: "", during: RESTART },
    { what: "a log that comes and goes", before: EMPTY, during: `${WRITE} ${EMPTY}` },
  ])("is not torn by $what in the middle of the copy", async ({ before, during }) => {
    const { node, run } = await startServer();
    await run(before);
    const { path } = await node.snapshot({ ...K3S, edit: halfway(during) });
    expect(revisionIn(node, path)).toBe(3);
  });

  test("is given up if every copy could be torn", async () => {
    const { node } = await startServer();
    const result = await node.snapshot({ ...K3S, edit: halfway(RESTART, true) });
    expect(result).toMatchObject({ code: 1, lastLine: expect.stringContaining("Install sqlite3") });
    expect(node.list(SNAPSHOTS)).toEqual([]);
  });

  test.each([
    { has: "sqlite3", at: 40_960 },
    { has: "no sqlite3", at: 0 },
  ])("is not kept if it is damaged, on a node with $has", async ({ has, at }) => {
    const { node, run } = await startServer();
    if (has === "sqlite3") node.install("sqlite3");
    await run(EMPTY);
    const file = fs.openSync(node.path(DATABASE), "r+");
    fs.writeSync(file, Buffer.alloc(4096, 7), 0, 4096, at);
    fs.closeSync(file);
    expect(await node.snapshot(K3S)).toMatchObject({ code: 1, lastLine: expect.stringContaining("is damaged") });
    expect(node.list(SNAPSHOTS)).toEqual([]);
  });

  test("a kill after any change leaves only whole ones, and the server writes on", async () => {
    const { node, run } = await startServer();
    const { path } = await node.snapshot(K3S);
    for (const day of [1, 2, 3, 4]) {
      const older = `${SNAPSHOTS}/sqlite-2020010${day}T000000Z-before-v1.33.0+k3s1`;
      fs.cpSync(node.path(path), node.path(older), { recursive: true });
    }
    let kills = 0;
    while ((await node.snapshot({ ...K3S, edit: killedAfter(kills + 1) })).code === null) {
      kills++;
      await run(WRITE);
      const named = node.list(SNAPSHOTS).filter((name) => name !== ".unfinished");
      expect(named.length).toBeGreaterThanOrEqual(5);
      for (const name of named)
        expect(node.list(`${SNAPSHOTS}/${name}`)).toEqual(["state.db", "state.db-wal", "token"]);
    }
    expect(kills).toBeGreaterThan(8);
    expect(node.list(SNAPSHOTS)).toHaveLength(5);
    expect(revisionIn(node, `${SNAPSHOTS}/${node.list(SNAPSHOTS).at(-1)}`)).toBe(2 + kills);
  });
});
