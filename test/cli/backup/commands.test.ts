import { existsSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { writeBackup } from "../../../cli/backup/file.ts";
import { CLUSTER_TOKEN, inHome, PASSPHRASE, stateIn, userWithFleet, WITH_PASSPHRASE } from "../../support/backups.ts";
import { useCli } from "../../support/fixtures.ts";
import { useServe } from "../../support/serve.ts";
import { expectRefusal } from "../refusal.ts";

const KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234";

it("moves the whole state to another home, under that home's key", async () => {
  const [old, next] = [await userWithFleet(), useCli()];
  const file = join(old.folder, "fleet.backup");
  const counts = { clusters: 2, plans: 1, upgrades: 1, secrets: 1, tokens: 1 };
  expect(await old.json(["backup", file], WITH_PASSPHRASE)).toMatchObject({ code: 0, stderr: "", json: { counts } });
  expect(statSync(file).mode & 0o777).toBe(0o600);

  // As Windows saves it, with the letters as macOS composes them.
  writeFileSync(join(next.folder, "words"), `\ufeff${PASSPHRASE.normalize("NFD")} \r\n`, "utf16le");
  const restored = await next.run(["restore", file, "--passphrase-file", "words"]);
  expect(restored).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Restored 2 clusters, 1 Plan, 1 Upgrade"),
  });
  expect(restored.stderr).toMatch(/Everything is paused.*fleetroll resume --all/s);
  const state = await stateIn(next.home);
  expect(state).toEqual(await stateIn(old.home));
  expect(state["cluster#a/credential"].opened).toContain(CLUSTER_TOKEN);
  expect(state["settings/pipeline"]).toMatchObject({ retentionMs: 123_000_000, pause: {} });

  expectRefusal(await next.run(["restore", file], WITH_PASSPHRASE), /state in .* already/);
  expect(await stateIn(next.home)).toEqual(state);
});

it("restores into a home that has only been served, but not while it is", async () => {
  const old = await userWithFleet();
  const file = join(old.folder, "fleet.backup");
  await old.run(["backup", file], WITH_PASSPHRASE);
  const { cli, process } = await useServe({ flags: ["--retention", "48h"] });
  await cli.run(["pause", "--all"]);
  expectRefusal(await cli.run(["restore", file], WITH_PASSPHRASE), /fleetroll serve \(process \d+\) is working on/);
  await process.terminate();
  expect(await cli.run(["restore", file], WITH_PASSPHRASE)).toMatchObject({ code: 0 });
});

it("replaces only a backup, and keeps the earlier one if it fails", async () => {
  const cli = await userWithFleet();
  const [file, link] = [join(cli.folder, "fleet.backup"), join(cli.folder, "latest")];
  const notes = cli.write("notes.txt", "mine");
  expectRefusal(await cli.run(["backup", notes], WITH_PASSPHRASE), "is not a fleetroll backup, so it is left alone");
  expect(readFileSync(notes, "utf8")).toBe("mine");

  await cli.run(["backup", file], WITH_PASSPHRASE);
  const first = readFileSync(file);
  symlinkSync(file, link);
  expect(await cli.run(["backup", link], WITH_PASSPHRASE)).toMatchObject({ code: 0 });
  const second = readFileSync(file);
  expect([lstatSync(link).isSymbolicLink(), second.equals(first)]).toEqual([true, false]);

  const item = { key: { partition: "plans", sort: "new" }, revision: "r", value: { format: 3 } };
  await inHome(cli.home, ({ store }) => store.transact([{ type: "put", item, expect: "any" }]));
  expectRefusal(await cli.run(["backup", file], WITH_PASSPHRASE), "format 3, which only a newer fleetroll can read");
  expect(readFileSync(file).equals(second)).toBe(true);
  expect(readdirSync(cli.folder).filter((name) => name.endsWith(".part"))).toEqual([]);
});

it("makes no home from a backup whose last record is of a newer fleetroll", async () => {
  const cli = useCli();
  const token = { name: "ci", role: "viewer", hash: "h", createdAt: 0, createdBy: "x" };
  for (const [last, words] of [
    [{ kind: "token", value: { ...token, format: 3 } }, "format 3, which only a newer fleetroll"],
    [{ kind: "agent", value: { format: 1 } }, 'a record ("agent") that this fleetroll cannot read'],
  ]) {
    async function* lines() {
      for (const line of [{ madeAt: 0, version: "9" }, { kind: "token", value: { ...token, format: 1 } }, last])
        yield JSON.stringify(line);
    }
    await writeBackup(join(cli.folder, "newer"), PASSPHRASE, lines());
    expectRefusal(await cli.run(["restore", "newer"], WITH_PASSPHRASE), words);
    expect(existsSync(cli.home)).toBe(false);
  }
});

it("says what is wrong with its flags, its files or its passphrase", async () => {
  const cli = useCli();
  await inHome(cli.home, async () => {});
  cli.write("two", "one\ntwo\n");
  writeFileSync(join(cli.folder, "latin"), "grüne", "latin1");
  for (const [args, env, words] of [
    [["backup", "f", "--server", "http://127.0.0.1:1"], {}, /not work through --server.*--home.*--table and --key/],
    [["restore", "f"], { FLEETROLL_SERVER: "http://127.0.0.1:1" }, "not work through FLEETROLL_SERVER"],
    [["backup", "f", "--table", "state"], {}, "both --table and --key"],
    [["backup", "f", "--table", "state", "--key", "1234"], {}, "not a KMS key's ARN"],
    [["backup", "f", "--table", "state", "--key", KEY, "--home", "h"], {}, "two pipelines"],
    [["backup", "f", "--home", "typo"], {}, "no fleetroll state"],
    [["backup", "gone/f"], {}, "no such file or folder"],
    [["backup", "."], {}, "not a plain file"],
    [["restore", "-"], {}, "does not go through a pipe"],
    [["restore", "two"], {}, "not a fleetroll backup"],
    [["backup", "f"], {}, "no terminal to ask on"],
    [["backup", "f"], { FLEETROLL_PASSPHRASE: "" }, "FLEETROLL_PASSPHRASE is empty"],
    [["backup", "f", "--passphrase-file", "two"], {}, "several lines"],
    [["backup", "f", "--passphrase-file", "latin"], {}, "not text in UTF-8"],
    [["backup", "f", "--passphrase-file", "hunter2"], {}, /^(?!.*hunter2).*no such file/],
  ]) {
    expectRefusal(await cli.run(args, { env }), words);
  }
  expect(existsSync(join(cli.folder, "f"))).toBe(false);
});
