import { gzipSync } from "node:zlib";
import pMap from "p-map";
import type { Browser } from "playwright-core";
import { sandboxWorld } from "../cli/commands/demo.ts";
import { apiFor } from "../functions/api/api.ts";
import { openHome } from "../runtime/embedded/home/home.ts";
import { createHandlerContext, startRunner } from "../runtime/embedded/pipeline.ts";
import { SandboxFleet } from "../sandbox/fleet.ts";
import { realTimeline } from "../sandbox/timeline.ts";
import { resourceSchema } from "../shared/model/resource.ts";
import { launchChromium } from "../test/support/chromium.ts";
import { Cli } from "../test/support/cli.ts";
import { OLD, plan, upgrade } from "../test/support/documents.ts";
import { eventually } from "../test/support/eventually.ts";
import { median } from "./measure.ts";
import { verdictTable } from "./report.ts";

const ROUNDS = 5;
const EARLY = 1000;

/** Leaves a home whose first stage has ended, with 200 failures, and whose second waits for approval. */
async function prepareHome(path: string, clusters: number): Promise<void> {
  const fleet = new SandboxFleet(realTimeline());
  const [home, outside] = [await openHome(path, "create"), sandboxWorld(fleet)];
  const api = apiFor(createHandlerContext(home, outside), "bench");
  const runner = startRunner(home, outside, { onError: (error) => console.error(error) });
  await pMap(
    [...Array(clusters).keys()],
    async (index) => {
      const name = `store-${String(index).padStart(5, "0")}`;
      const nodes = [{ name: "s1", roles: ["control-plane" as const], version: OLD }];
      const cluster = fleet.add({ name, nodes, jobMs: 0, history: false });
      if (index % 5 === 0) cluster.script({ exitCode: 1 });
      const labels = { ring: index < EARLY ? "early" : "production", region: `region-${index % 6}` };
      await api.importCluster({ name, labels, credential: fleet.credentialOf(name) });
    },
    { concurrency: 100 },
  );
  const stages = [
    { name: "early", clusters: { matchLabels: { ring: "early" } }, concurrency: 200, maxFailures: EARLY },
    { name: "production", approval: true },
  ];
  const documents = [plan("k3s"), upgrade("k3s", ["k3s"], { stages, strategy: { retries: 0 } })];
  await api.apply({ resources: documents.map((document) => resourceSchema.parse(document)) });
  await eventually(
    async () => (await api.status({ upgrade: "k3s", summary: true })).reason === "ApprovalNeeded",
    900_000,
  );
  await eventually(async () => (await home.store.due(Date.now(), 1)).entries.length === 0, 900_000);
  await runner.stop(5000);
  await home.close();
}

/** In a profile with an empty cache, from the start of the navigation until the frame after the one that has it all. */
async function load(
  browser: Browser,
  url: string,
  session: string,
  isUp: string,
): Promise<{ ms: number; script: number }> {
  const localStorage = [{ name: "fleetroll-session", value: session }];
  const storageState = { cookies: [], origins: [{ origin: new URL(url).origin, localStorage }] };
  const page = await browser.newPage({ storageState, viewport: { width: 1440, height: 900 } });
  const scripts: Promise<Buffer>[] = [];
  page.on("response", (response) => response.request().resourceType() === "script" && scripts.push(response.body()));
  await page.goto(url, { waitUntil: "commit" });
  const ms = await page.evaluate<number>(`(async () => {
    do await new Promise(requestAnimationFrame); while (!(${isUp}));
    await new Promise(requestAnimationFrame);
    return performance.now();
  })()`);
  const script = (await Promise.all(scripts)).reduce((sum, body) => sum + gzipSync(body).length, 0);
  await page.close();
  return { ms, script };
}

export async function dashboardReport(clusters: number): Promise<string> {
  const cli = new Cli();
  await prepareHome(cli.home, clusters);
  const serve = cli.spawn(["serve", "--listen", "127.0.0.1:0"]);
  const browser = await launchChromium();
  try {
    await serve.waitFor(/sign-in.*\n/);
    const [, origin = "", code] = /(http\S+)\/#\/sign-in\/(\S+)/.exec(serve.stdout) ?? [];
    const opened = await fetch(`${origin}/v1/sessions`, {
      method: "POST",
      headers: { authorization: `Bearer ${code}` },
    });
    const { token } = await opened.json();
    const views = {
      "The rollout, with every cell": ["", `document.querySelectorAll(".cells a").length === ${clusters}`],
      "The fleet's first rows": ["#/fleet", `document.querySelector(".clusters")`],
      "The whole fleet": [
        "#/fleet",
        `document.querySelector(".figure")?.textContent === "${clusters.toLocaleString("en")}"`,
      ],
    };
    const times: Record<string, number[]> = {};
    let script = 0;
    for (const [view, [hash, isUp = ""]] of Object.entries(views)) {
      for (let round = 0; round < ROUNDS; round++) {
        const loaded = await load(browser, `${origin}/${hash}`, token, isUp);
        times[view] = [...(times[view] ?? []), Math.round(loaded.ms)];
        script = Math.max(script, loaded.script);
      }
    }
    const first = median(Object.values(times)[0] ?? []);
    const rounds = Object.entries(times).map(([view, all]) => `${view}: ${median(all)} ms (${all.join(", ")})`);
    return `${rounds.join("\n")}\n\n${verdictTable([
      { measure: `First view of ${clusters} clusters`, value: `${first} ms`, target: "within 2 s", met: first <= 2000 },
      {
        measure: "Script, gzipped",
        value: `${(script / 1000).toFixed(0)} kB`,
        target: "at most 300 kB",
        met: script <= 300_000,
      },
    ])}`;
  } finally {
    await browser.close();
    await cli.stop();
  }
}
