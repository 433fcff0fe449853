import { describe, expect, it } from "vitest";
import { MINUTE } from "../../shared/time/clock.ts";
import { NEW, OLD } from "../support/documents.ts";
import { eventually } from "../support/eventually.ts";
import { expectAccessible, noBrowser } from "./browser.ts";
import { failHalfWay, goTo, NODES, release, useRecentSandbox, useSandboxPages } from "./sandbox-page.ts";

const open = useSandboxPages();

describe.skipIf(noBrowser)("nodes and their versions", () => {
  it("are listed for a cluster whose stage has not begun", async () => {
    const sandbox = await useRecentSandbox();
    const shows = { osImage: "Ubuntu 24.04.1 LTS", kernel: "6.8.0-45-generic" };
    const nodes = [...NODES, { name: "ip-10-120-34-201.eu-central-1.compute.internal", version: OLD, shows }];
    await sandbox.world.addCluster({ name: "store", nodes });
    await release(sandbox, { stages: [{ name: "all", approval: true }] });
    const page = await open(sandbox.home, "#/clusters/store");
    const rows = page.getByRole("region", { name: "Nodes" }).locator("tbody tr");
    await rows.first().waitFor();
    expect(await rows.count()).toBe(2);
    expect(await rows.last().locator("td").allTextContents()).toEqual(
      expect.arrayContaining([OLD, shows.osImage, shows.kernel]),
    );
    await expectAccessible(page);
  });

  it("are true of a cluster that failed half-way, and everything in its row finds it", async () => {
    const sandbox = await useRecentSandbox();
    await failHalfWay(sandbox);
    const name = "a-cluster-with-a-name-as-long-as-those-that-a-cloud-gives-them";
    await sandbox.world.addCluster({ name, nodes: [{ ...NODES[0], version: "v1.32.9+k3s1" }] }, { site: name });
    await sandbox.home.api.hold({ cluster: name, until: "2099-01-01" });
    await sandbox.world.runFor(MINUTE);
    const page = await open(sandbox.home, "#/fleet");
    const rows = page.getByRole("region", { name: "Clusters" }).locator("tbody tr");
    const expectListed = (expected) =>
      eventually(async () => expect(await rows.locator("th").allTextContents()).toEqual([expected]));
    await eventually(async () =>
      expect(await rows.first().locator("li").allTextContents()).toEqual([`${NEW} (1 node)`, `${OLD} (2 nodes)`]),
    );
    await expectAccessible(page);

    for (const [text, expected] of [
      [`${OLD} (2 nodes)`, "store"],
      ["Reachable Held", name],
      ["Left cordoned", "store"],
      [`site=${name}`, name],
    ]) {
      await page.getByLabel("Search").fill(text);
      await expectListed(expected);
    }
    for (const version of [NEW, encodeURIComponent(NEW), "1.34.1"]) {
      await goTo(page, `#/fleet?version=${version}`);
      await expectListed("store");
    }
  });
});
