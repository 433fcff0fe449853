import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import common from "../../../../shared/distributions/common/common.sh";
import { ON_NODE } from "../../../../shared/distributions/common/going-back.ts";
import { distributionNamed } from "../../../../shared/model/distributions.ts";
import { findBinary } from "../../../support/binaries.ts";
import { lacks } from "./root.ts";

const FOLDER = new URL("../../../../shared/distributions/", import.meta.url);
const [kubeadm, k3s, rke2] = ["kubeadm", "k3s", "rke2"].map(distributionNamed);
const named = (start: string, scripts: object, shell = "busybox") =>
  Object.entries(scripts).map(([name, files]) => ({ name: `${start} ${name}`, text: files.join("\n"), shell }));

/** Each is checked whole. A file alone would not show which variables are set. */
const SCRIPTS = [
  ...named("kubeadm's", kubeadm.installer.scripts),
  ...[kubeadm, k3s].flatMap(({ name, snapshotScript, revertScripts, rollbackScripts }) => [
    ...named(`${name}'s`, { snapshot: snapshotScript, ...revertScripts }),
    ...named(`${name}'s rollback`, rollbackScripts),
  ]),
  ...named("rke2's", {
    inspection: ["DISTRIBUTION=rke2", common, ...Object.values(rke2.installer.inspections).flat()],
  }),
  ...named("the node's", ON_NODE, "dash"),
];
const code = (text: string) => text.replace(/^[ \t]*(#.*)?\n/gm, "");

describe.skipIf(lacks("shellcheck"))("shellcheck", () => {
  const check = (input: string, shell = "busybox") =>
    spawnSync(findBinary("shellcheck"), ["--norc", `--shell=${shell}`, "--format=tty", "-"], {
      input,
      encoding: "utf8",
    });

  test.each(SCRIPTS)("passes $name", ({ text, shell }) => {
    // Not every step uses all that the steps share. The timer's settings come from a file.
    const directives = `# shellcheck disable=SC2034,SC2329${shell === "dash" ? ",SC2153" : ""}\n`;
    const result = check(directives + text.replace(/^# shellcheck shell=.*/gm, ""), shell);
    expect(result.stdout).toBe("");
    expect(result.status).toBe(0);
    // One argument may have 128 KiB.
    expect(code(text).length).toBeLessThan(64 * 1024);
  });

  test("sees every file, and finds a fault", () => {
    const all = code(SCRIPTS.map(({ text }) => text).join("\n"));
    const files = fs.readdirSync(FOLDER, { recursive: true }).filter((name) => name.endsWith(".sh"));
    expect(files.filter((name) => !all.includes(code(fs.readFileSync(new URL(name, FOLDER), "utf8"))))).toEqual([]);
    expect(check("rm $1\n").stdout).toContain("SC2086");
  });
});
