import type { Page } from "playwright-core";
import { describe, expect, it } from "vitest";
import { MINUTE } from "../../shared/time/clock.ts";
import { NEW, NEWER, OLD_MEMBER, plan, recipeUpgrade, upgrade } from "../support/documents.ts";
import { NIGHTLY } from "../support/nightly.ts";
import { button, noBrowser } from "./browser.ts";
import {
  CANARY,
  failHalfWay,
  goTo,
  interruptStage,
  NODES,
  release,
  type Sandbox,
  useRecentSandbox,
  useSandboxPages,
} from "./sandbox-page.ts";

const open = useSandboxPages();
const K3S = { upgrade: "k3s" };

function afterFailure(then: (sandbox: Sandbox) => Promise<unknown>) {
  return async (sandbox: Sandbox) => {
    await failHalfWay(sandbox);
    await then(sandbox);
  };
}

function beforeApproval(then?: (sandbox: Sandbox) => Promise<unknown>) {
  return async (sandbox: Sandbox) => {
    await sandbox.world.addCluster({ name: "store", nodes: NODES });
    await release(sandbox, { stages: [CANARY, { name: "rest", approval: true }] });
    await then?.(sandbox);
  };
}

/** How to reach each state, and the commands for the Upgrade k3s and for the cluster `store` in it. */
const STATES: Record<string, [stage: (sandbox: Sandbox) => Promise<unknown>, ofUpgrade: string, ofCluster: string]> = {
  "before an approval": [beforeApproval(), "pause, abort, skip canary, approve rest", "hold, skip, expedite"],
  "under pause --all": [
    beforeApproval(({ home }) => home.api.pauseAll({})),
    "abort, skip canary, approve rest",
    "hold, skip",
  ],
  "with the cluster held": [
    beforeApproval(({ home }) => home.api.hold({ cluster: "store", until: "2099-01-01" })),
    "pause, abort, approve rest",
    "unhold",
  ],
  "paused in mid-stage": [
    (sandbox) => interruptStage(sandbox, "pause"),
    "resume, abort",
    "hold, skip, skip w1, skip w2",
  ],
  "aborted in mid-stage": [(sandbox) => interruptStage(sandbox, "abort"), "pause, retry", "hold"],
  "after a failure": [
    failHalfWay,
    "pause, retry, retry JobFailed, skip JobFailed",
    "hold, retry, skip, retry w1, skip w1",
  ],
  "with the node skipped": [
    afterFailure(({ home }) => home.api.skip({ ...K3S, cluster: "store", node: "w1" })),
    "pause",
    "hold, retry w1",
  ],
  "with the cluster skipped": [
    afterFailure(({ home }) => home.api.skip({ ...K3S, cluster: "store" })),
    "pause",
    "hold, retry",
  ],
  "with the Upgrade deleted": [
    afterFailure(({ home }) => home.api.delete({ kind: "upgrades", name: "k3s" })),
    "",
    "hold",
  ],
  "with the cluster no longer selected": [
    afterFailure(({ home }) => home.apply([upgrade("k3s", ["k3s"], { clusters: CANARY.clusters })])),
    "pause, retry",
    "hold",
  ],
  "while a new target waits for its schedule": [
    afterFailure(({ home }) =>
      home.apply([
        plan("k3s", { version: NEWER }),
        upgrade("k3s", ["k3s"], { schedule: { at: "2099-01-01T00:00:00Z" } }),
      ]),
    ),
    "pause, retry JobFailed, skip JobFailed",
    "hold, retry, skip, retry w1, skip w1",
  ],
  "in a rollback": [
    async ({ world, home, ended }) => {
      const store = await world.addCluster({ name: "store", nodes: [{ ...NODES[0], version: OLD_MEMBER }] });
      await home.apply([recipeUpgrade({ version: NEW }, {}, "k3s")]);
      await ended("k3s");
      store.script({ hold: true });
      await home.api.rollback(K3S);
    },
    "pause, abort",
    "hold, skip, skip s1",
  ],
};

async function stage(state: string): Promise<Sandbox> {
  const sandbox = await useRecentSandbox();
  await STATES[state][0](sandbox);
  await sandbox.world.runFor(2 * MINUTE);
  return sandbox;
}

async function countOrders({ home }: Sandbox): Promise<number> {
  return (await home.api.listEvents({ limit: 500 })).items.filter(({ by }) => by === "tester").length;
}

describe("listCommands", () => {
  it.each(Object.keys(STATES))("lists only what is then carried out, %s", async (state) => {
    const { api } = (await stage(state)).home;
    const lists = [(await api.listCommands(K3S)).items, (await api.listCommands({ cluster: "store" })).items];
    const words = lists.map((items) =>
      items.map(({ operation, stage, node, failedWith }) => [operation, stage ?? node ?? failedWith].join(" ").trim()),
    );
    expect(words.map((each) => each.join(", "))).toEqual(STATES[state].slice(1));

    for (const { operation, ...input } of lists.flat()) {
      const sandbox = await stage(state);
      const before = await countOrders(sandbox);
      await sandbox.home.api[operation](operation === "hold" ? { ...input, until: "2099-01-01" } : input);
      expect(await countOrders(sandbox), `${operation} ${JSON.stringify(input)}`).toBe(before + 1);
    }
  });
});

function commandsOn(page: Page): Promise<string[]> {
  return page.locator("main button[aria-label]").evaluateAll((buttons) => buttons.map(({ ariaLabel }) => ariaLabel));
}

/** Presses each button once, also those that appear on the way. The last goes first, so that few are lost to an abort. */
async function pressEverything(page: Page, sandbox: Sandbox, hash: string): Promise<number> {
  const pressed = new Set<string>();
  for (;;) {
    await goTo(page, hash);
    const name = (await commandsOn(page)).findLast((each) => !pressed.has(each));
    if (name === undefined) return pressed.size;
    pressed.add(name);
    const before = await countOrders(sandbox);
    await button(page, name).click();
    if (name.startsWith("Hold")) await page.getByLabel("Last day").fill("2099-01-01");
    await page.getByRole("dialog").getByRole("button").last().click();
    const outcome = await page.locator(".receipt p, dialog [role=alert]").first().textContent();
    expect(await countOrders(sandbox), `${name}: ${outcome}`).toBe(before + 1);
    await sandbox.world.runFor(MINUTE);
  }
}

describe.skipIf(noBrowser)("the dashboard's buttons", () => {
  const PAGES = ["#/upgrades/k3s", "#/clusters/store"];

  it.each([
    ["under pause --all", ["Abort rollout k3s-1", "Approve stage rest", "Hold cluster store", "Skip cluster store"]],
    ["with the Upgrade deleted", ["Hold cluster store"]],
    ["with the cluster skipped", ["Pause Upgrade k3s", "Hold cluster store", "Retry cluster store"]],
  ])("are only those that work, %s", async (state, expected) => {
    const page = await open((await stage(state)).home);
    const shown = [];
    for (const hash of PAGES) shown.push(...(await goTo(page, hash).then(() => commandsOn(page))));
    expect(shown).toEqual(expected);
  });

  const everywhere = Object.keys(STATES).flatMap((state) => PAGES.map((hash) => [state, hash]));
  it.each(NIGHTLY ? everywhere : [["after a failure", PAGES[1]]])("all work, %s, on %s", async (state, hash) => {
    const sandbox = await stage(state);
    const pressed = await pressEverything(await open(sandbox.home), sandbox, hash);
    expect(pressed > 0).toBe(STATES[state][1 + PAGES.indexOf(hash)] !== "");
  });

  it("leave no dialog open after Back", async () => {
    const page = await open((await stage("after a failure")).home);
    await page.getByRole("link", { name: "store: Failed" }).click();
    await button(page, "Skip cluster store").click();
    await page.getByRole("dialog").waitFor();
    await page.goBack();
    await page.getByRole("heading", { name: "Needs you" }).waitFor();
    expect(await page.locator("dialog").count()).toBe(0);
  });
});
