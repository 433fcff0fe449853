import { createServer, request } from "node:http";
import { describe, expect, it, onTestFinished } from "vitest";
import { useCli } from "../support/fixtures.ts";
import { listen } from "../support/loopback.ts";
import { useServe } from "../support/serve.ts";
import { button, expectAccessible, linkIn, noBrowser, signIn, useBrowser } from "./browser.ts";

const open = useBrowser();
const EMPTY = "No clusters yet";

async function useUi(served, token = served.token) {
  const ui = useCli().spawn(["ui", "--server", served.url, "--listen", "0"], { env: { FLEETROLL_TOKEN: token } });
  await ui.waitFor(/sign-in.*\n/);
  return { ui, link: linkIn(ui.stdout), origin: new URL(linkIn(ui.stdout)).origin };
}

async function sessionBy(origin: string, token: string) {
  const response = await fetch(`${origin}/v1/sessions`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}` },
  });
  return (await response.json()).token;
}

describe.skipIf(noBrowser)("signing in", () => {
  it("serve's link works once, a token works until it is revoked, and the page says when it is stale", async () => {
    const served = await useServe();
    const link = linkIn(served.process.stdout);
    const first = await open(link);
    await first.getByText(EMPTY).waitFor();
    expect(first.url()).toBe(`${served.url}/#/`);

    const second = await open(link);
    await second.getByText("That link was used already").waitFor();
    await expectAccessible(second);
    await signIn(second, "wrong");
    await second.getByText("The token is unknown").waitFor();
    const token = await served.tokenFor("operator");
    await signIn(second, ` ${token} `);
    await second.getByText("a-operator · operator").waitFor();
    expect(await second.evaluate("JSON.stringify(localStorage) + document.cookie")).not.toContain(token);
    await served.ask("DELETE", "/v1/tokens/a-operator");
    await second.getByText("Your session has ended").waitFor();

    await served.process.kill();
    await first.getByText("This page is stale.").waitFor();
    await useServe({ cli: served.cli, flags: ["--listen", new URL(served.url).host] });
    await first.getByText("Live", { exact: true }).waitFor();
    const session = await first.evaluate("localStorage.getItem('fleetroll-session')");
    await button(first, "Sign out").click();
    await first.getByLabel("Token").waitFor();
    expect((await served.ask("GET", "/v1/caller", { token: session })).status).toBe(401);
    await first.reload();
    await first.getByLabel("Token").waitFor();
    expect(served.process.stderr).not.toContain(link.split("/").at(-1));
  });

  it("another site can neither act, read nor frame, through serve or through ui", async () => {
    const served = await useServe();
    const { link, origin } = await useUi(served);
    const page = await open(link);
    expect(await page.locator("pre").textContent()).toContain(`--server ${served.url}`);
    const tab = await page.context().newPage();
    await tab.goto(linkIn(served.process.stdout));
    await tab.getByText(EMPTY).waitFor();

    const site = createServer((_request, response) => response.setHeader("content-type", "text/html").end("<p>Hello"));
    onTestFinished(() => site.close().closeAllConnections());
    await tab.goto(`http://other.test:${await listen(site)}`);
    for (const target of [served.url, origin]) {
      const tried = await tab.evaluate(async (url) => {
        const frame = Object.assign(document.createElement("iframe"), { src: url });
        await new Promise((loaded) => Object.assign(document.body.appendChild(frame), { onload: loaded }));
        await fetch(`${url}/v1/pause`, { method: "POST", mode: "no-cors", credentials: "include", body: "{}" }).catch(
          () => {},
        );
        return fetch(`${url}/v1/clusters`, { credentials: "include" }).then(
          () => "read",
          () => "refused",
        );
      }, target);
      expect(tried).toBe("refused");
      expect(await tab.frames().at(-1).title()).not.toContain("fleetroll");
    }
    expect((await tab.goto(origin.replace("127.0.0.1", "rebound.test"))).status()).toBe(403);
    expect((await served.ask("GET", "/v1/events")).json.items).toEqual([]);
  });

  it("demo --ui shows a simulated fleet at work", async () => {
    const demo = useCli().spawn(["demo", "--ui"]);
    await demo.waitFor(/sign-in.*\n/);
    const page = await open(linkIn(demo.stdout));
    await page
      .getByRole("link", { name: /^lab-\d+: Succeeded/ })
      .first()
      .waitFor();
    expect(await demo.interrupt()).toMatchObject({ code: 0, stderr: expect.not.stringContaining("error") });
    expect(demo.stderr).toContain("is simulated");
  });
});

describe("a session", () => {
  it("is refused once it has signed out, after a restart too, and leaves other sessions alone", async () => {
    const served = await useServe();
    const { link, origin } = await useUi(served);
    const token = await served.tokenFor("operator");
    const [ended, other] = [await sessionBy(served.url, token), await sessionBy(served.url, token)];
    const ofUi = await sessionBy(origin, link.split("/").at(-1));
    const status = async (url, method, path, session) =>
      (await fetch(url + path, { method, headers: { authorization: `Bearer ${session}` } })).status;

    for (const [url, session] of [
      [served.url, ended],
      [origin, ofUi],
    ]) {
      expect(await status(url, "DELETE", "/v1/sessions", session)).toBe(200);
      expect(await status(url, "POST", "/v1/pause", session)).toBe(401);
    }
    expect(await status(served.url, "DELETE", "/v1/sessions", token)).toBe(400);

    await served.process.kill();
    const { url } = await useServe({ cli: served.cli });
    expect(await status(url, "GET", "/v1/caller", ended)).toBe(401);
    expect(await status(url, "GET", "/v1/caller", other)).toBe(200);
  });

  it("has at most an operator's rights, and opens no other", async () => {
    const served = await useServe();
    const code = linkIn(served.process.stdout).split("/").at(-1);
    expect((await served.ask("GET", "/v1/clusters", { token: code })).status).toBe(401);
    const token = await sessionBy(served.url, code);
    expect((await served.ask("GET", "/v1/caller", { token })).json).toMatchObject({ name: "admin", role: "operator" });
    expect((await served.ask("POST", "/v1/apply", { token, body: { resources: [] } })).status).toBe(403);
    expect((await served.ask("POST", "/v1/sessions", { token })).status).toBe(400);
    for (const forged of [`${token.slice(0, -8)}AAAAAAAA`, "fleetroll-session.", "fleetroll-session.x.y"])
      expect((await served.ask("GET", "/v1/caller", { token: forged })).status).toBe(401);
  });

  it("of ui has the role of its token, which the browser never gets, and is good only from its own page", async () => {
    const served = await useServe();
    const viewer = await served.tokenFor("viewer");
    const { ui, link, origin } = await useUi(served, viewer);
    const token = await sessionBy(origin, link.split("/").at(-1));
    const statusOf = (method, path, headers) =>
      new Promise((resolve) =>
        request(origin + path, { method, headers }, (reply) => resolve(reply.resume().statusCode)).end(),
      );
    const authorization = `Bearer ${token}`;
    expect(await statusOf("GET", "/v1/clusters", { authorization })).toBe(200);
    expect(await statusOf("POST", "/v1/pause", { authorization })).toBe(403);
    expect(await statusOf("GET", "/v1/clusters", {})).toBe(401);
    expect(await statusOf("GET", "/v1/clusters", { authorization: `Bearer ${viewer}` })).toBe(401);
    expect(await statusOf("GET", "/v1/clusters", { authorization, origin: "http://127.0.0.1:1" })).toBe(403);
    expect(await statusOf("GET", "/v1/clusters", { authorization, host: "other.test" })).toBe(403);
    expect(ui.stdout + ui.stderr).not.toContain(viewer);
    expect(await useCli().run(["ui", "--listen", ":7601"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("open to other machines"),
    });
  });
});

it("the page comes with a policy that allows nothing inline and no other host, and no other file is served", async () => {
  const served = await useServe();
  const { headers, text } = await served.ask("GET", "/", { token: null });
  expect(headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self'; .*frame-ancestors 'none'/,
  );
  expect(headers.get("content-security-policy")).not.toMatch(/unsafe|\*|data:|http/);
  expect((await served.ask("GET", /src="\.(.+?)"/.exec(text)[1], { token: null })).status).toBe(200);
  expect((await served.ask("GET", "/assets/..%2f..%2ffleetroll.js", { token: null })).status).toBe(404);
});
