import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { loadContexts } from "../../../cli/kubeconfig/load-contexts.ts";
import { UserError } from "../../../shared/errors.ts";
import { scratchFolder } from "../../support/processes.ts";

const SECRET = "s3cr3t";
const pem = (what) => `-----BEGIN ${what}-----\n${SECRET}\n-----END ${what}-----\n`;

function config({ name = "edge", server = `https://${name}.test`, cluster = "", user = `token: ${SECRET}` } = {}) {
  return `current-context: ${name}
contexts:
- {name: ${name}, context: {cluster: ${name}, user: ${name}}}
clusters:
- name: ${name}
  cluster:
    server: ${server}
    ${cluster}
users:
- name: ${name}
  user:
    ${user}
`;
}

/** Writes the files, and gives a function that makes their paths. */
function folderOf(files) {
  const folder = scratchFolder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return (name = "") => join(folder, name);
}

const load = (choice) => loadContexts({ contexts: [], allContexts: false, env: {}, ...choice });
const loadText = (text, choice) => load({ kubeconfig: folderOf({ config: text })("config"), ...choice });
const serversOf = ({ contexts }) => contexts.map(({ credential }) => credential.server);

describe("finding kubeconfigs", () => {
  it("prefers --kubeconfig to KUBECONFIG, and that to the home's", async () => {
    const at = folderOf({ a: config({ name: "a" }), b: config({ name: "b" }), ".kube/config": config({ name: "c" }) });
    const env = { HOME: at(), KUBECONFIG: at("b") };
    const choices = [{ kubeconfig: at("a"), env }, { env }, { env: { ...env, KUBECONFIG: "" } }];
    expect((await Promise.all(choices.map(load))).map(({ contexts }) => contexts[0].context)).toEqual(["a", "b", "c"]);
    await expect(load({ kubeconfig: "", env })).rejects.toThrow("--kubeconfig is empty");
    await expect(load({ env: { ...env, KUBECONFIG: at("gone") } })).rejects.toThrow("No file in KUBECONFIG exists");
  });

  it("merges KUBECONFIG first-wins, with each path relative to its own file", async () => {
    const at = folderOf({
      first: "current-context: mixed\ncontexts: [{name: mixed, context: {cluster: edge, user: edge}}]",
      "sub/second": config({ cluster: "certificate-authority: ca.crt" }),
      "sub/ca.crt": pem("CERTIFICATE"),
      third: config({ server: "https://loser.test" }),
    });
    const KUBECONFIG = ["gone", "first", "sub/second", "third"].map((name) => at(name)).join(delimiter);
    const credential = { server: "https://edge.test", token: SECRET, certificateAuthority: pem("CERTIFICATE") };
    expect(await load({ env: { KUBECONFIG } })).toStrictEqual({
      contexts: [{ context: "mixed", file: at("first"), credential }],
      problems: [],
    });
  });

  it("does not fall on to the next file's cluster when one in KUBECONFIG is broken", async () => {
    const at = folderOf({ first: "a: [", second: config() });
    await expect(load({ env: { KUBECONFIG: at("first") + delimiter + at("second") } })).rejects.toThrow("first:1");
  });

  it("takes the only context of a named file, but not of the home's own", async () => {
    const at = folderOf({ ".kube/config": config().replace("current-context: edge", "") });
    expect(serversOf(await load({ kubeconfig: at(".kube/config") }))).toEqual(["https://edge.test"]);
    await expect(load({ env: { HOME: at() } })).rejects.toThrow("no current-context is set");
  });

  it("reads each file of a folder on its own, and reports the bad ones", async () => {
    const k3s = (server) => config({ name: "default", server });
    const at = folderOf({ "a.yaml": k3s("a.test:6443"), b: k3s("b.test"), c: "\tx: [", "ca.crt": "", ".hidden": "" });
    const loaded = await load({ kubeconfig: at() });
    expect(serversOf(loaded)).toEqual(["https://a.test:6443", "https://b.test"]);
    expect(loaded.problems).toEqual([expect.stringContaining(`${at("c")}:1`)]);
  });

  it("loads the good contexts beside a bad or an unknown one", async () => {
    const text = config().replace("contexts:", "contexts:\n- {name: bad, context: {cluster: edg}}");
    const all = await loadText(text, { allContexts: true });
    expect(serversOf(all)).toEqual(["https://edge.test"]);
    expect(all.problems).toEqual([expect.stringMatching(/config:3: .*"edg". Did you mean "edge"\? \(context "bad"\)/)]);
    expect((await loadText(text, { contexts: ["edge", "edge", "egde"] })).problems).toEqual([
      expect.stringContaining('no context named "egde". Did you mean "edge"?'),
    ]);
  });
});

describe("reading a kubeconfig", () => {
  it.each([
    ["with a BOM and CRLF", `\ufeff${config().replaceAll("\n", "\r\n")}`],
    ["in UTF-16", Buffer.from(`\ufeff${config()}`, "utf16le")],
    ["in JSON with tabs", JSON.stringify(parse(config()), null, "\t")],
    ["between document marks", `---\n${config()}---\n`],
    ["with a merge key", `base: &base {token: ${SECRET}}\n${config({ user: "<<: *base" })}`],
    ["with empty fields", config({ cluster: 'proxy-url: ""', user: `{token: ${SECRET}, exec: null, as-groups: []}` })],
  ])("works %s", async (_, text) => {
    expect((await loadText(text)).contexts[0].credential).toStrictEqual({ server: "https://edge.test", token: SECRET });
  });

  it.each(["042", "no", "1e3", "2027-01-01"])("keeps %s as it was written", async (word) => {
    const { contexts } = await loadText(config({ name: word, user: `token: ${word}` }));
    expect(contexts).toMatchObject([{ context: word, credential: { token: word } }]);
  });

  it("carries over every way of connecting", async () => {
    const cluster = `proxy-url: socks5://proxy.test
    tls-server-name: kubernetes
    insecure-skip-tls-verify: yes
    extensions: [{name: client.authentication.k8s.io/exec, extension: {port: 1}}]`;
    const user = `client-certificate-data: ${btoa(pem("CERTIFICATE"))}
    client-key: keys/key.pem
    tokenFile: token
    username: me
    password: 1234
    as: other
    as-groups: [ops]
    auth-provider: {name: oidc, config: {id-token: id, idp-issuer-url: "https://idp.test"}}
    exec: {apiVersion: v1, command: ./login, args: [--port, 80], env: [{name: A, value: b}], provideClusterInfo: true}`;
    const at = folderOf({ config: config({ cluster, user }), "keys/key.pem": pem("KEY") });
    expect((await load({ kubeconfig: at("config") })).contexts[0].credential).toStrictEqual({
      server: "https://edge.test",
      proxyUrl: "socks5://proxy.test",
      tlsServerName: "kubernetes",
      insecure: true,
      clientCertificate: pem("CERTIFICATE"),
      clientKey: pem("KEY"),
      tokenFile: at("token"),
      basicAuth: { username: "me", password: "1234" },
      impersonate: { user: "other", groups: ["ops"] },
      oidc: { idToken: "id", issuer: "https://idp.test" },
      exec: {
        apiVersion: "v1",
        command: at("login"),
        args: ["--port", "80"],
        env: { A: "b" },
        provideClusterInfo: true,
        clusterConfig: { port: 1 },
      },
    });
  });

  it("leaves token-file unread until the token is needed", async () => {
    const at = folderOf({ config: config({ user: "token-file: not-there-yet" }) });
    const { contexts } = await load({ kubeconfig: at("config") });
    expect(contexts[0].credential).toStrictEqual({ server: "https://edge.test", tokenFile: at("not-there-yet") });
  });

  it("leaves a bare exec command to PATH", async () => {
    const { contexts } = await loadText(config({ user: "exec: {apiVersion: v1, command: aws}" }));
    expect(contexts[0].credential.exec.command).toBe("aws");
  });

  it.each([
    [config({ user: `token: "${SECRET}\\q"` }), "config:12: this is not valid YAML"],
    [config({ user: `token: *${SECRET}` }), "Quote any value that starts with *"],
    [config({ user: `token: [${SECRET}]` }), "config:12: users.user.token must be text"],
    [config({ user: "token: REDACTED" }), "config view --raw"],
    [config({ user: `client-certificate-data: ${SECRET}` }), "config:12: client-certificate-data is not a whole PEM"],
    [config({ user: `client-certificate-data: ${btoa(pem("CERTIFICATE"))}` }), "client-key is missing"],
    [config({ user: `client-certificate: ${btoa(pem("CERTIFICATE"))}` }), "must name a file"],
    [config({ user: "as-groups: [viewers]" }), "needs a user to impersonate"],
    [config({ user: "auth-provider: {name: gcp}" }), "gke-gcloud-auth-plugin"],
    [config({ cluster: "certificate-authority: gone.crt" }), "gone.crt, which does not exist"],
    [config({ cluster: `proxy-url: ftp://me:${SECRET}@proxy.test` }), "config:8: proxy-url must be a URL"],
    [config({ cluster: "insecure-skip-tls-verify: maybe" }), "must be true or false"],
    [config({ server: '""' }), "clusters.cluster.server is not valid"],
    [config({ server: "" }), "clusters.cluster.server is missing"],
    [config() + config(), "config:13: this key is given twice"],
    [`${config()}---\n${config()}`, "config:14: a second document"],
    [`${config()}- name: edge\n`, 'config:13: a second user is named "edge"'],
    [`\`\`\`yaml\n${config()}\`\`\``, "remove the ``` lines"],
    [config().replace(": ", ":\u00a0"), "non-breaking spaces"],
    ["kind: Plan", "not a kubeconfig"],
    [btoa(config()), "decode it first"],
    ["", "there is no context in it"],
    ["[".repeat(100_000), "config"],
  ])("names the place and the remedy of fault %#, and quotes no secret", async (text, words) => {
    const error = await loadText(text).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toContain(words);
    expect(inspect(error)).not.toContain(SECRET);
  });
});
