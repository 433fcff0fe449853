import axe from "axe-core";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { skips, whatIsMissing } from "../support/binaries.ts";
import { launchChromium } from "../support/chromium.ts";
import type { Cli } from "../support/cli.ts";
import { WAIT_MS } from "../support/patience.ts";

export const noBrowser = skips("the dashboard", whatIsMissing("chromium"));

/** Call it at the top of a file. A page fails its test by an exception, a breach of the policy, or a call to another host. */
export function useBrowser(): (url: string, options?: BrowserContextOptions) => Promise<Page> {
  let launched: Promise<Browser> | undefined;
  afterAll(async () => (await launched)?.close());
  return async (url, options) => {
    launched ??= launchChromium();
    const context = await (await launched).newContext({ locale: "en-GB", timezoneId: "UTC", ...options });
    context.setDefaultTimeout(WAIT_MS);
    const page = await context.newPage();
    const complaints = [];
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("console", (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && complaints.push(line.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).port !== new URL(url).port && complaints.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      if (!new URL(url).hostname.endsWith(".test")) expect(complaints).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export function linkIn(text: string): string {
  return text.match(/https?:\S+#\/sign-in\/\S+/g).at(-1);
}

/** Runs in the page. Text is cut off if it lies outside the window, or outside a box around it that hides or scrolls. */
function findCutOffText(): string[] {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const [range, found] = [document.createRange(), []];
  while (walker.nextNode()) {
    range.selectNode(walker.currentNode);
    const text = range.getBoundingClientRect();
    for (let box = walker.currentNode.parentElement; box && text.width > 0; box = box.parentElement) {
      const { left, right } = box.getBoundingClientRect();
      const confines = box.matches("html, .card, td, th") || getComputedStyle(box).overflowX !== "visible";
      if (confines && (text.left < left - 1 || text.right > right + 1)) found.push(walker.currentNode.textContent);
    }
  }
  return found;
}

/** In both themes, and at phones' widths, where nothing may stick out or be cut off. */
export async function expectAccessible(page: Page): Promise<void> {
  for (const width of [320, 400, 768]) {
    await page.setViewportSize({ width, height: 800 });
    expect(await page.evaluate(findCutOffText), `at ${width} px`).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
  }
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["dark", 360],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations, passes } = await page.evaluate("axe.run()");
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme}: ${id}: ${html}`))).toEqual(
      [],
    );
    expect(passes.map(({ id }) => id)).toContain("color-contrast");
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
  }
}

/** In a shell, as one who has copied it from the page. */
export async function typeCommand(cli: Cli, line: string): Promise<void> {
  const launcher = cli.launcher;
  cli.launcher = ["/bin/sh", "-c", `fleetroll() { "$0" "$CLI" "$@"; }; CLI=$1; ${line}`];
  const result = await cli.run([]);
  cli.launcher = launcher;
  expect(result, line).toMatchObject({ code: 0 });
}

export function button(page: Page, name: string) {
  return page.getByRole("button", { name, exact: true });
}

export async function confirm(page: Page, order: string, reason = ""): Promise<void> {
  await button(page, order).click();
  const dialog = page.getByRole("dialog", { name: `${order}?` });
  await dialog.getByLabel("Reason").fill(reason);
  await dialog.getByRole("button", { name: order.split(" ")[0] }).click();
  await dialog.waitFor({ state: "hidden" });
}

export async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}
