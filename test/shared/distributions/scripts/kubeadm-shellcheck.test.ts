import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { inspectionScript, scriptOf } from "../../../../shared/engine/jobs/node-scripts.ts";
import { findBinary } from "../../../support/binaries.ts";
import { lacks } from "./root.ts";

const FOLDER = new URL("../../../../shared/distributions/", import.meta.url);
const RECIPES = [
  ...["download", "snapshot", "apply", "control-plane", "kubelet"].map((part) => ({ distribution: "kubeadm", part })),
  { distribution: "k3s", part: "snapshot" },
  { distribution: "rke2", part: "inspection", checks: ["cgroups", "package"] },
];
const preambleOf = ({ checks, distribution }) => (checks ? `DISTRIBUTION=${distribution}\n` : "");
const scriptFor = (recipe) => (recipe.checks ? inspectionScript(recipe) : scriptOf({ recipe }, "upgrade"));
const code = (text: string) => text.replace(/^[ \t]*(#.*)?\n/gm, "");
const files = fs.readdirSync(FOLDER, { recursive: true }).filter((name) => name.endsWith(".sh"));
const textOf = (name: string) => fs.readFileSync(new URL(name, FOLDER), "utf8");

/** The files that make up a script, in its order. A file alone would not show which variables are set. */
function filesOf(recipe): string[] {
  const place = (name: string) => scriptFor(recipe).indexOf(code(textOf(name)));
  return files.filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b));
}

describe.skipIf(lacks("shellcheck"))("shellcheck", () => {
  const check = (input: string) =>
    spawnSync(findBinary("shellcheck"), ["--norc", "--shell=busybox", "--format=tty", "-"], {
      input,
      encoding: "utf8",
    });

  test.each(RECIPES)("passes $distribution's $part", (recipe) => {
    const text = preambleOf(recipe) + filesOf(recipe).map(textOf).join("\n");
    expect(code(text)).toBe(scriptFor(recipe));
    // Not every step uses all that the steps share.
    const directives = "# shellcheck disable=SC2034,SC2329\n";
    expect(check(directives + text.replace(/^# shellcheck shell=.*/gm, ""))).toMatchObject({ stdout: "", status: 0 });
  });

  test("sees every file, and finds a fault", () => {
    expect([...new Set(RECIPES.flatMap(filesOf))].sort()).toEqual(files.sort());
    expect(check("rm $1\n").stdout).toContain("SC2086");
  });
});
