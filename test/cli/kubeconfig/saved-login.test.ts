import * as fs from "node:fs";
import { dirname } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { loadContexts } from "../../../cli/kubeconfig/load-contexts.ts";
import { readOrRefresh, replaceTokens } from "../../../cli/kubeconfig/saved-login.ts";
import { withReusableToken } from "../../../cli/kubeconfig/share-login.ts";
import { isLocalOnly } from "../../../shared/model/credential.ts";
import {
  authority,
  clientFor,
  errorFrom,
  failure,
  list,
  manualClock,
  node,
  ok,
  READ,
  scratchFile,
  startStub,
} from "../../shared/kube/stub-server.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually } from "../../support/eventually.ts";
import { useCli } from "../../support/fixtures.ts";
import { useServe } from "../../support/serve.ts";

const HOUR = 3_600_000;

function clusterReply({ path, body, query }) {
  if (query.watch) return undefined;
  if (path === "/version") return ok({ gitVersion: "v1.33.1+k3s1" });
  if (path.endsWith("accessreviews")) return ok({ ...JSON.parse(body), metadata: {}, status: { allowed: true } });
  if (/\/namespaces\/[^/]+$/.test(path)) return ok({ metadata: { name: "a", uid: "uid" } });
  return list(path.endsWith("/nodes") ? [node("w1", 1)] : []);
}

/** An issuer whose refresh tokens work once, a cluster that takes its ID tokens, and a kubeconfig whose ID token has expired. */
async function setUp({ rotates = true } = {}) {
  const clock = manualClock(Date.now());
  const ends = new Map();
  const state = { grants: 0, refreshToken: "secret-refresh-0", beforeReply: async () => {} };
  function idToken(end) {
    const token = `secret-id-${state.grants}.${Buffer.from(JSON.stringify({ exp: end / 1000 })).toString("base64url")}.s`;
    ends.set(token, end);
    return token;
  }
  function grant() {
    state.grants++;
    if (rotates) state.refreshToken = `secret-refresh-${state.grants}`;
    return { id_token: idToken(clock.time + HOUR), refresh_token: state.refreshToken };
  }
  const issuer = await startStub(async ({ method, body }) => {
    if (method === "GET")
      return ok({ issuer: issuer.credential.server, token_endpoint: `${issuer.credential.server}/token` });
    if (new URLSearchParams(body).get("refresh_token") !== state.refreshToken)
      return { status: 400, body: { error: "invalid_grant", error_description: body } };
    const granted = grant();
    await state.beforeReply();
    return ok(granted);
  });
  const cluster = await startStub((call) =>
    ends.get(call.headers.authorization?.slice("Bearer ".length)) > clock.time ? clusterReply(call) : failure(401),
  );
  const textWith = ({ id_token, refresh_token }) => `# Mine
current-context: a
clusters:
- {name: c, cluster: {server: "${cluster.credential.server}", certificate-authority-data: ${btoa(authority.cert)}}}
contexts:
- {name: a, context: {cluster: c, user: me}}
- {name: b, context: {cluster: c, user: me}}
users:
- name: me
  user:
    auth-provider:
      name: oidc
      config:
        client-id: kubernetes
        id-token: ${id_token}   # short-lived
        idp-certificate-authority-data: ${btoa(authority.cert)}
        idp-issuer-url: ${issuer.credential.server}
        refresh-token: ${refresh_token}
`;
  const file = scratchFile(textWith({ id_token: idToken(clock.time - HOUR), refresh_token: state.refreshToken }));
  const { contexts } = await loadContexts({ kubeconfig: file, contexts: [], allContexts: true, env: {} });
  const credentials = contexts.map(({ credential }) => credential);
  return {
    ...{ clock, state, issuer, file, credentials, ends },
    client: (credential = credentials[0]) => clientFor(credential, { clock, savedLogin: readOrRefresh }),
    kubectlRefreshes: () => fs.writeFileSync(file, textWith(grant())),
    expectSaved(grants) {
      expect(state.grants).toBe(grants);
      const newest = { id_token: [...ends.keys()].at(-1), refresh_token: state.refreshToken };
      expect(fs.readFileSync(file, "utf8")).toBe(textWith(newest));
    },
  };
}

describe("an OIDC login from a kubeconfig", () => {
  it("is refreshed once for all its clients, and replaces the file with its mode and comments", async () => {
    const { file, credentials, client, expectSaved } = await setUp();
    fs.chmodSync(file, 0o640);
    const { ino } = fs.statSync(file);
    await Promise.all([...credentials, ...credentials].map((each) => client(each).read(READ)));
    await client().read(READ);
    expectSaved(1);
    expect(fs.statSync(file).mode & 0o777).toBe(0o640);
    expect(fs.statSync(file).ino).not.toBe(ino);
    expect(fs.readdirSync(dirname(file))).toEqual(["file"]);
  });

  it("lasts through refreshes of its own and of kubectl, and a token that is revoked", async () => {
    const { clock, client, kubectlRefreshes, expectSaved, ends } = await setUp();
    const kept = client();
    for (let hour = 1; hour <= 5; hour++) {
      clock.time += HOUR;
      if (hour % 2 === 0) kubectlRefreshes();
      await kept.read(READ);
      expectSaved(hour);
    }
    ends.clear();
    await kept.read(READ);
    expectSaved(6);
  });

  it("is saved though its client is closed before the issuer answers, and leaves kubectl's lock free meanwhile", async () => {
    const { state, file, client, expectSaved } = await setUp();
    const closing = client();
    const locked = [];
    state.beforeReply = async () => {
      locked.push(fs.existsSync(`${file}.lock`));
      closing.close();
    };
    await errorFrom(closing.read(READ));
    await eventually(() => expectSaved(1));
    expect(locked).toEqual([false]);
  });

  it.each([".lock", ".fleetroll.lock"])("waits for the holder of %s, but not for one that was killed", async (end) => {
    const { clock, file, client, kubectlRefreshes, expectSaved, issuer } = await setUp();
    fs.writeFileSync(file + end, "");
    const reading = client().read(READ);
    await new Promise((resolve) => setImmediate(resolve));
    expect(fs.existsSync(file + end)).toBe(true);
    kubectlRefreshes();
    fs.rmSync(file + end);
    await reading;
    expect(issuer.calls).toEqual([]);

    clock.time += HOUR;
    fs.writeFileSync(file + end, "");
    fs.utimesSync(file + end, 0, 0);
    await client().read(READ);
    expectSaved(2);
  });

  it("keeps a symbolic link", async () => {
    const { file, client, expectSaved } = await setUp();
    fs.renameSync(file, `${file}-real`);
    fs.symlinkSync(`${file}-real`, file);
    await client().read(READ);
    expectSaved(1);
    expect(fs.lstatSync(file).isSymbolicLink()).toBe(true);
  });

  const edit = (from, to) => (file) => fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(from, to));
  it.each([
    ["was moved", (file) => fs.renameSync(file, `${file}-moved`)],
    ["has another client's tokens now", edit("client-id: kubernetes", "client-id: other")],
    ["cannot be edited", edit(/refresh-token: (.*)/, "refresh-token: &t $1\n        copy: *t")],
    ["cannot be replaced", (file) => fs.mkdirSync(`${dirname(file)}/.file.fleetroll`)],
  ])("spends nothing, and names the file, if that %s", async (_, change) => {
    const { file, client, issuer } = await setUp();
    change(file);
    const { reason, message } = await errorFrom(client().read(READ));
    expect({ reason, calls: issuer.calls }).toEqual({ reason: "Unauthorized", calls: [] });
    expect(message).toContain(file);
    expect(message).not.toContain("secret-");
  });

  it("leaves the file as it is, and quotes no token, when the issuer refuses", async () => {
    const { file, client, state } = await setUp();
    const before = fs.readFileSync(file, "utf8");
    state.refreshToken = "another";
    expect((await errorFrom(client().read(READ))).message).toMatch(/^(?!.*secret-).*log in again/);
    expect(fs.readFileSync(file, "utf8")).toBe(before);
  });

  it.each([true, false])("needs its file after an import only if the issuer rotates: %s", async (rotates) => {
    const { file, credentials, client, clock } = await setUp({ rotates });
    const imported = await withReusableToken(credentials[0]);
    expect(isLocalOnly(imported)).toBe(rotates);
    fs.rmSync(file);
    clock.time += HOUR;
    expect(
      await client(imported)
        .read(READ)
        .catch(() => false),
    ).toBe(!rotates);
  });
});

describe("new tokens", () => {
  const tokens = { idToken: "new.id.token", refreshToken: "1// #r" };
  it.each([
    ['{"id-token": null, "refresh-token": "r"}', '{"id-token": "new.id.token", "refresh-token": "1// #r"}'],
    ['{"refresh-token": "r"}', '{"id-token": "new.id.token", "refresh-token": "1// #r"}'],
    ["r:\r\n  refresh-token: r # é\r\n", 'r:\r\n  id-token: new.id.token\r\n  refresh-token: "1// #r" # é\r\n'],
    ["id-token: # r\nrefresh-token: >-\n  r\na: r", 'id-token: new.id.token # r\nrefresh-token: "1// #r"\na: r'],
    ["id-token: a\nrefresh-token: other", "id-token: a\nrefresh-token: other"],
  ])("change nothing else in %j, in any encoding", (before, after) => {
    expect(() => parse(after)).not.toThrow();
    for (const encode of [
      (text) => Buffer.from(text),
      (text) => Buffer.from(`\ufeff${text}`),
      (text) => Buffer.from(text, "latin1"),
      (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
      (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
    ])
      expect(replaceTokens(encode(before), "r", tokens).toString("latin1")).toBe(encode(after).toString("latin1"));
  });
});

describe("commands with an OIDC login", () => {
  it("share one refresh between processes, and go by the file after a restart", async () => {
    const { file, expectSaved, ends, kubectlRefreshes } = await setUp();
    const cli = useCli();
    const planning = ["plan", "-f", cli.write("plan.yaml", plan("p"))];
    const direct = [...planning, "--kubeconfig", file, "--all-contexts"];
    const results = await Promise.all([cli.run(direct), useCli().run(direct)]);
    expectSaved(1);
    results.push(await cli.run(["import", "--kubeconfig", file]));
    expect(results.at(-1)).toMatchObject({ code: 0, stderr: expect.not.stringContaining("OIDC") });
    expectSaved(2);
    kubectlRefreshes();
    ends.clear();
    results.push(await cli.run([...planning, "--imported"]));
    expectSaved(4);
    expect(JSON.stringify(results)).not.toMatch(/secret-|Unauthorized/);
  });

  it.each([true, false])("give a server the refresh token only if it cannot be spent; rotates: %s", async (rotates) => {
    const [{ file, expectSaved, ends, state }, served] = await Promise.all([setUp({ rotates }), useServe()]);
    const imported = await served.remote(["import", "--kubeconfig", file]);
    expect(imported.code, imported.stderr).toBe(0);
    expect(imported.stderr.includes("--service-account")).toBe(rotates);
    expectSaved(1);
    const before = fs.readFileSync(file, "utf8");
    ends.clear();
    const preview = await served.ask("POST", "/v1/preview", { body: { resources: [plan("p"), upgrade("u", ["p"])] } });
    expect(preview.text.includes("Unauthorized"), preview.text).toBe(rotates);
    expect(state.grants > 1).toBe(!rotates);
    expect(fs.readFileSync(file, "utf8")).toBe(before);
    expect(imported.stderr + preview.text + served.process.stderr).not.toContain("secret-");
  });
});
