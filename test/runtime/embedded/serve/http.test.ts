import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Validator } from "@seriousme/openapi-schema-validator";
import { describe, expect, it, onTestFinished } from "vitest";
import { OPERATIONS } from "../../../../shared/model/api/operations.ts";
import { plan, upgrade } from "../../../support/documents.ts";
import { filesIn } from "../../../support/files.ts";
import { listen } from "../../../support/loopback.ts";
import { useServe } from "../../../support/serve.ts";

const MIB = 1024 * 1024;
const READS =
  "status explain diff forecast forecastApply listClusters listCalendars listPlans listUpgrades listRollouts listNodes listEvents reportVersions reportRollout listRolloutEvents listRolloutNodes getSupportTable listDeadLetters listClusterGroups listCommands whoAmI createSession deleteSession".split(
    " ",
  );
const STEERS =
  "pause resume abort approve retry skip expedite hold unhold pauseAll resumeAll clusterChanged redrive".split(" ");

/** Each operation's status, for a request about things that do not exist. */
async function everyRoute(served, token) {
  const statuses = {};
  for (const [operation, { method, path }] of Object.entries(OPERATIONS)) {
    const filled = path.replace("{kind}", "plans").replaceAll(/\{\w+\}/g, "x");
    statuses[operation] = (await served.ask(method, filled, { token })).status;
  }
  return statuses;
}

describe("who may call what", () => {
  it("no route under /v1 answers without a token, or to a wrong one", async () => {
    const served = await useServe();
    const viewer = await served.tokenFor("viewer");
    for (const token of [null, "guess", "fleetroll_admin_0", `${viewer}0`, served.token.slice(0, -1)]) {
      expect(new Set(Object.values(await everyRoute(served, token)))).toEqual(new Set([401]));
    }
    const unknown = await served.ask("GET", "/v1/nothing", { token: null });
    expect(unknown).toMatchObject({ status: 401, json: { error: { code: "unauthorized" } } });
    expect(unknown.headers.get("www-authenticate")).toBe("Bearer");
    for (const path of ["/healthz", "/metrics", "/openapi.json"]) {
      expect((await served.ask("GET", path, { token: null })).status).toBe(200);
    }
  });

  it.each([
    ["viewer", READS],
    ["operator", [...READS, ...STEERS]],
    ["admin", Object.keys(OPERATIONS)],
  ])("a token of the role %s", async (role, allowed) => {
    const served = await useServe();
    const statuses = Object.entries(await everyRoute(served, await served.tokenFor(role)));
    const passed = statuses.filter(([, status]) => status !== 403);
    expect(passed.map(([operation]) => operation).sort()).toEqual(allowed.toSorted());
    expect(passed.filter(([, status]) => ![200, 400, 404].includes(status))).toEqual([]);
  });

  it("an operator holds and expedites, and only an admin lifts the calendar or labels", async () => {
    const served = await useServe();
    const operator = { FLEETROLL_TOKEN: await served.tokenFor("operator") };
    await served.remote(["import", "ship", "--agent", "--time-zone", "Asia/Tokyo", "--label", "old=yes"]);
    const refusal = { code: 1, stderr: expect.stringContaining("needs a token with the role admin") };
    expect(await served.remote(["expedite", "up", "ship", "--ignore-calendar"], operator)).toMatchObject(refusal);
    expect((await served.remote(["expedite", "up", "ship"], operator)).stderr).toContain('no Upgrade named "up"');
    expect(await served.remote(["label", "ship", "ring=canary"], operator)).toMatchObject(refusal);
    for (const [until, cure] of [
      ["2020-01-01", "Give a later date"],
      ["01/02/2099", "write YYYY-MM-DD"],
    ]) {
      const stderr = expect.stringMatching(`--until .*${cure}`);
      expect(await served.remote(["hold", "ship", "--until", until], operator)).toMatchObject({ code: 1, stderr });
    }
    await served.remote(["hold", "ship", "--until", "2099-02-01"], operator);
    await served.remote(["label", "ship", "ring=canary", "old-"]);
    expect((await served.remote(["get", "clusters"])).stdout).toMatch(
      / Mon 2099-02-02 00:00 Asia\/Tokyo +ring=canary$/m,
    );
  });

  it("a token is shown once, kept as a hash, named in the audit trail, and revoked at once", async () => {
    const served = await useServe();
    const made = await served.cli.json(["token", "create", "ci", "--role", "operator"]);
    expect(made.json).toEqual({ name: "ci", token: expect.any(String) });
    const { token } = made.json;
    const env = { FLEETROLL_TOKEN: token };

    expect(await served.remote(["pause", "--all", "--reason", "incident"], env)).toMatchObject({ code: 0 });
    expect(await served.remote(["token", "list"], env)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("needs a token with the role admin, and yours has the role operator"),
    });
    expect((await served.remote(["token", "list"])).stdout).toMatch(/^ci +operator /m);
    expect((await served.ask("POST", "/v1/tokens", { body: { name: "ci", role: "admin" } })).status).toBe(409);
    expect((await served.ask("POST", "/v1/tokens", { body: { name: "admin", role: "viewer" } })).status).toBe(409);
    const byValue = await served.ask("DELETE", `/v1/tokens/${token}`);
    const events = await served.ask("GET", "/v1/events", { token });
    expect(events.json.items.at(-1)).toMatchObject({ type: "Paused", by: "ci", note: "incident" });
    const kept = [...Object.values(filesIn(served.cli.home)), served.process.stderr, events.text, byValue.text];
    expect(kept.filter((text) => text.includes(token.slice(-32))).length).toBe(0);

    expect(await served.cli.run(["token", "revoke", "ci"])).toMatchObject({ code: 0 });
    expect((await served.ask("GET", "/v1/events", { token })).status).toBe(401);
    expect((await served.remote(["get", "events"], env)).stderr).toMatch(/revoked. Check FLEETROLL_TOKEN/);
  });
});

describe("bad requests", () => {
  it("get 400 or 404, with the place of the fault, and the server stays up", async () => {
    const served = await useServe();
    const misspelt = { resources: [plan("p"), upgrade("u", ["p"], { stagez: [] })] };
    for (const [method, path, body, status, words] of [
      ["POST", "/v1/apply", '{"token": "hunter2', 400, "not a JSON object"],
      ["POST", "/v1/apply", "[]", 400, "not a JSON object"],
      ["POST", "/v1/apply", "null", 400, "not a JSON object"],
      ["POST", "/v1/apply", "", 400, "resources"],
      ["POST", "/v1/apply", `{"resources":${"[".repeat(100_000)}`, 400, "64 levels"],
      ["POST", "/v1/apply", misspelt, 400, /resources\[1\]\.spec.*stagez/],
      ["POST", "/v1/apply", { resources: [plan("p"), upgrade("u", ["q"])] }, 400, /Upgrade u .*q/],
      ["POST", "/v1/apply", { resources: [plan("p", {}, { annotations: { a: "x".repeat(MIB) } })] }, 400, "256 KiB"],
      ["POST", "/v1/pause", { reasn: "x" }, 400, "reasn"],
      ["POST", "/v1/clusters", { name: "A B", credential: { server: "x", token: "hunter2" } }, 400, "server"],
      ["GET", "/v1/clusters?limit=0", undefined, 400, "limit"],
      ["GET", "/v1/clusters?limit=many", undefined, 400, "limit"],
      ["GET", "/v1/clusters?selector=a+in+(", undefined, 400, "selector"],
      ["GET", "/v1/clusters?sellector=a", undefined, 400, "sellector"],
      ["DELETE", "/v1/rollouts/x", undefined, 400, "kind"],
      ["GET", "/v1/upgrades/%ff%00/status", undefined, 404, "no Upgrade"],
      ["POST", "/v1/clusters/gone/events", {}, 404, "no Cluster"],
      ["PUT", "/v1/apply", {}, 404, "no such route"],
      ["GET", "/nothing", undefined, 404, "no such route"],
    ]) {
      const reply = await served.ask(method, path, { body });
      expect.soft(reply.json.error?.message, `${method} ${path}`).toMatch(words);
      expect.soft(reply.status, reply.text).toBe(status);
      expect.soft(reply.text).not.toContain("hunter2");
    }
    for (const kind of ["clusters", "plans", "upgrades", "rollouts", "nodes", "events", "tokens"]) {
      for (const after of ["%00", "x", "{", "9".repeat(2000)]) {
        expect.soft((await served.ask("GET", `/v1/${kind}?after=${after}`)).status, kind).toBeLessThan(500);
      }
    }
    expect((await served.ask("GET", "/v1/plans")).json).toEqual({ items: [] });
    expect(served.logs().filter(({ level }) => level === "error")).toEqual([]);
  });

  it("past 4 MiB get 413, whether or not they say how long they are", async () => {
    const served = await useServe();
    const padded = (bytes) => '{"resources":[]}'.padEnd(bytes);
    for (const form of [padded, (bytes) => new Blob([padded(bytes)]).stream()]) {
      for (const bytes of [4 * MIB + 1, 12 * MIB]) {
        expect(await served.ask("POST", "/v1/apply", { body: form(bytes) })).toMatchObject({
          status: 413,
          json: { error: { code: "too-large", message: expect.stringContaining("4 MiB") } },
        });
        expect((await served.ask("POST", "/v1/apply", { body: form(4 * MIB) })).status).toBe(200);
      }
    }
  });

  it("never make the server run a command or read a file for a credential", async () => {
    const served = await useServe();
    let calls = 0;
    const cluster = createServer((_request, response) => response.end(String(++calls)));
    onTestFinished(() => void cluster.close());
    const server = `https://127.0.0.1:${await listen(cluster)}`;
    cluster.on("connection", () => calls++);
    const touched = join(served.cli.folder, "touched");
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "touch", args: [touched] };

    const file = served.cli.write("token", "private");
    const kubeconfigLogins = [undefined, "r"].map((refreshToken) => ({
      oidc: { refreshToken, kubeconfig: { file, user: "u" } },
    }));

    for (const login of [{ exec }, { tokenFile: file }, ...kubeconfigLogins]) {
      const input = { name: "edge-1", credential: { server, ...login } };
      for (const [path, body] of [
        ["/v1/clusters", input],
        ["/v1/clusters", { ...input, forRun: true }],
        ["/v1/preview", { resources: [plan("p"), upgrade("u", ["p"])], clusters: [input] }],
      ]) {
        const text = expect.stringContaining(`(${login.oidc ? "oidc.kubeconfig" : Object.keys(login)})`);
        expect(await served.ask("POST", path, { body })).toMatchObject({ status: 400, text });
      }
    }
    const kubeconfig = served.visitor.write("kubeconfig", {
      contexts: [{ name: "c", context: { cluster: "c", user: "c" } }],
      clusters: [{ name: "c", cluster: { server } }],
      users: [{ name: "c", user: { exec: { ...exec, interactiveMode: "Never" } } }],
    });
    expect(await served.remote(["import", "--kubeconfig", kubeconfig])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/runs a command.*--service-account/),
    });
    expect({ ran: existsSync(touched), calls }).toEqual({ ran: false, calls: 0 });
    expect((await served.ask("GET", "/v1/clusters")).json.items).toEqual([]);
  });
});

it("lists are paged, and the commands read every page", async () => {
  const served = await useServe();
  const names = Array.from({ length: 20 }, (_, index) => `plan-${index + 10}`);
  await served.apply(...names.map((name) => plan(name)));
  const namesIn = ({ items }) => items.map(({ metadata }) => metadata.name);

  const first = (await served.ask("GET", "/v1/plans?limit=12")).json;
  const second = (await served.ask("GET", `/v1/plans?limit=12&after=${encodeURIComponent(first.next)}`)).json;

  expect([namesIn(first), namesIn(second), second.next]).toEqual([names.slice(0, 12), names.slice(12), undefined]);
  expect(namesIn(JSON.parse((await served.remote(["get", "plans", "-o", "json"])).stdout))).toEqual(names);
});

it("/openapi.json is valid OpenAPI 3.1 of every route, and its references resolve", async () => {
  const { json: document, text } = await (await useServe()).ask("GET", "/openapi.json");
  const validator = new Validator();

  expect(await validator.validate(structuredClone(document))).toEqual({ valid: true });
  expect(validator.version).toBe("3.1");
  for (const [operation, { path, method }] of Object.entries(OPERATIONS)) {
    expect(document.paths[path][method.toLowerCase()].operationId).toBe(operation);
  }
  const references = [...text.matchAll(/"\$ref":"#\/([^"]*)"/g)].map(([, pointer]) => pointer.split("/"));
  expect(references.length).toBe(text.split('"$ref"').length - 1);
  expect(references.filter((steps) => !steps.reduce((at, step) => at?.[step], document))).toEqual([]);
  expect(JSON.stringify(document.components.schemas.applyRequest)).toMatch(/maxUnreachable/);
  expect(JSON.stringify(document.components.schemas.applyRequest)).toMatch(/nodeSelector/);
});
