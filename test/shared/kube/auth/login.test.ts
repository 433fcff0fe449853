import { readFileSync, writeFileSync } from "node:fs";
import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { refreshLogin } from "../../../../shared/kube/auth/oidc.ts";
import { credentialSchema, isLocalOnly, publicServer } from "../../../../shared/model/credential.ts";
import { eventually } from "../../../support/eventually.ts";
import { serve } from "../../http/servers.ts";
import {
  authority,
  errorFrom,
  failure,
  inTurn,
  manualClock,
  ok,
  READ,
  scratchFile,
  startStub,
  TOKEN,
} from "../stub-server.ts";

const tokensOf = (stub) => stub.calls.map((call) => call.headers.authorization?.replace("Bearer ", ""));

/** A plugin that notes each run, with `run` counting from 1. */
function plugin(code, fields = {}) {
  const log = scratchFile("");
  const script = `const fs = require("fs");
    fs.appendFileSync(process.env.LOG, JSON.stringify({ pid: process.pid, ...JSON.parse(process.env.KUBERNETES_EXEC_INFO) }) + "\\n");
    const run = fs.readFileSync(process.env.LOG, "utf8").split("\\n").length - 1;
    const give = (status) => console.log(JSON.stringify({ kind: "ExecCredential", status }));
    ${code}`;
  const apiVersion = "client.authentication.k8s.io/v1";
  const exec = { apiVersion, command: process.execPath, args: ["-e", script], env: { LOG: log }, ...fields };
  const runs = () => readFileSync(log, "utf8").split("\n").filter(Boolean).map(JSON.parse);
  return { login: { token: undefined, exec }, runs };
}

describe("a credential", () => {
  it("is local when it runs a command or reads a file", () => {
    const server = "https://cluster.test";
    const logins = [{ token: "t" }, { tokenFile: "/t" }, { exec: { apiVersion: "v1", command: "aws" } }];
    expect(logins.map((login) => isLocalOnly(credentialSchema.parse({ server, ...login })))).toEqual([
      false,
      true,
      true,
    ]);
  });

  it("shows its server without the secrets in the URL", () => {
    expect(publicServer({ server: "https://me:pw@cluster.test:6443/k8s/c1/?key=x" })).toBe(
      "https://cluster.test:6443/k8s/c1",
    );
  });
});

describe("logging in", () => {
  it("sends a token, a password or a client certificate", async () => {
    const stub = await startStub();
    const { cert, key } = authority.client({ user: "admin" });
    await stub.client().read(READ);
    await stub.client({ token: undefined, basicAuth: { username: "me", password: "p:w" } }).read(READ);
    await stub.client({ token: undefined, server: `https://me:p%40w@127.0.0.1:${stub.port}` }).read(READ);
    await stub.client({ token: undefined, clientCertificate: cert, clientKey: key }).read(READ);
    expect(stub.calls.map((call) => [call.headers.authorization, call.user])).toEqual([
      [`Bearer ${TOKEN}`, undefined],
      [`Basic ${btoa("me:p:w")}`, undefined],
      [`Basic ${btoa("me:p@w")}`, undefined],
      [undefined, "admin"],
    ]);
  });

  it("says when a key does not belong to its certificate", async () => {
    const stub = await startStub();
    const client = stub.client({ clientCertificate: authority.client().cert, clientKey: "not a key" });
    expect(await errorFrom(client.read(READ))).toMatchObject({
      reason: "Unauthorized",
      message: expect.stringContaining("matching pair"),
    });
  });

  it("impersonates", async () => {
    const stub = await startStub();
    await stub
      .client({ impersonate: { user: "użytkownik", uid: "7", groups: ["a", "b"], extra: { "x/y": ["z"] } } })
      .read(READ);
    const { headers } = stub.calls[0];
    expect(Buffer.from(headers["impersonate-user"], "latin1").toString()).toBe("użytkownik");
    expect(headers).toMatchObject({
      "impersonate-uid": "7",
      "impersonate-group": "a, b",
      "impersonate-extra-x%2fy": "z",
    });
  });

  it("reads a token file again after a 401, and after a minute", async () => {
    const stub = await startStub(inTurn(ok(), failure(401), ok()));
    const [tokenFile, clock] = [scratchFile("one\n"), manualClock()];
    const client = stub.client({ token: undefined, tokenFile }, { clock });
    await client.read(READ);
    writeFileSync(tokenFile, "two");
    await client.read(READ);
    writeFileSync(tokenFile, "three");
    clock.time += 60_000;
    await client.read(READ);
    expect(tokensOf(stub)).toEqual(["one", "one", "two", "three"]);
  });

  it("names a token file that is gone", async () => {
    const tokenFile = `${scratchFile("")}-gone`;
    const error = await errorFrom((await startStub()).client({ token: undefined, tokenFile }).read(READ));
    expect(error).toMatchObject({ reason: "Unauthorized", message: expect.stringContaining(tokenFile) });
  });

  it("does not repeat a token that was refused", async () => {
    const stub = await startStub(() => failure(401));
    expect(await errorFrom(stub.client().read(READ))).toMatchObject({ reason: "Unauthorized" });
    expect(stub.calls).toHaveLength(1);
  });

  it("refreshes an OIDC token that has expired, with the newest refresh token", async () => {
    const clock = manualClock();
    const jwt = (inSeconds) => `h.${btoa(JSON.stringify({ exp: clock.time / 1000 + inSeconds }))}.s`;
    const granted = [];
    const issuer = await startStub((call) => {
      if (call.method === "GET")
        return ok({ issuer: issuer.credential.server, token_endpoint: `${issuer.credential.server}/token` });
      granted.push(jwt(60));
      return ok({
        id_token: granted.at(-1),
        refresh_token: `after-${new URLSearchParams(call.body).get("refresh_token")}`,
      });
    });
    const stub = await startStub();
    const idToken = jwt(60);
    const { server, certificateAuthority } = issuer.credential;
    const oidc = { idToken, refreshToken: "r", clientId: "c", issuer: server, certificateAuthority };
    const client = stub.client({ token: undefined, oidc }, { clock });
    for (let minute = 0; minute < 3; minute++, clock.time += 60_000) await client.read(READ);
    expect(tokensOf(stub)).toEqual([idToken, granted[0], granted[1]]);
    expect(issuer.calls.at(-1).body).toContain("refresh_token=after-r");
  });
});

describe("an OIDC refresh", () => {
  const part = (data) => Buffer.from(JSON.stringify(data)).toString("base64url");
  async function refresh({ claims = {}, endpoint = (server) => `${server}/token`, clientSecret } = {}) {
    const issuer = await startStub(({ method }) => {
      if (method === "GET") return ok({ issuer: server, token_endpoint: endpoint(server) });
      return ok({ access_token: "a", token_type: "Bearer", id_token: idToken, refresh_token: "next" });
    });
    const { server, certificateAuthority } = issuer.credential;
    const valid = { iss: server, aud: "my-client", sub: "me", iat: 1, exp: 4e9 };
    const idToken = `${part({ alg: "RS256" })}.${part({ ...valid, ...claims })}.s`;
    const login = { issuer: server, clientId: "my-client", clientSecret, refreshToken: "r", certificateAuthority };
    return { calls: issuer.calls, idToken, result: await refreshLogin(login, {}).catch((error) => error) };
  }

  it.each([
    [undefined, undefined],
    ["a-b c", `Basic ${btoa("my-client:a-b%20c")}`],
  ])("authenticates a client whose secret is %s", async (clientSecret, authorization) => {
    const { calls, idToken, result } = await refresh({ clientSecret });
    expect(result).toMatchObject({ idToken, refreshToken: "next" });
    expect(calls.map(({ path }) => path)).toEqual(["/.well-known/openid-configuration", "/token"]);
    expect(calls[1].headers.authorization).toBe(authorization);
    const form = Object.fromEntries(new URLSearchParams(calls[1].body));
    expect(form).toEqual({ grant_type: "refresh_token", refresh_token: "r", client_id: "my-client" });
  });

  it("keeps the new tokens when this machine's clock says that the ID token has expired", async () => {
    const { idToken, result } = await refresh({ claims: { exp: 2 } });
    expect(result).toMatchObject({ idToken, refreshToken: "next" });
  });

  it("sends no refresh token without TLS", async () => {
    const seen = [];
    const plain = await serve((request, response) => response.end(String(seen.push(request.url))));
    const { result } = await refresh({ endpoint: () => `http://${plain}/token` });
    expect(result).toBeInstanceOf(Error);
    expect(seen).toEqual([]);
  });
});

describe("an exec plugin", () => {
  it("runs once for many requests, and again when its token expires", async () => {
    const [stub, clock] = [await startStub(), manualClock()];
    const { login } = plugin("give({ token: `t${run}`, expirationTimestamp: `2030-01-01T0${run}:00:00Z` })");
    const client = stub.client(login, { clock });
    await Promise.all([client.read(READ), client.read(READ)]);
    await client.read(READ);
    clock.time += 3_600_000;
    await client.read(READ);
    expect(tokensOf(stub)).toEqual(["t1", "t1", "t1", "t2"]);
  });

  it("runs again on a 401, and may give another certificate", async () => {
    const stub = await startStub((call) => (call.user === "new" ? ok() : failure(401)));
    const pairs = JSON.stringify(["old", "new"].map((user) => authority.client({ user })));
    const { login } = plugin(
      `const p = ${pairs}[run - 1]; give({ clientCertificateData: p.cert, clientKeyData: p.key })`,
    );
    expect(await stub.client(login).read(READ)).toBe(true);
    expect(stub.calls.map((call) => call.user)).toEqual(["old", "new"]);
  });

  it("is told about the cluster only if it asks", async () => {
    const stub = await startStub();
    const asking = plugin("give({ token: 't' })", { provideClusterInfo: true, clusterConfig: { audience: 1 } });
    const silent = plugin("give({ token: 't' })");
    await Promise.all([asking, silent].map(({ login }) => stub.client(login).read(READ)));
    expect(silent.runs()[0].spec).toEqual({ interactive: false });
    expect(asking.runs()[0].spec.cluster).toEqual({
      server: stub.credential.server,
      "certificate-authority-data": btoa(authority.cert),
      config: { audience: 1 },
    });
  });

  it.each([
    ["fails", `console.error("${TOKEN}"); process.exit(3)`, {}, "exit code 3"],
    ["prints something else", `console.log("${TOKEN}")`, {}, "printed no ExecCredential"],
    ["prints without end", "setInterval(() => console.log('x'.repeat(1e6)), 1)", {}, "printed too much"],
    ["is missing", "", { command: "/no/such/plugin", installHint: "Get it here." }, "not installed. Get it here."],
  ])("is named, without its output, when it %s", async (_, code, fields, words) => {
    const error = await errorFrom((await startStub()).client(plugin(code, fields).login).read(READ));
    expect(error).toMatchObject({ reason: "Unauthorized", message: expect.stringContaining(words) });
    expect(inspect(error)).not.toContain(TOKEN);
  });

  it("is ended when it outlasts the deadline", async () => {
    const { login, runs } = plugin("setInterval(() => {}, 1000)");
    const client = (await startStub()).client(login, { callDeadlineMs: 3000 });
    expect((await errorFrom(client.read(READ))).message).toMatch(/credential plugin .* did not finish/);
    await eventually(() => expect(() => process.kill(runs()[0].pid, 0)).toThrow("ESRCH"));
  });
});
