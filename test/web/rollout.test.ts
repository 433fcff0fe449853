import type { Page } from "playwright-core";
import { describe, expect, it, vi } from "vitest";
import { DAY, HOUR, MINUTE } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { calendar, cluster, patchPlan, upgrade } from "../support/documents.ts";
import { eventually } from "../support/eventually.ts";
import { NIGHTLY } from "../support/nightly.ts";
import { confirm, expectAccessible, noBrowser } from "./browser.ts";
import {
  CANARY,
  failHalfWay,
  goTo,
  interruptStage,
  NODES,
  release,
  useRecentSandbox,
  useSandboxPages,
} from "./sandbox-page.ts";

const open = useSandboxPages();

function region(page: Page, name: string) {
  return page.getByRole("region", { name });
}

describe.skipIf(noBrowser)("the rollout's page", () => {
  it.each([
    ["pause", "Paused", "Paused"],
    ["abort", "Stopped", "Aborted"],
  ] as const)("shows a stage as stopped by %s, and gives the reason", async (command, state, reason) => {
    const sandbox = await useRecentSandbox();
    await interruptStage(sandbox, command);
    const page = await open(sandbox.home, "#/upgrades/k3s");
    await eventually(async () => {
      expect(await region(page, "Stages").getByRole("heading").allTextContents()).toEqual([`all ${state}`]);
      expect(await region(page, "Held up").locator("h3").allTextContents()).toEqual([`2 clusters stopped ${reason}`]);
    });
    await page.getByRole("link", { name: `store: Blocked, ${reason}` }).waitFor();
    await page.getByText(command === "pause" ? "No end can be forecast: Paused" : /^Aborted .* ago$/).waitFor();
  });

  it("asks for the approval that another Upgrade waits for", async () => {
    const sandbox = await useRecentSandbox();
    const { world, home } = sandbox;
    (await world.addCluster({ name: "store", nodes: NODES })).script({ hold: true });
    await release(sandbox);
    await home.apply([patchPlan(), upgrade("os", ["patch"], { stages: [{ name: "all", approval: true }] })]);
    await world.runFor(MINUTE);
    const page = await open(home);
    await page.getByRole("heading", { name: "k3s Running" }).waitFor();
    await region(page, "Needs you").getByRole("heading", { name: "os: Stage all waits for approval" }).waitFor();
    await confirm(page, "Approve stage all of Upgrade os");
    await page.getByText("No approval is open").waitFor();
    expect((await home.status("os")).stages[0].approvedBy).toBe("tester");
  });

  it.each([{ node: "w1" }, ...(NIGHTLY ? [{}] : [])])(
    "shows a skipped node as cordoned until it is not, after a skip of %o",
    async (what) => {
      const sandbox = await useRecentSandbox();
      const { world, home } = sandbox;
      const store = await failHalfWay(sandbox);
      await home.api.skip({ upgrade: "k3s", cluster: "store", ...what });
      await world.runFor(3 * MINUTE);
      const page = await open(home, "#/upgrades/k3s");
      expect(await region(page, "Needs you").textContent()).toMatch(/cordoned.*store\/w1/);
      await goTo(page, "#/clusters/store");
      await page.getByRole("row", { name: /^w1 .*Cordoned/ }).waitFor();

      store.uncordon("w1");
      await home.api.clusterChanged({ cluster: "store" });
      await world.runFor(MINUTE);
      await goTo(page, "#/upgrades/k3s");
      await page.getByText("No approval is open").waitFor();
    },
  );

  it("forecasts the end through a soak, an approval and a window, in the browser's zone", async () => {
    const sandbox = await useRecentSandbox();
    const { world, home } = sandbox;
    await world.addCluster({ name: "lab", nodes: NODES }, { ring: "canary" });
    await world.addCluster({ name: "store", nodes: NODES });
    const start = new Date(world.timeline.now() + 20 * HOUR).toISOString().slice(11, 16);
    await home.apply([cluster("store", { windows: [{ start, duration: "1h" }] })]);
    await release(sandbox, {
      stages: [
        { ...CANARY, soak: "6h" },
        { name: "rest", approval: true },
      ],
    });
    const page = await open(home, "", { timezoneId: "Asia/Tokyo" });

    const { end, stages, limits, assumptions } = await home.api.forecast({ upgrade: "k3s" });
    const shown = (time) => formatTime(time.replace(/:\d\d(\.\d+)?Z/, ":00Z"), "Asia/Tokyo");
    await page.getByText(`Ends no sooner than ${shown(end)}`).waitFor();
    await region(page, "Forecast").locator(".row").last().waitFor();
    const [canary, rest] = await region(page, "Forecast").locator(".row").allTextContents();
    expect(canary).toContain(`Soak until ${shown(stages[0].soakEnd)}`);
    expect(rest).toContain(`Needs approval from ${shown(stages[1].approvalAt)}Start ${shown(stages[1].start)}`);
    expect(await page.locator(".sentences li").count()).toBe(limits.length + assumptions.length);
    const box = (selector) => page.locator(selector).last().boundingBox();
    const [lane, soak, nodes] = [await box(".lane"), await box(".lane .soak"), await box(".lane .nodes")];
    expect(soak.width / lane.width).toBeCloseTo(6 / 20, 1);
    expect((nodes.x - lane.x) / lane.width).toBeCloseTo(1, 1);
    await expectAccessible(page);

    await confirm(page, "Approve stage rest");
    await page.getByText(`Ends about ${shown(end)}`).waitFor();
  });

  it("says that it waits for a freeze, until when, and that the end comes after the end of support", async () => {
    const sandbox = await useRecentSandbox();
    await sandbox.world.addCluster({ name: "store", nodes: NODES });
    const day = (ahead) => new Date(Date.now() + ahead * DAY).toISOString().slice(0, 10);
    await sandbox.home.apply([calendar("retail", { freezes: [{ name: "sale", from: day(-1), to: day(400) }] })]);
    await release(sandbox);
    const page = await open(sandbox.home, "#/upgrades/k3s");
    expect(await page.getByRole("heading", { level: 1 }).textContent()).toBe("k3s Waiting");
    await page.getByText(`Waits until ${formatTime(day(401))}`).waitFor();
    await page.getByText(new RegExp(`^Ends about \\w+ ${day(401)}`)).waitFor();
    await region(page, "Progress")
      .getByText(/end of life/)
      .waitFor();
  });

  it("says what the canaries do not cover, and what the failed clusters share", async () => {
    const sandbox = await useRecentSandbox();
    const add = (name, kernel, labels) =>
      sandbox.world.addCluster({ name, nodes: [{ ...NODES[0], shows: { kernel } }] }, labels);
    await add("lab-1", "6.8.0-45", { ring: "canary" });
    (await add("lab-2", "5.15.0-1", { ring: "canary" })).script({ exitCode: 1 });
    await add("store-1", "5.15.0-1", {});
    await add("store-2", "4.18.0-1", {});
    await release(sandbox, { stages: [CANARY, { name: "rest" }] });
    const page = await open(sandbox.home, "#/upgrades/k3s");
    expect(await region(page, "At risk").textContent()).toMatch(/clusters share.*5\.15.*do not cover.*4\.18/);
  });

  it("asks for the forecast of a large fleet only when a person does", async () => {
    const sandbox = await useRecentSandbox();
    await sandbox.world.addCluster({ name: "store", nodes: NODES });
    await release(sandbox, { stages: [{ name: "all", approval: true }] });
    const { api } = sandbox.home;
    const [status, forecast] = [api.status, vi.spyOn(api, "forecast")];
    api.status = async (input) => ({ ...(await status(input)), counts: { Pending: 1001 } });
    const page = await open(sandbox.home);
    await page.getByText("Ends no sooner than").waitFor();
    expect(forecast).not.toHaveBeenCalled();
    await region(page, "Forecast").getByRole("button").click();
    await page.getByText("What it assumes").waitFor();
  });

  it("counts no clusters, and names no earlier end, while it waits for its schedule", async () => {
    const sandbox = await useRecentSandbox();
    await sandbox.world.addCluster({ name: "store", nodes: NODES });
    const at = new Date(Date.now() + 50 * HOUR).toISOString();
    await release(sandbox, { schedule: { at } });
    const page = await open(sandbox.home, "#/upgrades/k3s");
    expect(await page.getByRole("main").textContent()).not.toContain("0 of 0");
    const end = await region(page, "Progress")
      .getByText(/^Ends about/)
      .locator("strong time")
      .getAttribute("datetime");
    expect(Date.parse(end)).toBeGreaterThan(Date.parse(at));
  });
});
