import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { homePath, memoryHome, openHome } from "../../../../runtime/embedded/home/home.ts";
import { connect } from "../../../../shared/adapters/sqlite/connection.ts";
import { UserError } from "../../../../shared/errors.ts";
import { systemClock } from "../../../../shared/time/clock.ts";
import { bodies } from "../../../shared/adapters/queue-contract.ts";
import { closedAfterTest, contentsOf, scratchFolder } from "../../../shared/adapters/scratch.ts";
import { put, sortKeys } from "../../../shared/adapters/store-contract.ts";

const binding = { kind: "secret", name: "s" } as const;

async function usedHome() {
  const path = join(scratchFolder(), "state", "home");
  const home = await openHome(path, "create");
  await home.store.transact([put("a")]);
  await home.queue.send([{ queue: "one", body: "m" }]);
  const sealed = await home.vault.seal("token", binding);
  await home.close();
  return { path, id: home.id, sealed };
}

test("the home is the flag, else FLEETROLL_HOME, else the XDG state folder", () => {
  const env = { FLEETROLL_HOME: "/env", XDG_STATE_HOME: "/xdg", HOME: "/me" };
  expect(homePath("here", env)).toBe(resolve("here"));
  expect(homePath(undefined, env)).toBe("/env");
  expect(homePath(undefined, { ...env, FLEETROLL_HOME: "" })).toBe("/xdg/fleetroll");
  expect(homePath(undefined, { XDG_STATE_HOME: "relative", HOME: "/me" })).toBe("/me/.local/state/fleetroll");
  expect(() => homePath("", env)).toThrow(/--home is empty/);
});

test("a new home is its owner's alone, and has an id of its own", async () => {
  const path = join(scratchFolder(), "home");
  const home = await closedAfterTest(openHome(path, "create"));
  expect(statSync(path).mode & 0o777).toBe(0o700);
  expect(new Set(readdirSync(path).map((name) => statSync(join(path, name)).mode & 0o777))).toEqual(new Set([0o600]));
  expect(home.id).not.toBe((await usedHome()).id);
});

test.each(["create", "existing", "snapshot"] as const)("%s finds the id, key, table and queue again", async (mode) => {
  const { path, id, sealed } = await usedHome();
  const home = await closedAfterTest(openHome(path, mode));
  expect(home.id).toBe(id);
  expect(await home.vault.open(sealed, binding)).toBe("token");
  expect([await sortKeys(home.store), await bodies(home.queue)]).toEqual([["a"], ["m"]]);
});

test("a missing home is not made by reading it", async () => {
  const path = join(scratchFolder(), "home");
  await expect(openHome(path, "existing")).rejects.toMatchObject({
    code: "not-found",
    message: expect.stringContaining("Start with `fleetroll run` or `fleetroll import`"),
  });
  const { store } = await closedAfterTest(openHome(path, "snapshot"));
  expect([await store.transact([put("a")]), existsSync(path)]).toEqual([true, false]);
});

test("writing to a snapshot changes nothing on disk", async () => {
  const { path } = await usedHome();
  const before = contentsOf(path);
  const home = await openHome(path, "snapshot");
  await home.store.transact([put("b")]);
  expect(await sortKeys(home.store)).toEqual(["a", "b"]);
  await home.close();
  expect(contentsOf(path)).toEqual(before);
});

test("homes in memory share nothing", async () => {
  const [one, two] = await Promise.all([1, 2].map(() => closedAfterTest(memoryHome(systemClock))));
  await one.store.transact([put("a")]);
  expect([await sortKeys(one.store), await sortKeys(two.store)]).toEqual([["a"], []]);
});

describe.each(["create", "existing", "snapshot"] as const)("%s", (mode) => {
  const alter = (statement: string) => (path: string) => {
    const connection = connect(join(path, "fleetroll.db"));
    connection.script(statement);
    connection.close();
  };
  const overwrite = (name: string, text: string) => (path: string) => writeFileSync(join(path, name), text);
  const cutShort = (path: string) => {
    const file = join(path, "fleetroll.db");
    writeFileSync(file, readFileSync(file).subarray(0, 6000));
  };

  test.each([
    ["a newer database", alter("PRAGMA home.user_version = 99"), /newer fleetroll \(schema 99.*Upgrade fleetroll/],
    ["another program's database", alter("PRAGMA home.application_id = 7"), /another program's/],
    ["a file that is no database", overwrite("fleetroll.db", "x".repeat(9000)), /fleetroll\.db is corrupt.*backup/],
    ["a database that was cut short", cutShort, /fleetroll\.db is corrupt.*backup/],
    ["a key that others can read", (path) => chmodSync(join(path, "key"), 0o640), /chmod 600/],
    ["a missing key", (path) => rmSync(join(path, "key")), /key is missing.*backup/],
    ["a damaged key", overwrite("key", "abc"), /key is damaged.*backup/],
    ["another home's key", overwrite("key", randomBytes(32).toString("base64")), /key is not the one.*backup/],
  ])("refuses %s with its remedy, and leaves the files as they are", async (_, spoil, remedy) => {
    const { path } = await usedHome();
    spoil(path);
    const before = contentsOf(path);
    const error = await openHome(path, mode).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(remedy);
    expect({ ...contentsOf(path), ".": 0 }).toEqual({ ...before, ".": 0 });
  });

  test("refuses a file in place of the folder", async () => {
    const path = join(scratchFolder(), "file");
    writeFileSync(path, "");
    await expect(openHome(path, mode)).rejects.toThrow(/is not a folder.*--home/);
  });
});
