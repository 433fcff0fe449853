import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { allAt, BUILDS, DISTRIBUTIONS, useDistribution } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { naming, saying } from "../../support/report.ts";
import { manageCluster } from "../../support/sandbox-cluster.ts";
import { nodesOf } from "../../support/sandbox-history.ts";

const [FROM, PATCH] = ["v1.34.2", { version: "v1.34.3" }];
const LINES = ["Starting", 'failed to run Kubelet: unknown feature gate "Gone"', "k3s.service: Main process exited"];
const CRASHES = { crashes: { logs: LINES, noticedAfterMs: 40 * SECOND } };
const live = (version: string) => ({ version, lease: true });

function useNodes(distribution = "k3s", names = ["s1", "w1", "w2"], version = FROM) {
  return useDistribution(distribution, Object.fromEntries(names.map((name) => [name, live(version)])));
}

/** By node, what each `prepare` has told its timer. */
function timersIn(t) {
  const prepares = t.edge.history.filter(({ type, step }) => type === "jobCreated" && step === "prepare");
  return Object.fromEntries(
    prepares.map(({ node, manifest }) => {
      const values = manifest.spec.template.spec.containers[0].env.filter(({ name }) => name.startsWith("REVERT_"));
      return [node, values.map(({ value }) => value).join(" ")];
    }),
  );
}

const failedNode = (status) => status.clusters[0].nodes.find(({ phase }) => phase === "Failed");
const logsOf = async (t, node: string) =>
  (await t.home.api.explain({ cluster: "edge", node })).upgrades[0].nodes.find(({ logs }) => logs)?.logs;

describe("arming", () => {
  it.each(DISTRIBUTIONS)("arms each node of %s before its cordon", async (distribution) => {
    const t = await useNodes(distribution, ["s1", "w1"]);
    expect(await t.runRecipe(PATCH)).toMatchObject({ phase: "Succeeded" });
    expect(timersIn(t)).toEqual({ s1: "600 false", w1: "600 false" });
    const steps = t.lines("podEnded", "cordon").filter((line) => /w1( prepare| upgrade|$)/.test(line));
    expect(steps).toEqual(["podEnded w1 prepare", "cordon w1", "podEnded w1 upgrade"]);
  });

  it.each([
    ["k3s", "another minor", "v1.33.11", "v1.34.7", {}, ["s1", "w1"], "0 false"],
    [
      "k3s",
      "another minor, with restoreSnapshot",
      "v1.33.11",
      "v1.34.7",
      { restoreSnapshot: true },
      ["s1", "w1"],
      "600 true",
    ],
    ["k3s", "a patch, with restoreSnapshot", FROM, "v1.34.3", { restoreSnapshot: true }, ["s1", "w1"], "600 false"],
    [
      "rke2",
      "another minor beside others",
      "v1.34.3",
      "v1.35.0",
      { restoreSnapshot: true },
      ["s1", "s2", "s3", "w1"],
      "0 false",
    ],
    ["kubeadm", "another minor", "v1.33.4", "v1.34.3", { restoreSnapshot: true }, ["s1", "w1"], "600 false"],
  ])("tells a %s server that goes to %s", async (distribution, _what, from, version, revert, names, told) => {
    const t = await useNodes(distribution, names, from);
    expect(await t.runRecipe({ version, revert })).toMatchObject({ phase: "Succeeded" });
    expect(timersIn(t)).toMatchObject({ s1: told, w1: "600 false" });
  });

  it("arms no server whose patch takes etcd to another minor, and plan says so", async () => {
    const t = await useNodes("k3s", ["s1", "w1"], "v1.33.10");
    const version = "v1.33.11";
    const { warnings } = await t.previewRecipe({ version });
    expect(warnings).toContainEqual(naming("No revert on server s1", "etcd from v3.5", "to v3.6", "restoreSnapshot"));
    await t.runRecipe({ version });
    expect(timersIn(t)).toEqual({ s1: "0 false", w1: "600 false" });
  });

  it("says in plan where no timer can be armed, and what stays on kubeadm", async () => {
    const t = await useNodes("kubeadm");
    t.edge.show("w2", { osImage: "Alpine Linux v3.20" });
    expect((await t.previewRecipe(PATCH)).warnings.join()).not.toMatch(/only the kubelet/);
    const { warnings } = await t.previewRecipe({ version: "v1.35.0" });
    expect(warnings).toContainEqual(naming("No revert timer", "w2", "systemd"));
    expect(warnings).toContainEqual(naming("On s1 only the kubelet can revert"));
    expect((await t.previewRecipe({ ...PATCH, revert: false })).warnings.join()).not.toMatch(/revert/);
  });

  it("runs no prepare with revert: false, and a bad release then stays", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...CRASHES });
    expect(failedNode(await t.runRecipe({ ...PATCH, revert: false }))).toMatchObject({ reason: "NodeNotReady" });
    expect(timersIn(t)).toEqual({});
    expect(t.cordoned()).toEqual(["w1"]);
  });

  it("goes on with a warning where the node cannot be armed, and leaves no failed Job", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", step: "prepare", exitCode: 69, logs: ["The node has no systemd."] });
    const { phase, clusters } = await t.runRecipe(PATCH);
    expect(phase).toBe("Succeeded");
    expect(clusters[0].nodes.flatMap(({ warnings = [] }) => warnings)).toEqual([
      naming("w1", "no timer", "no systemd"),
    ]);
    expect(t.edge.jobs().filter(({ verdict }) => !verdict?.succeeded)).toEqual([]);
  });

  it("fails a node whose prepare fails, before any cordon", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", step: "prepare", exitCode: 1 });
    expect(failedNode(await t.runRecipe(PATCH))).toMatchObject({ name: "w1", reason: "JobFailed" });
    expect(nodesOf(t.edge, "cordon")).toEqual(["s1"]);
  });
});

describe("a release that does not start", () => {
  it.each(DISTRIBUTIONS)("leaves a %s worker Reverted, in service, with its last lines", async (distribution) => {
    const t = await useNodes(distribution);
    t.edge.script({ node: "w1", ...CRASHES });
    const status = await t.runRecipe(PATCH);

    const old = FROM + BUILDS[distribution];
    expect(status).toMatchObject({ phase: "Failed", reason: "Reverted" });
    expect(failedNode(status)).toMatchObject(saying("Failed", "Reverted", "w1", old, LINES[1], "not cordoned"));
    expect(await logsOf(t, "w1")).toEqual(LINES);
    expect(t.cordoned()).toEqual([]);
    expect(nodesOf(t.edge, "podStarted", "upgrade").filter((node) => node !== "s1")).toEqual(["w1"]);
  });

  it("keeps the slot while the node is away, past verifyTimeout, and says what it will do", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...CRASHES });
    await t.applyRecipe(
      { ...PATCH, jobTimeout: "2m", revert: { after: "20m" } },
      { strategy: { verifyTimeout: "2m" } },
    );
    await t.until("nodeNotReady w1");
    const { status } = await t.after(15 * MINUTE);
    expect(status).toMatchObject({ phase: "Running", inProgress: 1, message: naming("20m", "goes back to", FROM) });
    expect(failedNode((await t.ended()).status)).toMatchObject({ name: "w1", reason: "Reverted" });
    expect(await logsOf(t, "w1")).toEqual(LINES);
  });

  it("is noticed on a lone server, which nothing marks NotReady", async () => {
    const t = await useNodes("k3s", ["s1"]);
    t.edge.script({ crashes: { logs: LINES, withApi: true } });
    await t.applyRecipe(PATCH);
    await t.until("reverted s1");
    expect(failedNode((await t.after(2 * MINUTE)).status)).toMatchObject({ reason: "Reverted" });
    expect(t.cordoned()).toEqual([]);
  });

  it("is not installed again by the Job's next pod, or by a Job that replaces a lost one", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...CRASHES });
    await t.applyRecipe(PATCH);
    await t.until("nodeNotReady w1");
    t.edge.deleteJob(t.edge.jobs().find(({ verdict }) => !verdict));
    expect(failedNode((await t.ended()).status)).toMatchObject(saying("Failed", "Reverted", LINES[1]));
    expect(t.lines("reverted")).toEqual(["reverted w1"]);
  });

  it("leaves a node cordoned that is back on its old version with no record of a revert", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", keepVersion: true, reboot: { forMs: MINUTE } });
    expect(failedNode(await t.runRecipe(PATCH))).toMatchObject(saying("Failed", "Reverted", "w1", "no record"));
    expect(t.cordoned()).toEqual(["w1"]);
  });

  it("is reported by another home, which has only the node to go by, until a retry", async () => {
    const t = await useNodes();
    const bad = t.edge.script({ node: "w1", ...CRASHES });
    await t.runRecipe(PATCH);
    const other = manageCluster(t.world, await t.world.addHome(), t.edge);
    await other.home.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.home.apply([recipeUpgrade(PATCH)]);
    expect(failedNode((await other.ended()).status)).toMatchObject({ name: "w1", reason: "Reverted" });
    expect(t.lines("reverted")).toHaveLength(1);

    bad.remove();
    await other.home.api.retry({ upgrade: "up" });
    expect((await other.ended()).status.phase).toBe("Succeeded");
  });
});

describe("what is no revert", () => {
  it("a node that is slow to come back on the new version", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", reboot: { forMs: 15 * MINUTE } });
    expect(await t.runRecipe(PATCH)).toMatchObject({ phase: "Succeeded" });
  });

  it("a node that stays on its old version without ever going away", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1"));
    t.edge.script({ node: "w1", keepVersion: true });
    const status = await t.runRecipe({ ...PATCH, revert: { after: "1m" } });
    expect(failedNode(status)).toMatchObject({ name: "w1", reason: "VersionMismatch" });
    expect(t.cordoned()).toEqual(["w1"]);
  });
});
