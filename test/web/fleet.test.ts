import { describe, expect, it, onTestFinished, vi } from "vitest";
import { startService } from "../../runtime/embedded/serve/service.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { NEW, OLD, plan, recipeUpgrade, upgrade } from "../support/documents.ts";
import { eventually } from "../support/eventually.ts";
import { button, confirm, expectAccessible, noBrowser, useBrowser } from "./browser.ts";
import { CANARY, NODES, useRecentSandbox } from "./sandbox-page.ts";

const open = useBrowser();

/** What `serve` runs, over simulated clusters whose time stands still once `stage` has ended. */
async function useStaged(stage) {
  const sandbox = await useRecentSandbox();
  await stage(sandbox);
  await sandbox.home.stop();
  const log = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => log.mockRestore());
  const service = await startService(sandbox.home.home, sandbox.home.outside, { host: "127.0.0.1", port: 0 }, "token");
  onTestFinished(() => service.stop());
  const page = await open(service.newLink(DAY));
  const events = async () =>
    (await sandbox.home.api.listEvents({ limit: 500 })).items.filter(({ by }) => by === "admin");
  return { ...sandbox, page, events };
}

describe.skipIf(noBrowser)("the dashboard, over a simulated fleet", () => {
  it("shows a rollback's progress", async () => {
    const { page } = await useStaged(async ({ world, home, ended }) => {
      const clusters = [];
      for (const name of ["a", "b"])
        clusters.push(await world.addCluster({ name, nodes: [{ ...NODES[0], version: "v1.34.0+k3s1" }] }));
      await home.apply([recipeUpgrade({ version: NEW })]);
      await ended("up");
      clusters[1].script({ hold: true });
      await home.api.rollback({ upgrade: "up" });
      await world.runFor(MINUTE);
    });
    await page.getByText(/^Rollback of up-1, ordered by/).waitFor();
    await page.getByText("1 of 2 clusters rolled back").waitFor();
    await expectAccessible(page);
  });

  it("holds a cluster, ends the hold, and expedites it", async () => {
    const { page, events } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "lab", nodes: NODES }, { ring: "canary" });
      for (const name of ["store-1", "store-2"]) await world.addCluster({ name, nodes: NODES }, { ring: "store" });
      await home.apply([
        plan("k3s"),
        upgrade("k3s", ["k3s"], { stages: [{ ...CANARY, soak: "1d" }, { name: "rest" }] }),
      ]);
      await world.runFor(MINUTE);
    });
    await page.getByRole("link", { name: "store-2: Pending" }).click();
    await button(page, "Hold cluster store-2").click();
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Reason").fill("<b>refit</b>");
    await dialog.getByLabel("Last day").fill("2020-01-01");
    await dialog.getByRole("button", { name: "Hold" }).click();
    await dialog.getByRole("alert").getByText("is in the past").waitFor();
    await expectAccessible(page);
    await dialog.getByLabel("Last day").fill("2099-02-01");
    await dialog.getByRole("button", { name: "Hold" }).click();
    await page.getByText("by admin: <b>refit</b>").waitFor();
    expect(await button(page, "Expedite cluster store-2 in rollout k3s-1").count()).toBe(0);
    await expectAccessible(page);

    await page.goBack();
    const onHold = page.getByRole("region", { name: "On hold" }).getByRole("link", { name: "store-2" });
    await onHold.waitFor();
    await onHold.click();
    await confirm(page, "Unhold cluster store-2");
    await confirm(page, "Expedite cluster store-2 in rollout k3s-1", "CVE");
    await page.getByText("Expedited", { exact: true }).waitFor();
    expect(await events()).toMatchObject([{ type: "Held" }, { type: "Unheld" }, { type: "Expedited", note: "CVE" }]);
  });

  it("makes one line of 200 failures with one cause, and skips only those", async () => {
    const { page, home } = await useStaged(async ({ world, home, ended }) => {
      for (let number = 100; number < 302; number++) {
        const cluster = await world.addCluster({ name: `store-${number}`, nodes: NODES });
        cluster.script(number < 300 ? { exitCode: 1 } : { keepVersion: true });
      }
      const stages = [{ name: "all", concurrency: 300, maxFailures: 300 }];
      await home.apply([
        plan("k3s"),
        upgrade("k3s", ["k3s"], { stages, strategy: { retries: 0, verifyTimeout: "5s" } }),
      ]);
      await ended("k3s");
    });
    const lines = page.getByRole("region", { name: "Needs you" }).getByRole("heading", { level: 3 });
    await lines.first().waitFor();
    expect(await lines.allTextContents()).toEqual([
      "200 clusters failed JobFailed",
      "2 clusters failed VersionMismatch",
    ]);
    await expectAccessible(page);

    const focused = () => page.evaluate("document.activeElement.ariaLabel");
    await page.getByRole("link", { name: "store-100: Failed" }).focus();
    await page.keyboard.press("ArrowRight");
    expect(await focused()).toBe("store-101: Failed, JobFailed");
    await page.keyboard.press("End");
    expect(await focused()).toBe("store-301: Failed, VersionMismatch");
    expect(await page.locator(".cells a[tabindex='0']").count()).toBe(1);

    await confirm(page, "Skip what failed with JobFailed (200 clusters)");
    await page.getByText("200 Skipped").waitFor();
    expect((await home.status("k3s")).counts).toEqual({ Skipped: 200, Failed: 2 });
  });

  it("repeats an order that was throttled and whose answer was then lost, and shows the first answer", async () => {
    const { page, events } = await useStaged(async ({ world, home }) => {
      (await world.addCluster({ name: "store", nodes: NODES })).script({ hold: true });
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"])]);
      await world.runFor(MINUTE);
    });
    const fates = [
      (route) => route.fulfill({ status: 429, body: "{}" }),
      (route) => route.fetch().then(() => route.abort("connectionreset")),
    ];
    await page.route(/\/pause\?/, (route) => fates.shift()?.(route) ?? route.continue());

    await confirm(page, "Pause Upgrade k3s");
    await page.getByText("Upgrade k3s was paused. No node starts").waitFor();
    expect({ fates, events: await events() }).toMatchObject({ fates: [], events: [{ type: "Paused" }] });
  });

  it("skips only the failures that the dialog showed, and approves no Plan that was edited under it", async () => {
    const stages = [
      { ...CANARY, concurrency: 2, maxFailures: 2 },
      { name: "production", approval: true },
    ];
    const held = [];
    const { page, home, world, events } = await useStaged(async ({ world, home }) => {
      const add = (name, labels) => world.addCluster({ name, nodes: NODES }, labels);
      (await add("first", { ring: "canary" })).script({ exitCode: 1 });
      held.push((await add("second", { ring: "canary" })).script({ exitCode: 1, hold: true }));
      await add("store");
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { stages, strategy: { retries: 0 } })]);
      await world.runFor(MINUTE);
    });
    const dialog = page.getByRole("dialog");
    await button(page, "Skip what failed with JobFailed (1 cluster)").click();
    held[0].release();
    await eventually(async () => {
      await world.runFor(10 * SECOND);
      expect((await home.status("k3s")).counts).toMatchObject({ Failed: 2 });
    });
    await dialog.getByRole("button", { name: "Skip" }).click();
    await page.getByText("Rollout k3s-1 skips cluster first.").waitFor();
    await page.getByText("1 Skipped").first().waitFor();
    expect((await home.status("k3s")).counts).toMatchObject({ Skipped: 1, Failed: 1 });

    await button(page, "Approve stage production").click();
    await home.apply([plan("k3s", { concurrency: 2 })]);
    await dialog.getByRole("button", { name: "Approve" }).click();
    await dialog.getByRole("alert").getByText("one of its Plans was edited").waitFor();
    expect(await events()).toMatchObject([{ type: "Skipped" }]);
  });

  it("asks for a person at a stage that has verified nothing, and skips it", async () => {
    const { page, events } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "store", nodes: NODES });
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { stages: [CANARY, { name: "production" }] })]);
      await world.runFor(MINUTE);
    });
    await page.getByRole("heading", { name: "Stage canary holds the next one back NothingVerified" }).waitFor();
    await confirm(page, "Skip stage canary");
    await eventually(async () => expect(await events()).toMatchObject([{ type: "Skipped", stage: "canary" }]));
  });

  it("counts a soak down, estimates the end, shows the next window, and pauses, resumes and aborts", async () => {
    const { page, events } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "lab", nodes: NODES }, { ring: "canary" });
      await world.addCluster({ name: "store", nodes: NODES });
      const start = new Date(world.timeline.now() + 5 * HOUR).toISOString().slice(11, 16);
      const spec = { windows: [{ start, duration: "1h" }] };
      const stages = [{ ...CANARY, soak: "2h" }, { name: "production" }];
      await home.apply([
        { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: "store" }, spec },
        plan("k3s"),
        upgrade("k3s", ["k3s"], { stages }),
      ]);
      await world.runUntil(async () => (await home.status("k3s")).reason === "Soaking");
    });
    await page.getByText(/^Soaking: 1h [45]\dm left$/).waitFor();
    await page.getByText(/^Ends about .*in [45]h/).waitFor();
    await page.getByRole("link", { name: "store: Pending" }).click();
    await page.getByText(/^Closed Next opens .*in 4h [45]\dm/).waitFor();
    await page.goBack();

    await confirm(page, "Pause Upgrade k3s", "looks odd");
    await confirm(page, "Resume Upgrade k3s");
    await button(page, "Abort rollout k3s-1").click();
    await button(page, "Cancel").click();
    expect((await events()).map(({ type }) => type)).toEqual(["Paused", "Resumed"]);
    await confirm(page, "Abort rollout k3s-1");
    await page.getByRole("heading", { name: "k3s Aborted" }).waitFor();
    expect(await events()).toMatchObject([{ note: "looks odd" }, {}, { type: "Aborted" }]);
  });

  it("puts an obstacle first, warns that a retry revives an abort, and keeps a failure in view while a new target waits", async () => {
    const stages = [{ name: "all", concurrency: 2, maxFailures: 1 }];
    const { page, home } = await useStaged(async ({ world, home }) => {
      (await world.addCluster({ name: "broken", nodes: NODES })).script({ exitCode: 1 });
      (await world.addCluster({ name: "locked", nodes: NODES })).setAccess("unauthorized");
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { stages, strategy: { retries: 0 } })]);
      await world.runUntil(async () => (await home.status("k3s")).counts.Failed);
    });
    const needsYou = page.getByRole("region", { name: "Needs you" });
    await needsYou.getByText("1 cluster blocked Unauthorized").waitFor();
    await confirm(page, "Abort rollout k3s-1");
    await home.apply([
      plan("k3s", { version: "v1.34.2+k3s1" }),
      upgrade("k3s", ["k3s"], { stages, schedule: { at: "2099-01-01T00:00:00Z" } }),
    ]);
    await needsYou.getByText("Left by rollout k3s-1").waitFor();
    await confirm(page, "Retry what failed with JobFailed (1 cluster)");
    await page.getByText("had been aborted, and now continues in every cluster").waitFor();
  });

  it("forecasts no end while only a silent agent is left, and shows when another was heard from", async () => {
    const { page } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "store", nodes: NODES });
      await home.api.importAgent({ name: "ship" });
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { stages: [{ name: "all", concurrency: 2 }] })]);
      await world.runUntil(async () => (await home.status("k3s")).counts.Succeeded);
    });
    await page.getByText("1 cluster blocked Unreachable").waitFor();
    await page.getByText("No end can be forecast: Unreachable").waitFor();

    const origin = new URL(page.url()).origin;
    const post = (path, token, body) =>
      fetch(origin + path, {
        method: "POST",
        headers: { authorization: `Bearer ${token}` },
        body: JSON.stringify(body),
      });
    const { token } = await (await post("/v1/agents", "token", { name: "ferry" })).json();
    await post("/v1/agents/ferry/exchange", token, { protocol: 1, version: "0.0.7", uid: "ferry", brief: true });
    await page.getByRole("link", { name: "Fleet" }).click();
    await page.getByRole("row", { name: /^ferry .* ago, by agent 0\.0\.7$/ }).waitFor();
    await page.getByRole("row", { name: /^ship .*Unreachable.* never$/ }).waitFor();
  });

  it("refuses an approval that was meant for the rollout before", async () => {
    const { page, home } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "store", nodes: NODES });
      await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { stages: [{ name: "all", approval: true }] })]);
      await world.runUntil(async () => (await home.status("k3s")).reason === "ApprovalNeeded");
    });
    await button(page, "Approve stage all").click();
    await home.apply([plan("k3s", { version: "v1.34.2+k3s1" })]);
    await page.getByText(/^Rollout k3s-2/).waitFor();
    await page.getByRole("dialog").getByRole("button", { name: "Approve" }).click();
    expect(await page.getByRole("dialog").getByRole("alert").textContent()).toContain("k3s-2");
    expect((await home.status("k3s")).stages[0].approvedBy).toBeUndefined();
  });

  it("charts versions, and keeps its filters in the address", async () => {
    const { page } = await useStaged(async ({ world, home }) => {
      await world.addCluster({ name: "berlin", nodes: [...NODES, { name: "w1", version: OLD }] }, { region: "eu" });
      await world.addCluster({ name: "lyon", nodes: [{ ...NODES[0], version: NEW }] }, { region: "eu" });
      (await world.addCluster({ name: "ohio", nodes: NODES }, { region: "us" })).takeApiAway();
      const token = `a.${btoa(JSON.stringify({ exp: (Date.now() + 3 * DAY) / 1000 }))}.c`;
      await home.api.importCluster({ name: "lyon", credential: { ...world.fleet.credentialOf("lyon"), token } });
      await world.runFor(MINUTE);
    });
    const names = page.getByRole("region", { name: "Clusters" }).getByRole("rowheader");
    const expectListed = (...expected) =>
      eventually(async () => expect(await names.allTextContents()).toEqual(expected));
    await page.getByRole("link", { name: "Fleet" }).click();
    await expectListed("ohio", "lyon", "berlin");
    const chart = await page
      .locator(".chart tr")
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    expect(chart).toEqual([
      ["Version", "eu", "us"],
      ["v1.34.1", "1", ""],
      ["v1.33.4", "2", "1"],
    ]);
    await expectAccessible(page);

    await button(page, "Unreachable 1").click();
    await expectListed("ohio");
    await button(page, "Credentials expiring 1").click();
    await expectListed("lyon");
    await button(page, "Clear filters").click();
    await page.getByRole("search").getByLabel("region").selectOption("eu");
    await expectListed("lyon", "berlin");
    await button(page, "v1.33.4").click();
    await page.reload();
    await expectListed("berlin");
    await page.getByLabel("Search").fill("<b>(");
    await page.getByText("No cluster matches").waitFor();
    await page.goto(page.url().replace(/#.*/, "#/clusters/berlyn"));
    expect(await page.getByRole("alert").textContent()).toContain("berlyn");
  });
});
