import { existsSync } from "node:fs";
import { expect, it } from "vitest";
import { plan, upgrade } from "../../../support/documents.ts";
import { useServe } from "../../../support/serve.ts";

const FILE = `apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s}
spec: {concurrency: 1, nodeSelector: {}, version: v1.34.1+k3s1, upgrade: {image: rancher/k3s-upgrade}}
---
apiVersion: fleetroll/v1
kind: Upgrade
metadata: {name: stores}
spec:
  clusters: {matchExpressions: [{key: ring, operator: Exists}]}
  plans: [k3s]
  schedule:
    cron: "0 2 * * sat"
    timeZone: Europe/Berlin
  stages:
    - name: canary
      soak: 1h
`;

it("apply names a mistake with its line and stores nothing, here and through --server", async () => {
  const served = await useServe();
  const mistakes = [
    ["stages:", "stagse:", 15],
    ["Exists", "Exist", 10],
    ["0 2 * * sat", "0 25 * * sat", 13],
    ["Europe/Berlin", "Europe/Berlim", 14],
    ["1h", "1hour", 17],
    ["[k3s]", "[k4s]", 11],
  ];
  for (const [right, wrong, line] of mistakes) {
    const args = ["apply", "-f", served.cli.write("fleet.yaml", FILE.replace(right, wrong))];
    const [here, there] = await Promise.all([served.cli.run(args), served.remote(args)]);
    expect(here).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(`fleet.yaml:${line}:`) });
    expect(here.stderr).toContain(wrong.replace(/[[\]:]/g, ""));
    expect(there).toEqual(here);
  }
  for (const kind of ["plans", "upgrades", "events"]) {
    expect((await served.ask("GET", `/v1/${kind}`)).json.items).toEqual([]);
  }
  expect(await served.remote(["apply", "-f", served.cli.write("fleet.yaml", FILE)])).toMatchObject({ code: 0 });
});

it("a command is refused in the same words here and through --server", async () => {
  const served = await useServe();
  await served.apply(plan("k3s"), upgrade("stores", ["k3s"]));
  await served.until("stores", { rollout: "stores-1" });
  for (const args of [
    ["status", "store"],
    ["wait", "a/b?c#d"],
    ["explain", "edge-9/w1"],
    ["get", "clusters", "-l", "a in ("],
    ["get", "plans", ""],
    ["approve", "stores", "prod"],
    ["abort", "stores", "--rollout", "stores-7"],
    ["pause", "stores", "--reason", "x".repeat(1001)],
    ["skip", "stores", "edge-9"],
    ["delete", "secret", "ns/gone"],
    ["token", "revoke", "gone"],
  ]) {
    const [here, there] = await Promise.all([served.cli.run(args), served.remote(args)]);
    expect.soft(here, args.join(" ")).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: [^\n]*\n$/) });
    expect.soft(there).toEqual(here);
  }
  expect(existsSync(served.visitor.home)).toBe(false);
});

it("--server says what is wrong with the address or the token", async () => {
  const served = await useServe();
  const get = (env) => served.visitor.run(["get", "plans"], { env: { FLEETROLL_TOKEN: served.token, ...env } });

  expect(await get({ FLEETROLL_SERVER: `${served.url}/` })).toMatchObject({ code: 0, stderr: "No plans found.\n" });
  expect((await get({ FLEETROLL_SERVER: served.url, FLEETROLL_TOKEN: "" })).stderr).toContain("needs a token");
  expect((await get({ FLEETROLL_SERVER: new URL(served.url).host })).stderr).toContain("is not a URL");
  expect((await get({ FLEETROLL_SERVER: `${served.url}/v1` })).stderr).toContain("Check --server");
});
