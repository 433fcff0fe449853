import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { NIGHTLY } from "../../support/nightly.ts";
import { NO_ROOT } from "../distributions/scripts/root.ts";
import { AFTER, createManagedNode, LACKS, type Manager } from "./managers.ts";
import { createNode, ends, type Node } from "./node.ts";

const CHANGERS = ["chroot", "mv", "rm", "mkdir", "chmod", "sync"];
const FOLDERS = ["etc", "opt", "var"];

/** A kill leaves only what is on disk. So this copies the node around each command that can change it. */
const keepingEachState = (script: string) => `mkdir /states /host/opt 2>/dev/null
  keep() (
    cd /host
    all=$(find ${FOLDERS.join(" ")} ! -path 'var/log/*' ! -name '*-shm')
    to=/states/$({ echo $all; cat $all || true; } | md5sum | cut -c1-32)
    if command mkdir $to; then tar -c --no-recursion $all | tar -xC $to; fi
  ) </dev/null >/dev/null 2>&1
  around() { local status=0; keep; command "$@" || status=$?; keep; return $status; }
  ${CHANGERS.map((name) => `${name}() { around ${name} "$@"; }`).join("\n")}
  ${script}`;

function* eachState(node: Node, atLeast: number) {
  const states = node.list("/../states");
  expect(states.length).toBeGreaterThanOrEqual(atLeast);
  for (const state of states) {
    for (const folder of FOLDERS) fs.rmSync(node.path(folder), { recursive: true, force: true });
    fs.cpSync(node.path(`/../states/${state}`), node.path("/"), { recursive: true, verbatimSymlinks: true });
    yield state;
  }
}

describe("a kill between any two commands, and a second run", () => {
  const options = { exclude: ["db-*"] };

  for (const manager of (NIGHTLY ? ["apt", "dnf", "zypper"] : ["apt"]) as Manager[]) {
    test.skipIf(LACKS[manager])(
      `of pull and prepare with ${manager} ends as one run does`,
      async () => {
        const node = await createManagedNode(manager);
        const steps = NIGHTLY ? (["pull", "prepare"] as const) : (["prepare"] as const);
        for (const step of steps) await ends(0, node.step(step, { ...options, edit: keepingEachState }));
        for (const _state of eachState(node, 8)) {
          if (NIGHTLY) await ends(0, node.step("pull", options));
          expect(await ends(0, node.step("prepare", options))).toContain("\nchanged: 4\n");
          expect(await node.versions()).toEqual(AFTER);
          expect(node.list("/var/lib/fleetroll/os")).toEqual(["before", "lock"]);
          expect(node.has("/var/cache/fleetroll-os")).toBe(false);
        }
        expect(node.calls()).toEqual([]);
      },
      600_000,
    );
  }

  test.skipIf(NO_ROOT)("of the reboot asks for it, and for none after it", async () => {
    const node = createNode();
    await ends(0, node.step("upgrade", { edit: keepingEachState }));
    for (const _state of eachState(node, 4)) {
      node.write("/../boot-id", "boot-1\n");
      node.write("/run/calls", "");
      await ends(0, node.step("upgrade"));
      node.boot();
      await ends(0, node.step("upgrade"));
      expect(node.calls()).toHaveLength(1);
    }
  });
});
