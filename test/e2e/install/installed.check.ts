import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { read } from "../../docs/pages.ts";
import { plan } from "../../support/documents.ts";
import { useCli, useControlPlane } from "../../support/fixtures.ts";
import { halfByDay } from "../../support/nightly.ts";
import { SERVER } from "../../support/nodes.ts";
import { scratchFolder } from "../../support/processes.ts";
import { expectFinished, flagsFor } from "../../support/run.ts";
import { useServe } from "../../support/serve.ts";
import { gitUrl, npm, packedTarball, succeed } from "./npm.ts";

const cluster = await useControlPlane();
const { packages } = JSON.parse(read("package-lock.json"));
const locked = (name) => `${name}@${packages[`node_modules/${name}`].version}`;

const APP = `
import { App, Stack } from "aws-cdk-lib";
import { Fleetroll } from "fleetroll/cdk";
const app = new App({ outdir: "out" });
new Fleetroll(new Stack(app, "Own"), "Pipeline");
app.synth();`;

const SOURCES = [
  ["the tarball of npm pack", packedTarball],
  ["a git URL", gitUrl],
];

describe.each(halfByDay(SOURCES, 0))("installed from %s,", (_, make) => {
  const prefix = scratchFolder();
  const app = scratchFolder();
  let fetched: string[];
  let fetchedForApp: Promise<string[]>;

  beforeAll(async () => {
    const source = await make();
    writeFileSync(join(app, "package.json"), "{}");
    // This is the slow one, so it goes on beside the other tests. Its own test reports its failure.
    fetchedForApp = npm(app, "install", source, locked("aws-cdk-lib"), locked("constructs"));
    fetchedForApp.catch(() => {});
    fetched = await npm(prefix, "install", "--global", `--prefix=${prefix}`, source);
  });

  function installed() {
    return Object.assign(useCli(), { command: [join(prefix, "bin/fleetroll")] });
  }

  test("the command comes without the CDK", () => {
    expect(fetched).toEqual(expect.arrayContaining(["libsql", "zod", "client-node", "client-sqs"]));
    expect(fetched.filter((name) => /cdk|constructs/.test(name))).toEqual([]);
    expect(readdirSync(prefix, { recursive: true }).filter((path) => path.endsWith("aws-cdk-lib"))).toEqual([]);
  });

  test("each bundle has its licence notices", () => {
    const dist = join(prefix, "lib/node_modules/fleetroll/dist");
    const notices = ["cdk.", "web/", "lambda/api/"].map((part) => join(dist, `${part}THIRD-PARTY-NOTICES.txt`));
    expect(notices.filter((file) => !existsSync(file))).toEqual([]);
  });

  test("demo succeeds", async () => {
    expect(await installed().json(["demo"])).toMatchObject({ code: 0, json: { phase: "Succeeded" } });
  });

  test("run upgrades a real cluster", async () => {
    await cluster.kubelet.addNodes(SERVER, "w1");
    const cli = installed();
    expect(await cli.run(["run", ...flagsFor(cli, cluster, plan("k3s"))])).toMatchObject({ code: 0 });
    await expectFinished(cluster);
  });

  test("serve has its dashboard, and all that the page names", async () => {
    const served = await useServe({ cli: installed() });
    const page = await served.ask("GET", "/", { token: null });
    expect([page.status, page.headers.get("content-type")]).toEqual([200, expect.stringContaining("text/html")]);
    const assets = [...page.text.matchAll(/(?:src|href)="\.?(\/assets\/[^"]+)"/g)].map(([, path]) => path);
    expect(assets).toContainEqual(expect.stringMatching(/\.js$/));
    for (const path of assets) {
      const { status, headers, text } = await served.ask("GET", path, { token: null });
      expect([path, status, text.length > 0]).toEqual([path, 200, true]);
      if (path.endsWith(".js")) expect(headers.get("content-type")).toContain("javascript");
    }
  });

  test("a CDK app makes a template with every function's code, and the schemas are there", async () => {
    expect(await fetchedForApp).toContain("aws-cdk-lib");
    writeFileSync(join(app, "app.mjs"), APP);
    await succeed(app, [process.execPath, "app.mjs"], { PATH: process.env.PATH, HOME: app });

    const { Resources } = JSON.parse(readFileSync(join(app, "out/Own.template.json"), "utf8"));
    const code = Object.values(Resources)
      .filter(({ Type }) => Type === "AWS::Lambda::Function")
      .map(({ Properties }) => join(app, "out", `asset.${Properties.Code.S3Key.replace(/\.zip$/, "")}`, "index.mjs"));
    expect(code.length).toBeGreaterThan(8);
    expect(code.filter((file) => !existsSync(file))).toEqual([]);
    expect(createRequire(join(app, "app.mjs"))("fleetroll/schemas/upgrade.json")).toMatchObject({ title: "Upgrade" });
  });
});
