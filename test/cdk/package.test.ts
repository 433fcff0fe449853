import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { ACCESS } from "../../runtime/lambda/access.ts";
import { ROOT } from "../docs/pages.ts";
import { scratchFolder } from "./scratch.ts";

const node = (args, options) => promisify(execFile)(process.execPath, args, options);

it("cdk synth needs no credentials, and asks nothing of the network", async () => {
  let connections = 0;
  const proxy = createServer((socket) => {
    connections++;
    socket.destroy();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const url = `http://127.0.0.1:${proxy.address().port}`;
  const output = scratchFolder();

  await node(["node_modules/aws-cdk/bin/cdk", "synth", "--quiet", "--strict", "--output", output], {
    cwd: ROOT,
    env: { ...process.env, HTTPS_PROXY: url, HTTP_PROXY: url, AWS_ENDPOINT_URL: url },
  });

  const { Resources } = JSON.parse(readFileSync(join(output, "Fleetroll.template.json"), "utf8"));
  const functions = Object.values(Resources).filter(({ Type }) => Type === "AWS::Lambda::Function");
  expect(functions).toHaveLength(Object.keys(ACCESS).filter((name) => name !== "agent").length);
  expect(connections).toBe(0);
});

it("a wrong setting is one line, with no stack trace", async () => {
  const env = { ...process.env, CDK_CONTEXT_JSON: '{"fleetroll:vpcId": "mine"}', CDK_OUTDIR: scratchFolder() };
  await expect(node(["dist/cdk-app.cjs"], { cwd: ROOT, env })).rejects.toMatchObject({
    code: 1,
    stderr: "fleetroll:vpcId must be the id of a VPC.\n",
  });
});

/** A project that has installed fleetroll. */
function projectWith(files: Record<string, string>): string {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/fleetroll"), "junction");
  symlinkSync(join(ROOT, "node_modules/aws-cdk-lib"), join(cwd, "node_modules/aws-cdk-lib"), "junction");
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return cwd;
}

it("fleetroll/cdk is the same construct to import and to require, and finds its bundles", async () => {
  const cwd = projectWith({
    "required.cjs": 'module.exports = require("fleetroll/cdk");',
    "app.mjs": `
      import { App, Stack } from "aws-cdk-lib";
      import { Fleetroll } from "fleetroll/cdk";
      import required from "./required.cjs";
      const pipeline = new Fleetroll(new Stack(new App({ outdir: "out" })), "Pipeline");
      console.log(Object.keys(required).join(), pipeline instanceof required.Fleetroll);`,
  });
  expect((await node(["app.mjs"], { cwd })).stdout).toBe("Fleetroll true\n");
});

it("its types hold in both kinds of module", async () => {
  const source = `
    import { Stack } from "aws-cdk-lib";
    import { Fleetroll, type FleetrollProps } from "fleetroll/cdk";
    const props: FleetrollProps = { maxConcurrency: { "step-cluster": 100 } };
    export const arn: string = new Fleetroll(new Stack(), "Pipeline", props).key.keyArn;
    // @ts-expect-error
    new Fleetroll(new Stack(), "Wrong", { maxConcurrency: { step: 100 } });`;
  const cwd = projectWith({ "app.mts": source, "app.cts": source });
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  expect(await node([tsc, ...flags, "app.mts", "app.cts"], { cwd })).toMatchObject({ stdout: "" });
});
