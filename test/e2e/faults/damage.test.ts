import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Cli } from "../../support/cli.ts";
import { filesIn } from "../../support/files.ts";
import { useCli } from "../../support/fixtures.ts";
import { alter, applyPlans, expectRefusal, SERVE } from "./commands.ts";

const PAGE = 4096;
const CORRUPT = /fleetroll\.db is corrupt.*backup/;
/** A backup does not read records by their keys, so it cannot name one. */
const DAMAGED = /(plans\/plan-30 is damaged|fleetroll\.db is corrupt).*backup|holds a record \("plan"\)/;

const original = new Cli();
await applyPlans(original, ...Array.from({ length: 60 }, (_, index) => `plan-${index}`));

function usedHome() {
  const cli = useCli();
  cpSync(original.home, cli.home, { recursive: true });
  return { cli, file: join(cli.home, "fleetroll.db") };
}

/** Calls `spoil` with the file's bytes and the place of one Plan's record in them. */
const atRecord = (spoil) => (_, file) => {
  const bytes = readFileSync(file);
  const at = bytes.indexOf('{"key":{"partition":"plans","sort":"plan-30"}');
  expect(at).toBeGreaterThan(PAGE);
  spoil(bytes, at);
  writeFileSync(file, bytes);
};
const edited = (path, value) => (cli) =>
  alter(cli, `UPDATE items SET item = json_set(item, '${path}', ${value}) WHERE part = 'plans' AND sort = 'plan-30'`);

it.each([
  ["a page of zeros", atRecord((bytes, at) => bytes.fill(0, at - (at % PAGE), at - (at % PAGE) + PAGE)), CORRUPT],
  ["a record that is not JSON", atRecord((bytes, at) => bytes.write("garbage", at)), DAMAGED],
  ["a record that is not UTF-8", atRecord((bytes, at) => bytes.fill(0xff, at, at + 8)), CORRUPT],
  ["a record of the wrong shape", edited("$.value.resource.spec", "7"), DAMAGED],
  ["a newer record", edited("$.value.format", "3"), /format 3.*Upgrade fleetroll/],
  ["nothing", (_, file) => truncateSync(file), /fleetroll\.db is empty.*backup/],
])("a database with %s in it is neither listed nor backed up, and is left as it is", async (_, spoil, remedy) => {
  const { cli, file } = usedHome();
  spoil(cli, file);
  const before = filesIn(cli.home);
  const env = { FLEETROLL_PASSPHRASE: "a passphrase that is long enough" };

  expectRefusal(await cli.run(["get", "plans"]), remedy);
  expectRefusal(await cli.run(["backup", "out"], { env }), remedy);

  expect(existsSync(join(cli.folder, "out"))).toBe(false);
  expect(filesIn(cli.home)).toEqual(before);
});

it.each([
  ["garbage", (_, file) => writeFileSync(file, "garbage ".repeat(2000)), CORRUPT],
  ["half a database", (_, file) => truncateSync(file, readFileSync(file).length / 2), CORRUPT],
  ["a newer database", (cli) => alter(cli, "PRAGMA home.user_version = 3"), /schema 3.*Upgrade fleetroll/],
])("serve does not start on %s, and leaves it as it is", async (_, spoil, remedy) => {
  const { cli, file } = usedHome();
  spoil(cli, file);
  const before = filesIn(cli.home);
  expectRefusal(await cli.run(SERVE), remedy);
  expect(filesIn(cli.home)).toEqual(before);
});

it.each(["fleetroll.db", "key"])("a pipe in place of %s is refused, and not waited on", async (name) => {
  const { cli } = usedHome();
  rmSync(join(cli.home, name));
  execFileSync("mkfifo", ["-m", "600", join(cli.home, name)]);
  expectRefusal(await cli.run(["get", "plans"]), /is not a file/);
});
