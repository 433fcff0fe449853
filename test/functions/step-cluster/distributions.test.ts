import { describe, expect, it } from "vitest";
import { recipeRevision } from "../../../shared/engine/recipe-plan.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { allAt, useDistribution } from "../../support/distributions.ts";
import { DRAIN, NEW, plan, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";
import { expectUntouched, podsOf } from "../../support/sandbox-history.ts";

const V = "v1.34.1";
const SUCCEEDED = { phase: "Succeeded" };
const failed = (reason, words) => ({ phase: "Failed", reason, message: expect.stringMatching(words) });

const ownPlan = (distribution, version, spec = {}, upgradeSpec = {}) => [
  plan("own", { version, drain: {}, upgrade: { image: `rancher/${distribution}-upgrade` }, ...spec }),
  upgrade("up", ["own"], upgradeSpec),
];
const upgraded = ({ history }) =>
  history.flatMap(({ type, step, node }) => (type === "podStarted" && step === "upgrade" ? node : []));
const commandsOf = ({ history }, step) =>
  history.flatMap((entry) =>
    entry.type === "jobCreated" && entry.step === step
      ? (entry.manifest.spec.template.spec.containers[0].command ?? []).join(" ")
      : [],
  );

describe.each([
  ["the recipe", (t, spec) => t.applyRecipe({}, spec)],
  ["a Plan", (t, spec) => t.home.apply(ownPlan("rke2", "v1.34.3+rke2r1", {}, spec))],
])("an RKE2 server under %s", (_name, start) => {
  const slowly = (minutes) => ({ timings: { staticPodsMs: minutes * MINUTE } });
  const SHORT = { strategy: { verifyTimeout: "1m" } };

  it("holds the next one back until its static pods are new, which may take 30 minutes", async () => {
    const t = await useDistribution("rke2", allAt(V, "s1", "s2"), slowly(30));
    await start(t);

    for (const [minutes, message] of [
      [26, "kube-apiserver pod on v1.34.1-rke2r1-build"],
      [3, "shows no etcd pod"],
    ]) {
      await t.world.runFor(minutes * MINUTE);
      expect((await t.after(0)).cluster.nodes).toContainEqual(
        expect.objectContaining({ name: "s1", phase: "Verifying", message: expect.stringContaining(message) }),
      );
      expect(upgraded(t.edge)).toEqual(["s1"]);
    }
    await t.world.runFor(2 * MINUTE);
    expect(upgraded(t.edge)).toEqual(["s1", "s2"]);
  });

  it("fails if they stay old", async () => {
    const t = await useDistribution("rke2", allAt(V, "s1", "s2"), slowly(600));
    await start(t, SHORT);

    expect((await t.ended()).status.clusters).toMatchObject([
      failed("VersionMismatch", /kube-apiserver pod on v1.34.1.*strategy.verifyTimeout/),
    ]);
    expect(upgraded(t.edge)).toEqual(["s1"]);
  });

  it("does not pass without a pod that it had, not even on a retry", async () => {
    const t = await useDistribution("rke2", { s1: { version: V, componentLost: "kube-scheduler" }, s2: V });
    await start(t, SHORT);
    await t.ended();
    await t.home.api.retry({ upgrade: "up" });

    expect((await t.after(5 * MINUTE)).cluster).toMatchObject(failed("NodeNotReady", /shows no kube-scheduler pod/));
    expect(upgraded(t.edge)).toEqual(["s1"]);
  });
});

describe("RKE2's static pods", () => {
  it("are still owed when another home takes over", async () => {
    const t = await useDistribution("rke2", { s1: { version: V, componentLost: "kube-apiserver" }, s2: V });
    const documents = ownPlan("rke2", "v1.34.3+rke2r1", {}, { strategy: { verifyTimeout: "2m" } });
    await t.home.apply(documents);
    await t.world.runFor(MINUTE);
    await t.home.stop();
    const other = await t.world.addHome();
    await other.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.apply(documents);
    await t.world.runFor(5 * MINUTE);

    expect((await other.status("up")).clusters).toMatchObject([failed("NodeNotReady", /no kube-apiserver pod/)]);
  });

  it("may keep their etcd, unless a server with that release has a newer one", async () => {
    const keeping = await useDistribution("rke2", allAt(V, "e1", "s1"));
    expect(await keeping.runRecipe({ version: "v1.34.1+rke2r2" })).toMatchObject(SUCCEEDED);

    const t = await useDistribution("rke2", { s1: "v1.34.3", e1: { version: V, etcd: "v3.6.4-k3s3-build20250908" } });
    expect((await t.runRecipe({}, { strategy: { verifyTimeout: "1m" } })).clusters).toMatchObject([
      failed("VersionMismatch", /etcd pod on v3.6.4/),
    ]);
  });

  it("keep workers waiting while they are a minor behind their kubelet", async () => {
    const t = await useDistribution("rke2", {
      s1: { version: "v1.34.3", controlPlane: "v1.33.11+rke2r1" },
      w1: "v1.33.11",
    });
    await t.applyRecipe();

    expect((await t.after(MINUTE)).cluster).toMatchObject({ reason: "WaitingForServers" });
    expectUntouched(t.edge);
  });
});

describe("an RKE2 that takes 25 minutes to come back", () => {
  const AWAY = { forMs: 25 * MINUTE };

  it.each([
    ["while its Job runs", { runMs: 25 * MINUTE }],
    ["after its Job", { reboot: AWAY }],
    ["with the API", { runMs: 25 * MINUTE, apiAway: AWAY }],
  ])("succeeds by default: %s", async (_name, script) => {
    const t = await useDistribution("rke2", { s1: { version: V, lease: true } });
    t.edge.script(script);

    expect(await t.runRecipe()).toMatchObject(SUCCEEDED);
  });

  it("is cut by a shorter jobTimeout, whose edit starts nothing by itself", async () => {
    const t = await useDistribution("rke2", { s1: V });
    t.edge.script({ runMs: 25 * MINUTE });
    const before = await t.runRecipe({ jobTimeout: "10m" });
    const pods = podsOf(t.edge);

    expect(before.clusters).toMatchObject([failed("JobFailed", /deadline of 10m.*raise kubernetes.jobTimeout/)]);
    for (const role of ["pull", "snapshot", "servers"]) expect(t.jobOf(role).spec.activeDeadlineSeconds).toBe(600);

    await t.applyRecipe({ jobTimeout: "1h" });
    await t.world.runFor(5 * MINUTE);
    expect(await t.home.status("up")).toMatchObject({ phase: "Failed", rollout: before.rollout });
    expect(podsOf(t.edge)).toEqual(pods);

    await t.home.api.retry({ upgrade: "up" });
    await t.world.runFor(MINUTE);
    expect((await t.ended()).status).toMatchObject(SUCCEEDED);
  });

  it.each([
    ["rke2", "node", "v1.34.3+rke2r1", "14a29930bc27a7ef156fccbf"],
    ["kubeadm", "kubelet", "v1.34.3", "7f0c7d55e5e27661a7032909"],
  ])("leaves the digest that the first release has put on failed %s nodes", (distribution, part, version, digest) => {
    const spec = { kubernetes: { version: "v1.34.3", jobTimeout: "1h" } };

    expect(recipeRevision(spec, { distribution, part, version, role: "servers", alone: false }).digest).toBe(digest);
  });
});

describe("a node's inspection", () => {
  const TO_35 = { version: "v1.35.1" };
  const REMEDY = `The node uses cgroup v1. ${"Some more words. ".repeat(15)}Give the kubelet failCgroupV1: false`;
  const REFUSAL = { exitCode: 65, logs: [REMEDY] };
  const REFUSED = failed("JobFailed", /cgroup v1.*failCgroupV1: false\. The node is not cordoned/);

  it.each(["k3s", "rke2"])("by the pull stops %s before any cordon, and is not tried again", async (distribution) => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    const refusing = t.edge.script({ node: "w1", step: "pull", ...REFUSAL });

    expect((await t.runRecipe(TO_35)).clusters).toMatchObject([REFUSED]);
    expect(podsOf(t.edge)).toEqual(["35-pull s1", "35-pull w1"]);
    expect(commandsOf(t.edge, "pull")[1]).toContain("failCgroupV1");
    expectUntouched(t.edge);

    refusing.remove();
    await t.home.api.retry({ upgrade: "up" });
    await t.started("35-workers w1");
    expect((await t.ended()).status).toMatchObject(SUCCEEDED);
    expect(commandsOf(t.edge, "upgrade")).toEqual(["", expect.not.stringContaining("failCgroupV1")]);
  });

  it.each([
    ["prePull: false", (t) => t.applyRecipe(TO_35, { strategy: { prePull: false } })],
    ["a user's Plan", (t) => t.home.apply(ownPlan("k3s", "v1.35.1+k3s1"))],
  ])("comes before the node's cordon with %s", async (_name, start) => {
    const t = await useDistribution("k3s", { s1: V });
    t.edge.script({ step: "pull", ...REFUSAL });
    await start(t);

    expect((await t.ended()).status.clusters).toMatchObject([REFUSED]);
    expectUntouched(t.edge);
  });

  it.each([
    [undefined, "Failed"],
    [["/upgrade-packages.sh"], "Succeeded"],
  ])("looks for an rpm under a user's RKE2 Plan with the command %j, which ends as %s", async (command, phase) => {
    const t = await useDistribution("rke2", { s1: V });
    t.edge.script({ step: "pull", ...REFUSAL });
    await t.home.apply(ownPlan("rke2", "v1.34.3+rke2r1", { upgrade: { image: "rancher/rke2-upgrade", command } }));

    expect((await t.ended()).status).toMatchObject({ phase });
    expect(commandsOf(t.edge, "pull")).toEqual(command ? [] : [expect.stringContaining("rpm -qf")]);
    if (!command) expectUntouched(t.edge);
  });

  it.each([{ noRoom: true }, { injected: "init" }, { hold: true }])(
    "is left to the upgrade container by a pull that is given up: %j",
    async (script) => {
      const t = await useDistribution("k3s", allAt(V, "s1", "w1"));
      t.edge.script({ node: "w1", step: "pull", ...script });
      t.edge.script({ node: "w1", ...REFUSAL });

      expect((await t.runRecipe(TO_35)).clusters).toMatchObject([REFUSED]);
      expect(commandsOf(t.edge, "upgrade")).toEqual(["", expect.stringMatching(/failCgroupV1.*upgrade\.sh$/s)]);
      expect(t.edge.node("w1")).toMatchObject({ unschedulable: false, kubeletVersion: `${V}+k3s1` });
    },
  );

  it("keeps a Plan's own command, which may have changed the node whatever its exit code", async () => {
    const t = await useDistribution("k3s", { s1: V });
    t.edge.script({ step: "pull", noRoom: true });
    t.edge.script(REFUSAL);
    const own = { image: "rancher/k3s-upgrade", command: ["/own.sh"], args: ["now"] };
    await t.home.apply(ownPlan("k3s", "v1.35.1+k3s1", { upgrade: own }));

    expect((await t.ended()).status.clusters).toMatchObject([failed("JobFailed", /stays cordoned/)]);
    const { manifest } = t.edge.history.findLast(({ type }) => type === "jobCreated");
    expect(manifest.spec.template.spec.containers).toMatchObject([
      { command: ["sh", "-c", expect.stringContaining("failCgroupV1"), "sh", "/own.sh"], args: ["now"] },
    ]);
  });

  it("counts, and can refuse, beside a sidecar", async () => {
    const t = await useDistribution("k3s", allAt(V, "s1", "w1"));
    t.edge.script({ step: "pull", injected: "sidecar" });
    t.edge.script({ node: "w1", step: "pull", injected: "sidecar", ...REFUSAL });

    expect((await t.runRecipe(TO_35)).clusters).toMatchObject([REFUSED]);
    expect(JSON.parse(t.edge.node("s1").annotations["upgraded.fleetroll/k3s-1-35-pull"]).inspected).toBe(true);
  });

  it.each([
    ["k3s", { version: V }, "v1.34.3", []],
    ["k3s", { version: "v1.35.0" }, "v1.35.1", []],
    ["k3s", { version: V, shows: { kubeletFlags: ["fail-cgroupv1"] } }, "v1.35.1", []],
    ["rke2", { version: V }, "v1.34.3", ["rpm -qf"]],
    ["rke2", { version: V }, "v1.35.1", ["failCgroupV1", "rpm -qf"]],
  ])("of %s at %j, for %s, looks for %j", async (distribution, node, version, wanted) => {
    const t = await useDistribution(distribution, { s1: node });
    await t.runRecipe({ version });
    const [command] = commandsOf(t.edge, "pull");

    expect(["failCgroupV1", "rpm -qf"].filter((words) => command.includes(words))).toEqual(wanted);
  });
});

describe("a cluster that is imported into Rancher", () => {
  const RANCHERS = { namespace: "cattle-system", name: "k3s-master-plan", image: "rancher/k3s-upgrade" };

  it.each([true, false])("is never told to delete Rancher's Plan (controller runs: %s)", async (controllerRuns) => {
    const t = await useCluster();
    t.edge.addRivalPlan({ ...RANCHERS, controllerRuns });

    for (const { blockers, warnings } of [await t.previewPlan(DRAIN), await t.previewRecipe({ version: NEW })]) {
      const said = [...blockers.map(({ message }) => message), ...warnings].join(" ");
      expect(blockers).toMatchObject(controllerRuns ? [{ reason: "RivalController" }] : []);
      expect(said).toMatch(/Rancher.*version management/);
      expect(said).not.toMatch(/delete/i);
    }
  });

  it.each([
    { managesVersion: true, readable: true, warnings: 1 },
    { managesVersion: false, readable: true, warnings: 0 },
    { managesVersion: false, readable: false, warnings: 1 },
  ])("has $warnings warning with no such Plan: %j", async ({ managesVersion, readable, warnings }) => {
    const t = await useCluster();
    t.edge.importIntoRancher({ managesVersion });
    if (!readable) t.edge.forbid("rancherManagesVersion");

    expect((await t.previewPlan(DRAIN)).warnings.filter((each) => each.includes("version management"))).toHaveLength(
      warnings,
    );
  });
});

describe("a k3s-upgrade Plan that selects a node of another distribution", () => {
  const BLOCKED = { reason: "WrongDistribution", message: expect.stringMatching(/node w2.*fleetroll skip/) };

  it.each(["v1.33.4+rke2r1", "v1.33.4", "v1.34.1+rke2r1", "v1.35.0-eks-1a2b3c"])(
    "blocks before any cordon, until that node is skipped: %s",
    async (version) => {
      const t = await useCluster([server("s1"), worker("w1"), worker("w2", { version })]);
      // A run that is only previewed does not exist, so there is no skip command to suggest.
      const withoutCommand = { ...BLOCKED, message: expect.stringMatching(/node w2.*the Upgrade's clusters\.$/) };
      expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([withoutCommand]);
      await t.applyPlan(DRAIN);
      expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([BLOCKED]);

      expect((await t.after(5 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", ...BLOCKED });
      expect(t.edge.history).toEqual([]);
      await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "w2" });
      expect((await t.after(5 * MINUTE)).status).toMatchObject(SUCCEEDED);
      expect(upgraded(t.edge)).toEqual(["s1", "w1"]);
    },
  );

  it("does not call a cluster Succeeded that only has the same numbers", async () => {
    const t = await useCluster([server("w2", { version: "v1.34.1+rke2r1" })]);
    await t.applyPlan(DRAIN);

    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Blocked", ...BLOCKED });
  });

  it.each([
    ["during", 1000],
    ["after", 5 * MINUTE],
  ])("blocks on one that joins %s the rollout", async (_when, ms) => {
    const t = await useCluster([server("s1"), worker("w1")]);
    await t.applyPlan(DRAIN);
    await t.after(ms);
    t.edge.addNode(worker("w2", { version: "v1.33.4+rke2r1" }));
    await t.home.api.clusterChanged({ cluster: "edge" });

    expect((await t.after(5 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", ...BLOCKED });
    expect(t.edge.history.filter(({ node }) => node === "w2")).toEqual([]);
  });

  it("takes a build from source for what it is", async () => {
    const t = await useCluster([server("s1", { version: "v1.33.4+k3s-1a2b3c4d" })]);

    expect((await t.previewPlan(DRAIN)).blockers).toEqual([]);
  });
});
