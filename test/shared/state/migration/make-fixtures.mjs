// Writes test/support/fixtures/release-19662fa with the code of that commit. The README there says how to run it.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

const load = (file) => import(pathToFileURL(resolve(process.argv[2], file)).href);
const { backUp } = await load("cli/backup/back-up.ts");
const { openHome } = await load("cli/home/home.ts");
const { contextOf } = await load("cli/runner/pipeline.ts");
const { apiFor } = await load("functions/api/api.ts");
const { OLD, plan, upgrade } = await load("test/support/documents.ts");
const { SandboxWorld } = await load("test/support/sandbox-pipeline.ts");

const passphrase = "the passphrase of a fixture";
const channel = "https://marker-user:marker-password@releases.example.com/os?token=marker-query";
const runChannel = "https://releases.example.com/hotfix?token=marker-run";
const channels = [
  [channel, "v2.0.1"],
  [runChannel, "v1.0.0"],
];
const NODES = ["w1", "w2", "w3"];

const folder = mkdtempSync(join(tmpdir(), "fleetroll-fixture-"));
const world = new SandboxWorld();
for (const [url, version] of channels) world.fleet.channels.set(url, version);
const home = await world.addHome();
await home.stop();
await home.home.close();
Object.assign(home.home, await openHome(folder, "create", world.timeline));
home.api = apiFor(contextOf(home.home, home.outside), "tester");

// What it does to each cluster is noted, so that a test can bring a new sandbox to the same state.
const actions = {};
const { connect } = home.outside;
home.outside.connect = (credential) => {
  const link = connect(credential);
  async function act(action, expiresAt) {
    const outcome = await link.act(action, expiresAt);
    if (outcome.result === "done") actions[credential.server].push(action);
    return outcome;
  }
  return { ...link, act };
};
await home.restart();

async function addCluster(name, forRun) {
  const cluster = world.fleet.add({ name, nodes: NODES.map((node) => ({ name: node, version: OLD })) });
  const credential = { ...world.fleet.credentialOf(name), token: "marker-credential" };
  actions[credential.server] = [];
  await home.api.importCluster({ name, credential, forRun });
  return cluster;
}

function untilRunning(cluster, name) {
  cluster.script({ node: name, hold: true });
  return world.runUntil(() => cluster.history.some(({ type, node }) => type === "podStarted" && node === name));
}

const osPlan = (name, spec) => plan(name, { upgrade: { image: `example.com/${name}` }, ...spec });

const clusters = [await addCluster("lab", true)];
await home.apply([osPlan("hotfix", { channel: runChannel }), upgrade("hotfix", ["hotfix"])], { clusters: ["lab"] });
await untilRunning(clusters[0], "w1");

for (const name of ["a", "b", "c"]) clusters.push(await addCluster(name));
const notify = [{ webhook: "https://hooks.example.com/in?key=marker-webhook", events: ["Started"] }];
await home.apply([
  { apiVersion: "v1", kind: "Secret", metadata: { name: "repo" }, stringData: { password: "marker-secret" } },
  osPlan("patch", { channel, secrets: [{ name: "repo" }] }),
  upgrade("os", ["patch"], { notify }),
]);
await untilRunning(clusters[2], "w2");

// Its bytes stay in the file and the log, though no record has them.
await home.apply([osPlan("gone", { channel: "https://releases.example.com/gone?token=marker-deleted" })]);
await home.api.delete({ kind: "plans", name: "gone" });
await home.stop();

const output = (name) => new URL(`../../../support/fixtures/release-19662fa/${name}`, import.meta.url);
const now = world.timeline.now();
await backUp({ name: folder, ...home.home, onAws: false }, output("fleet.backup").pathname, passphrase, now);
// Copied while it is open, as a process that is killed leaves it.
for (const name of ["fleetroll.db", "fleetroll.db-wal", "key"])
  writeFileSync(output(`${name}.gz`), gzipSync(readFileSync(join(folder, name)), { level: 9 }));

const LASTING = ["patchNode", "createNamespace", "createServiceAccount", "putSecret"];
const staged = clusters.map((cluster) => {
  const running = cluster.jobs().filter(({ pods }) => pods.some(({ phase }) => phase === "Running"));
  const lasts = ({ kind, job }) => LASTING.includes(kind) || running.some(({ name }) => name === job?.metadata.name);
  const upgraded = cluster.history.filter(({ type, step }) => type === "jobCreated" && step === "upgrade");
  return {
    name: cluster.name,
    nodes: NODES.map((name) => ({ name, version: OLD })),
    started: upgraded.map(({ node }) => node),
    actions: actions[world.fleet.credentialOf(cluster.name).server].filter(lasts),
  };
});
writeFileSync(output("clusters.json"), `${JSON.stringify({ now, passphrase, channels, clusters: staged })}\n`);
await world.close();
rmSync(folder, { recursive: true });
