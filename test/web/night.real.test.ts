import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { NEW, plan, upgrade } from "../support/documents.ts";
import { useControlPlane, writeKubeconfig } from "../support/fixtures.ts";
import { SERVER } from "../support/nodes.ts";
import { useServe } from "../support/serve.ts";
import { button, confirm, expectAccessible, linkIn, noBrowser, signIn, typeCommand, useBrowser } from "./browser.ts";

const cluster = await useControlPlane();
const open = useBrowser();
const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;

describe.skipIf(noBrowser)("the dashboard of serve, on a real control plane", () => {
  it("leads from an empty fleet through an approval, a failure and a retry to the end, with no reload", async () => {
    await cluster.kubelet.addNodes(SERVER, "w1");
    cluster.kubelet.script({ node: "w1", times: 1, exitCode: 1, logs: ["disk full", MARKUP] });
    const served = await useServe();
    const page = await open(linkIn(served.process.stdout));
    await page.getByText("fleetroll import --kubeconfig").waitFor();
    await expectAccessible(page);

    served.cli.write(".kube/config", readFileSync(writeKubeconfig({ store: cluster.credential }), "utf8"));
    await typeCommand(served.cli, await page.locator("pre").textContent());
    await page.getByText("fleetroll apply -f").waitFor();
    const spec = { stages: [{ name: "production", approval: true }], strategy: { retries: 0 } };
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"], spec));
    await page.getByText("Stage production waits for approval").waitFor();

    await button(page, "Approve stage production").click();
    await expectAccessible(page);
    await page.keyboard.press("Escape");
    await confirm(page, "Approve stage production", "change 4711");
    await page.getByRole("link", { name: "store: Failed, JobFailed" }).click();
    expect(await page.locator("figure pre").textContent()).toBe(`disk full\n${MARKUP}`);
    await page.getByRole("img", { name: /^Failed at/ }).waitFor();
    expect(await page.getByRole("img", { name: /^Upgrading at/ }).count()).toBe(2);
    await page.getByText("Nodes may start at any time.").waitFor();
    expect(await page.locator("main img, main script").count()).toBe(0);
    await expectAccessible(page);

    const viewer = await open(page.url());
    await signIn(viewer, await served.tokenFor("viewer"));
    await viewer.getByText("disk full").last().waitFor();
    expect(await viewer.getByRole("main").getByRole("button").count()).toBe(0);
    await viewer.getByRole("link", { name: "k3s", exact: true }).click();
    await viewer.getByText("1 cluster failed").waitFor();
    expect(await viewer.getByRole("main").getByRole("button").count()).toBe(0);

    await confirm(page, "Retry node w1 of store", MARKUP);
    await viewer.getByRole("heading", { name: "k3s Succeeded" }).waitFor();
    expect(await cluster.node("w1")).toMatchObject({ version: NEW, cordoned: false });
    const { items } = (await served.ask("GET", "/v1/events")).json;
    expect(items.filter(({ type }) => type === "Approved" || type === "Retried")).toMatchObject([
      { type: "Approved", by: "admin", note: "change 4711" },
      { type: "Retried", by: "admin", note: MARKUP, node: "w1" },
    ]);
  });
});
