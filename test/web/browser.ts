import axe from "axe-core";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { skips, whatIsMissing } from "../support/binaries.ts";
import { launchChromium } from "../support/chromium.ts";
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

/** In both themes, and at a phone's width, where nothing may stick out. */
export async function expectAccessible(page: Page): Promise<void> {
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
