import { describe, expect, it } from "vitest";
import { evaluateCheck } from "../../../shared/checks/checks.ts";
import { useHandlerContext, useServer } from "../../support/handler-context.ts";

const PASS = { result: "pass" };
const said = (result, words) => ({ result, message: expect.stringContaining(words) });
const result = (resultType, value, rest) => ({
  body: { status: "success", data: { resultType, result: value }, ...rest },
});
const alert = (alertname) => ({ metric: { __name__: "ALERTS", alertname }, value: [1, "1"] });

function ask(check, { context } = useHandlerContext(), name = "store-042.eu") {
  return evaluateCheck(context, { name: "check", ...check }, { name }, undefined);
}

describe("a Prometheus check", () => {
  it.each(["/prom", "/prom/", "/prom/api/v1/query"])("asks under %s, with its query intact", async (prefix) => {
    const server = await useServer(result("vector", []));
    const query = 'ALERTS{cluster="$(CLUSTER)",a=~"x+&y=#%$&",b="$(CLUSTER)"}';
    expect(await ask({ prometheus: { url: `${server.url}/$(CLUSTER)${prefix}?dedup=true`, query } })).toEqual(PASS);
    const [{ url }] = server.calls;
    expect(url.pathname).toBe("/store-042.eu/prom/api/v1/query");
    expect(Object.fromEntries(url.searchParams)).toEqual({
      dedup: "true",
      query: 'ALERTS{cluster="store-042.eu",a=~"x+&y=#%$&",b="store-042.eu"}',
    });
  });

  it.each([
    [result("vector", ["E", "B", "A", "D", "C"].map(alert)), said("fail", '"B"}, ALERTS{alertname="C"} and 2 more')],
    [result("vector", [{ metric: {}, value: [1, "0"] }]), said("fail", "finds {}")],
    [result("vector", null), PASS],
    [result("matrix", []), PASS],
    [result("matrix", [{ metric: { __name__: "up" }, values: [] }]), said("fail", "finds up")],
    [result("scalar", [1, "0"]), PASS],
    [result("scalar", [1, "2.5"]), said("fail", "gives 2.5")],
    [result("scalar", [1, "+Inf"]), said("fail", "gives Infinity")],
    [result("scalar", [1, "NaN"]), said("unknown", "NaN")],
    [result("string", [1, "0"]), said("unknown", "a string")],
    [result("vector", [], { warnings: ["store eu is down"] }), said("unknown", "store eu is down")],
    [result("vector", [], { warnings: ["PromQL info: metric might not be a counter"] }), PASS],
    [result("vector", [], { warnings: ["PromQL info: x", "PromQL warning: bad le"] }), said("unknown", "bad le")],
    [result("vector", [], { isPartial: true }), said("unknown", "isPartial")],
    [result("scalar", [1, "0"], { isPartial: true }), said("unknown", "isPartial")],
    [result("vector", [], { isPartial: false }), PASS],
    [result("vector", [alert("A")], { isPartial: true }), said("fail", '"A"')],
    [result("vector", [alert("A")], { warnings: ["store eu is down"] }), said("fail", '"A"')],
    [
      { status: 400, body: { status: "error", error: "parse error" } },
      said("unknown", "parse error; correct the query"),
    ],
    [{ body: { status: "error", error: "no" } }, said("unknown", "answered 200: no")],
    [{ ...result("vector", []), status: 503 }, said("unknown", "answered 503")],
    [{ body: { status: "success", data: { resultType: "vector" } } }, said("unknown", "no result of a query")],
    [{ body: "<html>Sign in</html>" }, said("unknown", "no result of a query")],
    [{ status: 401 }, said("unknown", "name a Secret")],
    [{ hangUp: true }, said("unknown", "closed the connection")],
  ])("judges %j", async (reply, verdict) => {
    const { url } = await useServer(reply);
    expect(await ask({ prometheus: { url, query: "up" } })).toEqual(verdict);
  });
});

describe("an HTTP check", () => {
  it.each([
    [{ status: 200 }, PASS],
    [{ status: 204 }, PASS],
    [{ status: 302, headers: { location: "/ok" } }, said("fail", "a redirect is not followed")],
    [{ status: 503 }, said("fail", "/store-042.eu/healthz answered 503")],
    [{ hangUp: true }, said("fail", "closed the connection")],
  ])("judges %j", async (reply, verdict) => {
    const server = await useServer(reply);
    const outcome = await ask({ http: { url: `${server.url}/$(CLUSTER)/healthz?key=hunter2` } });
    expect(outcome).toEqual(verdict);
    expect(JSON.stringify(outcome)).not.toContain("hunter2");
    expect(server.calls).toHaveLength(1);
  });

  it("cannot be evaluated where the cluster's name spoils the URL", async () => {
    expect(await ask({ http: { url: "http://127.0.0.1:$(CLUSTER)/" } })).toEqual(said("unknown", "is no URL"));
  });
});

describe("a check's Secret", () => {
  async function askWith(...secrets) {
    const [pipeline, server] = [useHandlerContext(), await useServer()];
    await pipeline.putSecret("login-2", { token: "another" });
    for (const [values, namespace] of secrets) await pipeline.putSecret("login", values, namespace);
    const outcome = await ask({ http: { url: server.url }, secret: "login" }, pipeline);
    return { outcome, sent: server.calls.map(({ headers }) => headers.authorization) };
  }

  it.each([
    [{ token: "hunter2\n", "ca.crt": "x" }, "Bearer hunter2"],
    [{ anything: "hunter2\r\n" }, "Bearer hunter2"],
    [{ token: "Bearer hunter2" }, "Bearer hunter2"],
    [{ username: "ops\n", password: "hunter2\n" }, `Basic ${btoa("ops:hunter2")}`],
  ])("%j logs in", async (values, header) => {
    expect(await askWith([values])).toEqual({ outcome: PASS, sent: [header] });
  });

  it("is the one in system-upgrade, or any of several that are the same", async () => {
    expect((await askWith([{ token: "a" }, "a"], [{ token: "b" }, "system-upgrade"])).sent).toEqual(["Bearer b"]);
    expect((await askWith([{ token: "a" }, "a"], [{ token: "a" }, "b"])).sent).toEqual(["Bearer a"]);
  });

  it.each([
    ["is not stored", []],
    ["holds no login", [[{ a: "hunter2", b: "hunter2" }]]],
    ["holds no login", [[{ token: "\n" }]]],
    ["is not one line", [[{ token: "hunter2\nx-other: 1" }]]],
    [
      "different Secrets named login in a and b",
      [
        [{ token: "hunter2" }, "a"],
        [{ token: "x" }, "b"],
      ],
    ],
  ])("blocks, and nothing is asked, when: %s", async (words, secrets) => {
    const { outcome, sent } = await askWith(...secrets);
    expect([outcome, sent]).toEqual([said("unknown", words), []]);
    expect(outcome.message).not.toContain("hunter2");
  });

  it("is blanked where the server repeats it", async () => {
    const pipeline = useHandlerContext();
    await pipeline.putSecret("login", { username: "ops", password: "hunter2" });
    const { url } = await useServer({ status: 403, body: { error: `not ${btoa("ops:hunter2")}, nor hunter2` } });
    const check = { prometheus: { url, query: "up" }, secret: "login" };
    expect(await ask(check, pipeline)).toEqual(said("unknown", "not ***, nor ***"));
  });
});
