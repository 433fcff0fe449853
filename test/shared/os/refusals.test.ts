import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { NO_ROOT } from "../distributions/scripts/root.ts";
import { createNode } from "./node.ts";

const refusal = (words: RegExp) => ({ code: 65, lastLine: expect.stringMatching(words) });

describe.skipIf(NO_ROOT).each(["pull", "prepare"] as const)("%s", (step) => {
  test("refuses a node without a package manager, unless it has no updates to install", async () => {
    const node = createNode();
    expect(await node.step(step)).toMatchObject(refusal(/has none of apt.* set os.updates to none\.$/));
    expect(await node.step(step, { updates: "none" })).toMatchObject({ code: 0 });
  });

  test("refuses a read-only node", async () => {
    const node = createNode();
    node.standIn("/usr/bin/dnf", "");
    expect(await node.step(step, { readOnly: ["/usr"] })).toMatchObject(refusal(/\/usr is read-only/));
  });

  test("refuses a node that it could not reboot", async () => {
    const node = createNode();
    fs.rmSync(node.path("/usr/bin/systemd-run"));
    expect(await node.step(step, { updates: "none" })).toMatchObject(refusal(/no systemd.* Set os.reboot to never/));
  });

  test("hides a repository's login and token", async () => {
    const node = createNode();
    node.standIn("/usr/bin/rpm", "");
    node.standIn(
      "/usr/bin/dnf",
      'echo "Error: https://me:s3cret@one.test/a?s3cret and http://two.test/b?key=s3cret"; exit 1',
    );
    const { output, lastLine } = await node.step(step);
    expect(output).not.toContain("s3cret");
    expect(lastLine).toContain("http://two.test/b)");
  });
});
