import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { failureLog } from "../../../runtime/embedded/serve/telemetry.ts";
import { HomeFault } from "../../../shared/adapters/sqlite/faults.ts";
import { filesIn } from "../../support/files.ts";
import { useCli } from "../../support/fixtures.ts";
import { listed } from "../../support/serve.ts";
import { applyPlans, expectRefusal, namesIn, SERVE } from "./commands.ts";
import { NO_DISK, useSmallDisk } from "./small-disk.ts";

describe.skipIf(NO_DISK)("a home", () => {
  it("cannot be made on a full disk, and can once there is room", async () => {
    const cli = useCli();
    const disk = await useSmallDisk(cli);
    disk.fill();
    expectRefusal(await cli.run(SERVE), /fleetroll\.db: the disk is full/);

    disk.free();
    expect(await applyPlans(cli, "first")).toMatchObject({ code: 0 });
    disk.fill();
    expectRefusal(await applyPlans(cli, "second"), /fleetroll\.db: the disk is full/);

    disk.free();
    expect(namesIn(await listed(cli, "plans"))).toEqual(["first"]);
  });

  it("on a read-only mount is refused, and left as it is", async () => {
    const cli = useCli();
    const disk = await useSmallDisk(cli);
    await applyPlans(cli, "first");
    const before = filesIn(disk.path);
    disk.remount("ro");

    for (const args of [SERVE, ["get", "plans"], [...SERVE, "--home", join(cli.home, "new/home")]]) {
      expectRefusal(await cli.run(args), /read-only.*--home/);
    }

    expect(filesIn(disk.path)).toEqual(before);
    disk.remount("rw");
    expect(namesIn(await listed(cli, "plans"))).toEqual(["first"]);
  });
});

it("a home that no folder can be made for is refused", async () => {
  const cli = useCli();
  symlinkSync("nowhere", join(cli.folder, "dangling"));
  const homes = ["dangling/a/b", ...(process.platform === "linux" ? ["/proc/x/y"] : [])];
  for (const home of homes) expectRefusal(await cli.run([...SERVE, "--home", home]), /not a folder.*--home/);
});

it("serve logs a failure once a minute, and a fault of the home once for all that meet it", () => {
  let now = 0;
  const lines = [];
  const logFailure = failureLog({ now: () => now }, (_, message, fields) => lines.push({ message, ...fields }));
  for (now of [0, 1000, 59_999, 60_000]) {
    for (const cluster of ["a", "b"]) {
      logFailure("Failed", new HomeFault("full"), { cluster });
      if (now < 60_000) logFailure("Failed", new Error("other"), { cluster });
    }
  }
  expect(lines).toEqual([
    { message: "Failed: full", cluster: "a" },
    { message: "Failed: other", cluster: "a" },
    { message: "Failed: other", cluster: "b" },
    { message: "Failed: full", cluster: "a", repeats: 5 },
  ]);
});
