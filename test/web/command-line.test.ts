import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { addPipelineFlag, pipelineFlag, splitAtCommands } from "../../web/commands/command-line.ts";
import { cluster, plan, upgrade } from "../support/documents.ts";
import { useCli } from "../support/fixtures.ts";
import { useServe } from "../support/serve.ts";
import { linkIn, noBrowser, signIn, typeCommand, useBrowser } from "./browser.ts";

const open = useBrowser();

describe("a command that the dashboard shows", () => {
  it.each([
    [{ home: "/srv/it's $HOME" }, "http://127.0.0.1:7600/#/", `--home '/srv/it'\\''s $HOME'`],
    [{ home: "/srv/home" }, "https://ops.example.com/fleet/#/fleet", "--server https://ops.example.com/fleet"],
    [{}, "http://[::1]:7600/", "--server 'http://[::1]:7600'"],
    [{ server: "https://ops.example.com" }, "http://localhost:7601/", "--server https://ops.example.com"],
  ])("names its pipeline: %o at %s", (caller, url, flag) => {
    expect(pipelineFlag(caller, url)).toBe(flag);
  });

  it("gets the flag wherever the server suggests one, and leaves other sentences alone", () => {
    // These do not talk to a pipeline, or start one of their own.
    const local = ["run", "serve", "manifest", "restore", "reset-key", "ui", "backup"];
    const verbs = createProgram().commands.flatMap((command) => (local.includes(command.name()) ? [] : command.name()));
    const suggestion = new RegExp(`(:|\\bor) fleetroll (${verbs.join("|")})\\b`, "g");
    const suggestions = ["shared", "functions"].flatMap((folder) =>
      readdirSync(folder, { recursive: true, encoding: "utf8" })
        .filter((file) => file.endsWith(".ts"))
        .flatMap((file) => readFileSync(join(folder, file), "utf8").match(suggestion) ?? []),
    );
    expect(suggestions.length).toBeGreaterThan(50);
    expect(suggestions.filter((text) => !addPipelineFlag(text, "--home '$&'").includes("--home '$&'"))).toEqual([]);
    const prose = "Only fleetroll run knows it, or fleetroll holds it: fleetroll cannot tell.";
    expect(addPipelineFlag(prose, "--home x")).toBe(prose);
  });

  it("is told apart from the sentence around it", () => {
    const message = "To go on: fleetroll unhold a.b, or fleetroll skip up a.b/w1. Or else: kubectl uncordon w1";
    expect(splitAtCommands(message).filter((_part, index) => index % 2)).toEqual([
      "fleetroll unhold a.b",
      "fleetroll skip up a.b/w1",
      "kubectl uncordon w1",
    ]);
  });

  it.skipIf(noBrowser)("reaches the home that serve was given, which only its admin is told", async () => {
    const cli = useCli();
    const home = join(cli.folder, "it's a $HOME");
    const served = await useServe({ cli, flags: ["--home", home], env: { FLEETROLL_TOKEN: "the-admins-token" } });
    const page = await open(linkIn(served.process.stdout));
    cli.write("cluster.yaml", cluster("store"));
    cli.write("upgrade.yaml", plan("k3s"), upgrade("k3s", ["k3s"]));

    const viewer = await open(served.url);
    expect(await viewer.locator("code").textContent()).toContain(`--server ${served.url}`);
    const token = await served.tokenFor("viewer");
    await signIn(viewer, token);
    expect(await viewer.locator("pre").textContent()).toContain(`--server ${served.url}`);
    expect((await served.ask("GET", "/v1/caller", { token })).text).not.toContain(home);

    // An import needs a real cluster, so here the cluster is declared.
    await typeCommand(
      cli,
      (await page.locator("pre").textContent()).replace(/import \S+ \S+/, "apply -f cluster.yaml"),
    );
    await page.reload();
    await typeCommand(cli, (await page.getByText("fleetroll apply").textContent()).split("\n")[1]);
    expect((await served.ask("POST", "/v1/upgrades/k3s/pause")).status).toBe(200);
    await page.reload();
    const resume = await page.locator("code", { hasText: "resume" }).first().innerText();
    await typeCommand(cli, `${resume} --yes`);
    expect((await served.ask("GET", "/v1/upgrades")).json.items).toMatchObject([{ status: { paused: false } }]);
  });
});
