import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { read } from "../../docs/pages.ts";
import { findBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { CLI_FILE } from "../../support/cli.ts";
import { useCli } from "../../support/fixtures.ts";

const UNIT = read("examples/deploy/fleetroll.service");

/** systemd only warns of most faults, so whatever it says of the unit counts. */
function complaintsAbout(unit: string): string[] {
  const file = useCli().write("fleetroll.service", unit.replace("ExecStart=fleetroll", `ExecStart=${CLI_FILE}`));
  const { status, stderr } = spawnSync(findBinary("systemd-analyze"), ["verify", "--man=no", file], {
    encoding: "utf8",
  });
  return status === 0 ? stderr.split("\n").filter((line) => line.includes("fleetroll")) : [stderr];
}

test.skipIf(skips("the systemd unit", whatIsMissing("systemd-analyze")))("systemd finds no fault in the unit", () => {
  expect(complaintsAbout(UNIT)).toEqual([]);
  expect(complaintsAbout(UNIT.replace("ProtectHome", "ProtectHom"))).toEqual([expect.stringContaining("ProtectHom")]);
});

test("its command serves, and ends well on the signal that systemd sends", async () => {
  const cli = useCli();
  const [, words] = /^ExecStart=fleetroll (.*)/m.exec(UNIT);
  const args = words.split(" ").map((word) => (word.startsWith("/") ? cli.home : word));
  const serve = cli.spawn([...args, "--listen", "127.0.0.1:0"]);
  await serve.waitFor("Listening on");
  expect(await serve.terminate()).toMatchObject({ code: 0 });
});
