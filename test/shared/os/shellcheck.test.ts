import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { OS_SCRIPTS } from "../../../shared/os/scripts.ts";
import { findBinary } from "../../support/binaries.ts";
import { lacks } from "../distributions/scripts/root.ts";

const FOLDER = new URL("../../../shared/os/", import.meta.url);

describe.skipIf(lacks("shellcheck"))("shellcheck", () => {
  test.each(Object.entries(OS_SCRIPTS))("passes %s", (_step, files) => {
    // Not every step uses all that the steps share.
    const input = `# shellcheck disable=SC2034,SC2329\n${files.join("\n").replace(/^# shellcheck shell=.*/gm, "")}`;
    const words = ["--norc", "--shell=busybox", "--format=tty", "-"];
    expect(spawnSync(findBinary("shellcheck"), words, { input, encoding: "utf8" })).toMatchObject({
      stdout: "",
      status: 0,
    });
  });

  test("sees every file", () => {
    const names = fs.readdirSync(FOLDER).filter((name) => name.endsWith(".sh"));
    const used = Object.values(OS_SCRIPTS).flat();
    expect(names.filter((name) => !used.includes(fs.readFileSync(new URL(name, FOLDER), "utf8")))).toEqual([]);
  });
});
