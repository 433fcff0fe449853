import type { BrowserContextOptions, Page } from "playwright-core";
import { onTestFinished, vi } from "vitest";
import { startLocalDashboard } from "../../cli/commands/ui.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { OLD, plan, upgrade } from "../support/documents.ts";
import { type SandboxHome, useSandbox } from "../support/sandbox-pipeline.ts";
import { linkIn, useBrowser } from "./browser.ts";

export type Sandbox = Awaited<ReturnType<typeof useSandbox>>;

export const NODES = [{ name: "s1", roles: ["control-plane"], version: OLD }];
const THREE_NODES = [...NODES, { name: "w1", version: OLD }, { name: "w2", version: OLD }];
export const CANARY = { name: "canary", clusters: { matchLabels: { ring: "canary" } } };

/** Its clock starts a little behind the browser's, and moves only when the test says so. */
export function useRecentSandbox(): Promise<Sandbox> {
  return useSandbox(Date.now() - 10 * MINUTE);
}

/** Applies the Upgrade and the Plan `k3s`, with no retries, and lets it run for a while. */
export async function release({ home, world }: Sandbox, spec: object = {}, forMs = 3 * MINUTE): Promise<void> {
  await home.apply([plan("k3s"), upgrade("k3s", ["k3s"], { strategy: { retries: 0 }, ...spec })]);
  await world.runFor(forMs);
}

/** The cluster `store`, of which s1 has been upgraded, w1 has failed and w2 is untouched. */
export async function failHalfWay(sandbox: Sandbox) {
  const store = await sandbox.world.addCluster({ name: "store", nodes: THREE_NODES });
  store.script({ node: "w1", exitCode: 1 });
  await release(sandbox);
  return store;
}

/** Runs the command while the first of `store`'s nodes is being upgraded. `depot` waits in the same stage. */
export async function interruptStage(sandbox: Sandbox, command: "pause" | "abort"): Promise<void> {
  const { world, home } = sandbox;
  const job = (await world.addCluster({ name: "store", nodes: THREE_NODES })).script({ node: "s1", hold: true });
  await release(sandbox, { stages: [{ name: "all" }] }, MINUTE);
  await world.addCluster({ name: "depot", nodes: NODES });
  await home.api[command]({ upgrade: "k3s" });
  job.release();
  await world.runFor(2 * MINUTE);
}

/** Call it at the top of a file. It opens what `ui` serves, in front of a sandbox that the test still drives. */
export function useSandboxPages() {
  const open = useBrowser();
  return async ({ api }: SandboxHome, hash = "", options?: BrowserContextOptions): Promise<Page> => {
    const [stdout, stderr] = [process.stdout, process.stderr].map((out) =>
      vi.spyOn(out, "write").mockReturnValue(true),
    );
    const front = await startLocalDashboard({ api, apiForOrder: () => api }, { host: "127.0.0.1", port: 0 });
    onTestFinished(() => front.close());
    try {
      const page = await open(linkIn(stdout.mock.calls.join("\n")), options);
      await page.getByRole("button", { name: "Sign out" }).waitFor();
      if (hash) await goTo(page, hash);
      return page;
    } finally {
      for (const spy of [stdout, stderr]) spy.mockRestore();
    }
  };
}

/** With a fresh load, so that nothing on the page is from before. */
export async function goTo(page: Page, hash: string): Promise<void> {
  await page.evaluate((to) => history.pushState(null, "", to), hash);
  await page.reload();
  await page.getByRole("heading", { level: 1 }).waitFor();
}
