import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { OPERATIONS } from "../../../../shared/model/api/operations.ts";
import { NEW, plan, upgrade } from "../../../support/documents.ts";
import { filesIn } from "../../../support/files.ts";
import { eventually, useSharedControlPlane } from "../../../support/fixtures.ts";
import { useServer } from "../../../support/handler-context.ts";
import { pathOf } from "../../../support/kube/api.ts";
import { k3sKubeconfig, useServe } from "../../../support/serve.ts";

const cluster = await useSharedControlPlane();

const NAMESPACE = "system-upgrade";
const KINDS = `admin serverLogin whole envFile dockerAuth clusterOnly channelLogin channelQuery proxyLogin checkToken
  checkQuery webhookKey webhookQuery webhookPath slackPath unknownLogin`.split(/\s+/);
const MARK = Object.fromEntries(KINDS.map((kind) => [kind, `marker+${kind}=0123456789abcdef`]));

function secret(name: string, stringData: object): object {
  return { apiVersion: "v1", kind: "Secret", metadata: { name, namespace: NAMESPACE }, stringData };
}

/** As it is, percent-encoded, and in base64 at each offset. */
function spellingsOf(value: string): string[] {
  return [value, encodeURIComponent(value)].flatMap((text) => [
    text,
    ...[0, 1, 2].map((skip) => btoa(text.slice(skip)).slice(0, -4)),
  ]);
}

function leaks(markers: Record<string, string>, places: Record<string, string>): string[] {
  return Object.entries(places).flatMap(([place, text]) =>
    Object.entries(markers).flatMap(([kind, value]) =>
      spellingsOf(value).some((spelling) => text.includes(spelling)) ? `${kind} in ${place}` : [],
    ),
  );
}

it("a failing rollout leaves no kind of secret in the home, a log, a viewer's reply, a notification or the cluster", async () => {
  const inUrl = Object.fromEntries(Object.entries(MARK).map(([kind, value]) => [kind, encodeURIComponent(value)]));
  const channel = await useServer({ status: 302, headers: { location: `/releases/tag/${encodeURIComponent(NEW)}` } });
  const [check, hooks] = [await useServer(), await useServer()];
  const refuser = await useServer({ status: 400, body: { error: `no ${MARK.checkToken} or ${MARK.checkQuery}` } });
  await cluster.kubelet.addNodes({ name: "s1", roles: ["control-plane"] });
  await cluster.workloads.addNamespace(NAMESPACE);
  const own = { metadata: { name: "own" }, stringData: { "config.yaml": `auth:\n  password: "${MARK.clusterOnly}"` } };
  await cluster.api.create(pathOf("secrets", { namespace: NAMESPACE }), own);
  const printed = [MARK.whole, MARK.envFile, inUrl.envFile, MARK.dockerAuth, btoa(MARK.clusterOnly), MARK.proxyLogin];
  const lastLine = `failed: ${printed.join(" ")} https://me:${inUrl.unknownLogin}@example.com`;
  cluster.kubelet.script({ exitCode: 1, logs: [`${"x".repeat(490)}${MARK.envFile}`, lastLine] });

  const served = await useServe({ env: { FLEETROLL_TOKEN: MARK.admin } });
  const { cli } = served;
  const server = cluster.credential.server.replace("//", `//me:${inUrl.serverLogin}@`);
  const envs = [{ name: "HTTPS_PROXY", value: `http://me:${inUrl.proxyLogin}@proxy.example.com` }];
  const notify = [
    { webhook: `${hooks.url}/in?token=${inUrl.webhookQuery}`, secret: "hook" },
    { webhook: `${refuser.url}/in/${inUrl.webhookPath}` },
    { slack: { secret: "slack" } },
  ];
  const checkWith = (kind, url, rest = {}) => [
    { name: "shop", [kind]: { url: `${url}?key=${inUrl.checkQuery}`, ...rest }, secret: "check" },
  ];
  const file = cli.write(
    "up.yaml",
    secret("repo", {
      whole: MARK.whole,
      "env.sh": `export REPO_PASSWORD=${MARK.envFile}\n`,
      "config.json": JSON.stringify({ auths: { r: { auth: btoa(`me:${MARK.dockerAuth}`) } } }),
    }),
    secret("check", { token: MARK.checkToken }),
    secret("hook", { key: MARK.webhookKey }),
    secret("slack", { url: `${hooks.url}/services/${inUrl.slackPath}` }),
    plan("k3s", {
      channel: `http://me:${inUrl.channelLogin}@${channel.host}/channels/stable?token=${inUrl.channelQuery}`,
      secrets: [{ name: "repo" }, { name: "own" }],
      upgrade: { image: "rancher/k3s-upgrade", envs },
    }),
    upgrade("up", ["k3s"], { strategy: { retries: 0 }, notify, checks: checkWith("http", check.url) }),
  );
  const previewed = upgrade("other", ["k3s"], { checks: checkWith("prometheus", refuser.url, { query: "up == 0" }) });
  const commands = [
    await cli.run([
      "import",
      "edge",
      "--kubeconfig",
      k3sKubeconfig(cli, "edge.yaml", { ...cluster.credential, server }),
    ]),
    await cli.run(["validate", "-f", file, "-o", "yaml"]),
    await cli.run(["apply", "-f", file]),
  ];
  expect(commands.map(({ code }) => code)).toEqual([0, 0, 0]);
  const viewer = await served.tokenFor("viewer");
  const session = (await served.ask("POST", "/v1/sessions", { token: viewer })).json.token;
  const agent = (await served.ask("POST", "/v1/agents", { body: { name: "ship", labels: {} } })).json.token;
  await served.ask("DELETE", "/v1/clusters/ship");
  await served.until("up", { phase: "Failed" });
  // The failure, to the webhook and to Slack.
  await eventually(() => expect([hooks.calls.length, refuser.calls.length > 0]).toEqual([2, true]));
  const preview = await served.ask("POST", "/v1/preview", { body: { resources: [previewed] } });
  commands.push(await cli.run(["explain", "edge/s1"]));
  commands.push(await cli.run(["backup", "backup.bin"], { env: { FLEETROLL_PASSPHRASE: "a long enough passphrase" } }));

  // Each secret has reached the one server that it is for.
  expect(channel.calls[0].headers.authorization).toBe(`Basic ${btoa(`me:${MARK.channelLogin}`)}`);
  expect(channel.calls[0].url.searchParams.get("token")).toBe(MARK.channelQuery);
  expect(check.calls[0].url.searchParams.get("key")).toBe(MARK.checkQuery);
  expect(hooks.calls.map(({ url }) => url.searchParams.get("token"))).toContain(MARK.webhookQuery);
  expect(refuser.calls[0].url.pathname).toBe(`/in/${inUrl.webhookPath}`);
  for (const { body } of hooks.calls) expect(body).toMatch(/failed: (\*\*\* ){6}\S*\*\*\*@example.com/);

  const replies = { metrics: (await served.ask("GET", "/metrics")).text, preview: preview.text };
  for (const { method, path, role } of Object.values(OPERATIONS)) {
    if (method !== "GET" || role !== "viewer") continue;
    const filled = path.replace("{cluster}", "edge").replace(/\{\w+\}/, "up");
    const query = path === "/v1/commands" ? "?upgrade=up" : "";
    const { status, text } = await served.ask(method, filled + query, { token: session });
    expect(status, path).toBe(200);
    replies[path] = text;
  }
  await served.ask("DELETE", "/v1/sessions", { token: session });
  const objects = {};
  for (const kind of ["nodes", "events", "leases", "jobs", "pods"])
    objects[kind] = JSON.stringify(await cluster.api.list(pathOf(kind)));
  expect(objects.nodes).toContain("failed: ***");

  const markers = { ...MARK, viewer, session, agent, credential: cluster.credential.token };
  const places = {
    ...filesIn(cli.home),
    ...replies,
    ...objects,
    backup: readFileSync(join(cli.folder, "backup.bin"), "latin1"),
    commands: JSON.stringify(commands),
    log: served.process.stdout + served.process.stderr,
    notifications: JSON.stringify([...hooks.calls, ...refuser.calls].map(({ body }) => body)),
  };
  // The Plan asks for this variable in its Job.
  expect(leaks(markers, places)).toEqual(["proxyLogin in jobs", "proxyLogin in pods"]);
});
