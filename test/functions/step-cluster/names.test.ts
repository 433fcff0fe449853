import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD, OS_PATCH, plan, SERVERS, WORKERS } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
const MASTER = "node-role.kubernetes.io/master";

describe("a selector that matches nothing", () => {
  it.each([
    { key: CONTROL_PLANE, value: "true", real: `${CONTROL_PLANE}=""` },
    { key: MASTER, value: "", real: CONTROL_PLANE },
    { key: "zoen", value: "a", real: "zone=" },
    { key: "zone", value: "A", real: "zone=" },
  ])("$key=$value fails the rollout, showing what nodes have", async ({ key, value, real }) => {
    const t = await useCluster([server("s1", { roleValue: "", labels: { zone: "a" } })]);
    await t.apply([plan("k3s", { nodeSelector: { matchLabels: { [key]: value } } })]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "NoNodesSelected", "k3s", key, real));
    expect((await t.ended()).status).toMatchObject({ counts: { Failed: 1 }, clusters: [{ phase: "Failed" }] });
    expect(t.edge.counts().actions).toEqual({});

    await t.apply([plan("k3s")]);
    expect((await t.after(MINUTE)).status).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.node("s1").kubeletVersion).toBe(NEW);
  });

  it("fails the rollout of a cluster that has no nodes", async () => {
    const t = await useCluster([]);
    await t.apply([plan("k3s")]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "NoNodesSelected", "no nodes"));
  });

  it("is a warning beside a Plan that selects some", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("servers", { nodeSelector: SERVERS }), plan("agents", { nodeSelector: WORKERS })]);

    const { cluster } = await t.ended();
    expect(cluster).toMatchObject({ phase: "Succeeded" });
    expect(cluster?.warnings).toContainEqual(naming("agents selects no node", CONTROL_PLANE));
  });

  it("in one cluster does not fail the rollout of another, and is not counted as success", async () => {
    const t = await useCluster([server("s1")]);
    await t.world.addCluster({ name: "other", nodes: [server("s1", { labels: { go: "yes" } })] });
    await t.apply([plan("k3s", { nodeSelector: { matchLabels: { go: "yes" } } })]);

    const { status } = await t.ended();
    expect(status).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect(status.clusters.find(({ name }) => name === "edge")).toMatchObject({ reason: "NoNodesSelected" });
  });
});

describe("servers in the workers' Plan", () => {
  it.each([
    { roles: ["control-plane", "etcd"], roleValue: "true", count: 3, most: 1 },
    { roles: ["control-plane"], roleValue: "", count: 3, most: 1 },
    { roles: ["master"], roleValue: "", count: 4, most: 1 },
    { roles: ["master", "etcd"], roleValue: "true", count: 5, most: 2 },
  ] as const)("go first, $most of $count at a time: $roles='$roleValue'", async ({ roles, roleValue, count, most }) => {
    const servers = Array.from({ length: count }, (_, index) => server(`s${index}`, { roles: [...roles], roleValue }));
    const t = await useCluster([worker("a1"), worker("a2"), ...servers]);
    await t.apply([plan("agents", { concurrency: 10 })]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    const lines = t.lines("cordon", "uncordon");
    expect(lines.slice(count * 2).toSorted()).toEqual(["cordon a1", "cordon a2", "uncordon a1", "uncordon a2"]);
    let down = 0;
    const peaks = lines.slice(0, count * 2).map((line) => (line.startsWith("cordon") ? ++down : --down));
    expect(Math.max(...peaks)).toBe(most);
  });

  it("are upgraded once when the servers' Plan has them too", async () => {
    const t = await useCluster([worker("a1"), server("s1")]);
    await t.apply([plan("agents"), plan("servers", { nodeSelector: SERVERS })]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.lines("jobCreated")).toEqual(["jobCreated s1 upgrade", "jobCreated a1 upgrade"]);
  });
});

describe("the order of Plans", () => {
  it.each([
    { image: "rancher/k3s-upgrade", args: ["prepare", "first"] },
    { image: "rancher/rke2-upgrade:v1.34.1-rke2r1", args: ["prepare", "first"] },
    { image: "example.com/wait", args: ["first"] },
  ])("follows a prepare that names one, which is not run: %j", async (prepare) => {
    const t = await useCluster([worker("w1"), worker("w2")]);
    await t.apply([plan("second", { ...OS_PATCH, prepare }), plan("first", OS_PATCH)]);

    await t.ended();
    const jobs = t.edge.history.flatMap((entry) => (entry.type === "jobCreated" ? `${entry.plan} ${entry.step}` : []));
    expect(jobs).toEqual(["first upgrade", "first upgrade", "second upgrade", "second upgrade"]);
  });

  it("ends even when two Plans wait for each other", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    const awaiting = (name: string) => ({ prepare: { image: "rancher/k3s-upgrade", args: ["prepare", name] } });
    await t.apply([
      plan("agents", { nodeSelector: WORKERS, ...awaiting("servers") }),
      plan("servers", { nodeSelector: SERVERS, ...awaiting("agents") }),
    ]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.lines("cordon")).toEqual(["cordon s1", "cordon w1"]);
  });

  it("waits at concurrency 0, says so, and goes on once that is raised", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { concurrency: 0 })]);

    expect((await t.after(HOUR)).status).toMatchObject({ reason: "ConcurrencyZero", message: naming("k3s") });
    expect(t.lines()).toEqual([]);
    await t.apply([plan("k3s")]);
    expect((await t.after(MINUTE)).status).toMatchObject({ phase: "Succeeded", rollout: "up-1" });
  });
});

describe("system-upgrade-controller in the same cluster", () => {
  const rival = { namespace: "system-upgrade", name: "k3s", controllerRuns: true };

  it("is not raced while it has a Plan of the same name", async () => {
    const t = await useCluster([server("s1")]);
    const held = t.edge.addRivalPlan(rival);
    await t.apply([plan("k3s")]);

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "RivalController", "system-upgrade/k3s"));
    expect(t.lines()).toEqual([]);
    held.release();
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("is noticed between nodes when its Plan is put back", async () => {
    const t = await useCluster([server("s1"), worker("w1")], { jobMs: 3 * MINUTE });
    await t.apply([plan("k3s")]);
    await t.until("podStarted s1 upgrade");
    t.edge.addRivalPlan(rival);

    expect((await t.after(10 * MINUTE)).cluster).toMatchObject(saying("Blocked", "RivalController"));
    expect(t.lines("cordon")).toEqual(["cordon s1"]);
  });

  it.each([
    { ...rival, name: "other", warned: false },
    { ...rival, controllerRuns: false, warned: true },
  ])("is no obstacle otherwise: %j", async ({ warned, ...other }) => {
    const t = await useCluster([worker("w1")], { jobMs: 5 * MINUTE });
    t.edge.addRivalPlan(other);
    await t.apply([plan("k3s", OS_PATCH)]);

    expect((await t.after(MINUTE)).cluster?.warnings ?? []).toEqual(warned ? [naming("system-upgrade/k3s")] : []);
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });
});

describe("long names", () => {
  it("give valid and distinct Jobs and labels, wherever a dot or a dash falls", async () => {
    const lengths = Array.from({ length: 45 }, (_, index) => index + 19);
    const names = lengths.flatMap((length) =>
      [".", "-"].map((mark) => `${"n".repeat(length)}${mark}${"x".repeat(50)}`),
    );
    const t = await useCluster(names.map((name) => worker(name)));
    const steps = { ...OS_PATCH, prepare: { image: "example.com/backup" }, concurrency: 90 };
    await t.apply([plan(`${"p".repeat(15)}.${"q".repeat(47)}`, steps)], { strategy: { prePull: true } });

    expect((await t.ended()).cluster).toMatchObject({ phase: "Succeeded", progress: { done: 90 } });
    const jobs = t.manifests().map(({ metadata }) => metadata);
    expect(new Set(jobs.map(({ name }) => name)).size).toBe(270);
    expect(new Set(jobs.map(({ labels }) => labels["upgrade.cattle.io/node"])).size).toBe(90);
  });
});

describe("a node that is deleted", () => {
  it.each([
    { phase: "Preparing", script: { step: "pull", imagePull: true } },
    { phase: "Preparing", script: { step: "prepare", hold: true } },
    { phase: "Draining", script: {} },
    { phase: "Upgrading", script: { imagePull: true } },
  ] as const)("while $phase is Skipped, and the next starts: $script", async ({ phase, script }) => {
    const t = await useCluster([server("s1", { version: NEW }), worker("w1"), worker("w2")]);
    t.edge.script({ node: "w1", ...script });
    t.edge.addPod({ name: "web", node: "w1", stuck: phase === "Draining" });
    await t.apply([plan("k3s", { drain: {}, prepare: { image: "example.com/backup" } })], {
      strategy: { prePull: true },
    });
    expect((await t.after(3 * MINUTE)).nodes.w1).toMatchObject({ phase });
    t.edge.removeNode("w1");

    expect(await t.after(3 * MINUTE)).toMatchObject({
      status: { phase: "Succeeded" },
      nodes: { w1: saying("Skipped", "NodeGone", "w1"), w2: { phase: "Succeeded" } },
    });
    expect(t.edge.jobs().filter(({ verdict }) => !verdict)).toEqual([]);
    await t.after(HOUR);
    expect(t.edge.jobs()).toEqual([]);
  });

  it("while it is queued is Skipped", async () => {
    const t = await useCluster([worker("w1"), worker("w2"), worker("w3")]);
    await t.apply([plan("os", OS_PATCH)]);
    await t.until("podStarted w1 upgrade");
    t.edge.removeNode("w2");

    expect((await t.ended()).nodes).toMatchObject({ w2: saying("Skipped", "NodeGone"), w3: { phase: "Succeeded" } });
  });

  it("and joins again under its name is another node, and gets a Job of its own after a retry", async () => {
    const t = await useCluster([server("s1", { version: NEW }), worker("w1")]);
    t.edge.script({ times: 1, hold: true });
    await t.apply([plan("k3s")]);
    await t.until("podStarted w1 upgrade");
    t.edge.removeNode("w1");
    t.edge.addNode({ name: "w1", version: OLD });

    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Failed", reason: "NodeLost" });
    await t.home.api.retry({ upgrade: "up" });
    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.node("w1")).toMatchObject({ kubeletVersion: NEW, unschedulable: false });
    expect(t.lines("jobCreated", "jobDeleted").map((line) => line.split(" ")[0])).toEqual([
      "jobCreated",
      "jobDeleted",
      "jobCreated",
    ]);
  });

  it("as the only one selected is no verified success", async () => {
    const t = await useCluster([worker("w1")]);
    t.edge.script({ imagePull: true });
    await t.apply([plan("os", OS_PATCH)]);
    await t.after(MINUTE);
    t.edge.removeNode("w1");

    expect(await t.ended()).toMatchObject({
      status: { phase: "Failed" },
      cluster: saying("Skipped", "NodeGone", "w1"),
    });
  });
});
