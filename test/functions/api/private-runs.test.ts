import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import { slotPool } from "../../../shared/model/records/rollout.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CREDENTIAL, PLAN, SECRET } from "../../../shared/state/record-types.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, cluster, NEW, OLD, OS_IMAGE, plan, secret, upgrade } from "../../support/documents.ts";
import { allOf, useFleet } from "../../support/sandbox-fleet.ts";

const A_WHILE = 5 * MINUTE;
const NEWER = "v1.34.2+k3s1";
const HOLIDAYS = { freezes: [{ name: "holidays", from: "2027-01-01", to: "2027-01-10" }] };
const k3s = (spec = {}, planSpec = {}) => [plan("k3s", planSpec), upgrade("up", ["k3s"], spec)];
const patch = (version = "1", name = "run") => [plan("os", { version, ...OS_IMAGE }), upgrade(name, ["os"])];

const resources = (items) => items.map(({ metadata, spec }) => ({ metadata, spec }));

type Ignore = Input<"preview">["ignore"];

async function useRuns(fleet: Record<string, Record<string, string>> = {}) {
  const t = await useFleet(fleet);
  const { world, home, clusters } = t;
  const { api } = home;
  /** A context, as `NAME` or `NAME=CLUSTER`. */
  function context(text: string) {
    const [name, real = name] = text.split("=");
    clusters[real] ??= world.fleet.add({ name: real, nodes: [{ name: "s1", roles: ["control-plane"], version: OLD }] });
    return { name, credential: world.fleet.credentialOf(real) };
  }
  return {
    ...t,
    api,
    context,
    table: createHandlerContext(home.home, home.outside).table,
    /** As the command does. Gives the name of its Upgrade. */
    async run(documents: object[], on: string, ignore?: Ignore): Promise<string> {
      const { cluster } = await api.importCluster({ ...context(on), forRun: true });
      return (await home.apply(documents, { clusters: [cluster.metadata.name], ignore })).items[0].name;
    },
    async plan(documents: object[], on: string, ignore?: Ignore) {
      const parsed = documents.map((each) => resourceSchema.parse(each));
      return (await api.preview({ resources: parsed, clusters: [context(on)], ignore })).items[0].clusters[0];
    },
    async after(ms: number, name: string) {
      await world.runFor(ms);
      return home.status(name);
    },
    versions: () => Object.values(clusters).map((each) => each.node("s1").kubeletVersion),
    exported: async () =>
      (await Promise.all([api.listClusters, api.listPlans, api.listUpgrades].map((list) => allOf(list)))).flat(),
  };
}

describe("a run beside an applied Upgrade", () => {
  it("with a newer version of its Plan, and under its name, changes only the cluster that it names", async () => {
    const t = await useRuns({ a: {}, b: {} });
    await t.home.apply(k3s());
    await t.world.runFor(A_WHILE);
    const before = await t.exported();

    const name = await t.run(k3s({}, { version: NEWER }), "a");

    expect(await t.after(A_WHILE, name)).toMatchObject({ rollout: "up.run-1", phase: "Succeeded" });
    expect(t.versions()).toEqual([NEWER, NEW]);
    expect((await allOf(t.api.listClusters)).map(({ status }) => status.version)).toEqual([NEWER, NEW]);
    expect(await t.home.status("up")).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect(resources(await t.exported()).slice(0, -1)).toEqual(resources(before));
  });

  it("does not alternate with it in installing two versions of one Plan", async () => {
    const t = await useRuns({ a: {} });
    await t.home.apply(patch("1", "up"));
    await t.world.runFor(A_WHILE);
    const job = t.clusters.a.script({ node: "s1", hold: true });
    const name = await t.run(patch("2"), "a");
    for (let round = 0; round < 3; round++) {
      await t.world.runFor(A_WHILE);
      await t.api.clusterChanged({ cluster: "a" });
      await t.world.runFor(MINUTE);
      job.release();
    }
    expect(await t.after(A_WHILE, "up")).toMatchObject({ phase: "Succeeded" });
    expect(t.starts("a")).toHaveLength(2);

    await t.home.apply(patch("3", "up"));
    await t.world.runFor(A_WHILE);
    await t.api.clusterChanged({ cluster: "a" });
    expect(await t.after(A_WHILE, name)).toMatchObject({ phase: "Succeeded" });
    expect(t.starts("a")).toHaveLength(3);

    await t.after(A_WHILE, await t.run(patch("2"), "a"));
    expect(t.starts("a")).toHaveLength(4);
  });

  it("has its own Secrets, and a copy of those that it does not bring", async () => {
    const t = await useRuns({ a: {}, b: {} });
    const hook = (host: string) => secret("chat", { url: `https://${host}.example.com/` });
    const files = (token: string) => [
      secret("repo", { token }),
      plan("os", { version: "1", ...OS_IMAGE, secrets: [{ name: "repo" }] }),
      upgrade("up", ["os"], { notify: [{ slack: { secret: "chat" }, events: ["Succeeded"] }] }),
    ];
    await t.home.apply([...files("fleet"), hook("fleet")]);
    await t.world.runFor(A_WHILE);

    await t.run([...files("mine"), hook("mine")], "a");
    await t.world.runFor(A_WHILE);
    expect([t.starts("a").length, t.starts("b").length]).toEqual([2, 1]);
    await t.run(files("other"), "a");
    await t.world.runFor(A_WHILE);

    expect(t.posts.map(({ host }) => host.split(".")[0])).toEqual(["fleet", "mine", "fleet"]);
    expect((await t.home.apply([...files("fleet"), hook("fleet")])).items.map(({ result }) => result)).not.toContain(
      "changed",
    );
  });

  it("gets no new target from an edit of a Plan that it has borrowed", async () => {
    const t = await useRuns();
    await t.home.apply([plan("k3s")]);
    await t.run([upgrade("up", ["k3s"])], "a");
    await t.world.runFor(A_WHILE);
    await t.home.apply([plan("k3s", { version: NEWER })]);
    expect(await t.after(A_WHILE, "up")).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect(t.versions()).toEqual([NEW]);
  });

  it("keeps to itself what a channel has answered for its cluster alone", async () => {
    const t = await useRuns({ a: {}, b: {} });
    t.home.outside.web.readChannel = async (_url, { clusterId }) => ({ version: clusterId ? NEWER : NEW });
    await t.home.restart();
    await t.home.apply(k3s({}, { channel: CHANNEL }));
    await t.world.runFor(A_WHILE);
    await t.run(k3s({}, { channel: CHANNEL }), "a");
    expect(await t.after(HOUR, "up")).toMatchObject({ rollout: "up-1" });
    expect(t.versions()).toEqual([NEWER, NEW]);
  });

  it("keeps its Cluster documents to itself, and heeds them", async () => {
    const t = await useRuns({ a: { ring: "prod" } });
    const before = await t.exported();
    const files = [
      ...k3s({ clusters: { matchLabels: { ring: "lab" } } }),
      cluster("a", HOLIDAYS, { ring: "lab" }),
      cluster("far"),
    ];
    await t.run(files, "a");
    expect(await t.after(A_WHILE, "up")).toMatchObject({ reason: "Frozen" });
    expect(resources(await t.exported()).slice(0, -1)).toEqual(resources(before));
  });

  it("selects an imported cluster by its labels, and uses only the credential that it was given", async () => {
    const t = await useRuns({ a: { ring: "lab" } });
    await t.world.runFor(MINUTE);
    const stored = await t.table.get(CREDENTIAL, keys.credential("a"));
    const admin = { ...t.context("a").credential, token: "admin" };
    const { connect } = t.home.outside;
    const used = new Set();
    t.home.outside.connect = (credential) => {
      used.add(credential.token);
      return connect(credential);
    };
    await t.home.restart();

    await t.api.importCluster({ name: "other", credential: admin, forRun: true });
    await t.home.apply(k3s({ clusters: { matchLabels: { ring: "lab" } } }), { clusters: ["a"] });

    expect(await t.after(MINUTE, "up")).toMatchObject({ phase: "Succeeded" });
    expect([...used]).toEqual(["admin"]);
    expect(await t.table.get(CREDENTIAL, keys.credential("a"))).toEqual(stored);
  });

  it.each(["a", "elsewhere"])(
    "shares the cluster with it one at a time, when it knows the cluster as %s",
    async (known) => {
      const t = await useRuns();
      const imported = t.context("a");
      const job = t.clusters.a.script({ node: "s1", hold: true });
      await t.run(patch(), `${known}=a`);
      await t.world.runFor(MINUTE);
      await t.api.importCluster(imported);
      await t.home.apply(k3s());

      expect((await t.after(5 * MINUTE, "up")).reason).toBe(known === "a" ? "ClusterBusy" : "HeldByOther");
      expect(await t.run(patch(), `${known}=a`)).toBe("run");
      job.release();
      expect(await t.after(A_WHILE, "up")).toMatchObject({ phase: "Succeeded" });
      expect(await t.home.status("run")).toMatchObject({ rollout: "run-1", phase: "Succeeded" });
      expect((await allOf(t.api.listClusters)).map(({ metadata }) => metadata.name)).toEqual(["a"]);
    },
  );

  it("gives its name up to one that is applied later, which inherits nothing", async () => {
    const t = await useRuns({ a: {} });
    await t.run([...k3s({}, { version: NEWER })], "lab");
    await t.api.pause({ upgrade: "up" });
    await t.world.runFor(MINUTE);

    expect((await t.home.apply(k3s())).warnings).toEqual([expect.stringContaining("unfinished run")]);

    expect(await t.after(A_WHILE, "up")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1 } });
    expect(t.versions()).toEqual([NEW, OLD]);
    const own = await t.api.status({ upgrade: "up", run: slotPool({ scope: ["lab"] }) });
    expect(own).toMatchObject({ phase: "Superseded", ended: true });
    expect(await t.table.all(PLAN, ranges.runPlans("up"))).toEqual([]);
    expect(await t.after(A_WHILE, await t.run(k3s({}, { version: NEWER }), "lab"))).toMatchObject({
      phase: "Succeeded",
    });
  });
});

describe("a cluster that only a run knows", () => {
  it("is not in the fleet until it is imported", async () => {
    const t = await useRuns({ a: {} });
    await t.home.apply(k3s());
    await t.run(patch(), "lab");

    expect(await t.after(A_WHILE, "up")).toMatchObject({ counts: { Succeeded: 1 } });
    expect(await t.home.status("run")).toMatchObject({ phase: "Succeeded" });
    expect(t.versions()).toEqual([NEW, OLD]);
    expect((await t.api.explain({ cluster: "lab" })).upgrades).toMatchObject([
      { upgrade: "run", phase: "Succeeded" },
      { upgrade: "up", reason: "NotSelected", message: expect.stringContaining("fleetroll import lab") },
    ]);
    expect((await allOf(t.api.listNodes)).map(({ cluster }) => cluster)).toEqual(["a", "lab"]);

    expect(await t.api.importCluster(t.context("lab"))).toMatchObject({ result: "created" });
    expect(await t.after(A_WHILE, "up")).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it("leaves its name free for another cluster to be imported under", async () => {
    const t = await useRuns();
    await t.run([...patch(), cluster("edge", { windows: [{ start: "12:30", duration: "1h" }] })], "edge=lab");
    await t.api.importCluster(t.context("edge=shop"));
    await t.home.apply(k3s());
    await t.world.runFor(HOUR);
    expect(t.versions()).toEqual([OLD, NEW]);
    expect([t.starts("lab").length, t.starts("shop").length]).toEqual([1, 1]);
  });

  it("goes on when the fleet's cluster is deleted", async () => {
    const t = await useRuns({ a: {} });
    await t.run(k3s(), "a");
    const { warnings } = await t.api.delete({ kind: "clusters", name: "a" });
    expect(warnings).toEqual([expect.stringContaining("fleetroll delete upgrade up")]);
    expect(await t.after(A_WHILE, "up")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1 } });

    await t.api.delete({ kind: "clusters", name: "a" });
    expect(await allOf(t.api.listClusters)).toEqual([]);
    expect(await t.table.get(CREDENTIAL, keys.credential("a", true))).toBeUndefined();
  });

  it("loses its credential and Secrets with its run, once the node in progress has finished", async () => {
    const t = await useRuns({ a: {} });
    const job = t.clusters.a.script({ node: "s1", hold: true });
    await t.run([secret("repo", { a: "b" }), ...k3s({}, { secrets: [{ name: "repo" }] })], "a");
    await t.world.runFor(MINUTE);
    const kept = async () => [
      (await t.table.get(CREDENTIAL, keys.credential("a", true))) !== undefined,
      (await t.table.all(SECRET, ranges.secrets(undefined, "up"))).length > 0,
    ];

    await t.api.delete({ kind: "upgrades", name: "up" });
    expect(await kept()).toEqual([true, true]);
    job.release();
    await t.world.runFor(A_WHILE);

    expect(await kept()).toEqual([false, false]);
    expect(t.clusters.a.node("s1")).toMatchObject({ kubeletVersion: NEW, unschedulable: false });
    await t.home.apply(patch("1", "os"));
    expect(await t.after(A_WHILE, "os")).toMatchObject({ phase: "Succeeded" });
  });
});

it("lists the fleet's clusters and the runs' in one order, each once", async () => {
  const t = await useRuns({ b: {}, c: {}, e: {} });
  for (const name of ["a", "c", "d", "f"]) await t.api.importCluster({ ...t.context(name), forRun: true });
  for (const limit of [1, 2, 100]) {
    const items = await allOf(t.api.listClusters, { limit });
    expect(items.map(({ metadata, status }) => metadata.name + (status.fromRun ? "*" : "")).join(" ")).toBe(
      "a* b c d* e f*",
    );
  }
});

it("an export that is applied after runs changes nothing", async () => {
  const t = await useRuns({ a: {}, b: {} });
  await t.home.apply(k3s(HOLIDAYS));
  await t.run(patch(), "lab");
  await t.run(k3s(), "a", ["Frozen"]);
  await t.home.apply([plan("p", { ...OS_IMAGE, version: "1" }), upgrade("all", ["p"])], {});
  await t.world.runFor(A_WHILE);
  const [before, events] = [await t.exported(), await t.events()];
  expect(before).toHaveLength(8);

  const { items, notes } = await t.home.apply(JSON.parse(JSON.stringify(before)));
  await t.world.runFor(A_WHILE);

  expect(items.map(({ result }) => result)).toEqual(before.map(() => "unchanged"));
  expect(notes).toContainEqual(expect.stringContaining("belonging to fleetroll run"));
  expect([resources(await t.exported()), await t.events()]).toEqual([resources(before), events]);
  expect(t.versions()).toEqual([NEW, OLD, OLD]);
});

describe("what protects a cluster binds a run:", () => {
  it("an applied Upgrade's freeze, under any context's name, until --ignore Frozen", async () => {
    const t = await useRuns({ a: {} });
    await t.home.apply(k3s(HOLIDAYS));
    const frozen = {
      reason: "Frozen",
      message: expect.stringMatching(/Upgrade up's freeze "holidays".*--ignore Frozen/),
    };
    expect((await t.plan(patch(), "admin=a")).waits).toEqual([frozen]);
    await t.run(patch(), "admin=a");
    expect((await t.after(A_WHILE, "run")).clusters).toMatchObject([{ name: "a", phase: "Blocked", ...frozen }]);
    expect(t.starts("a")).toEqual([]);

    const ignored = expect.arrayContaining([expect.stringMatching(/^Ignored Frozen: .*holidays/)]);
    expect(await t.plan(patch(), "admin=a", ["Frozen"])).toMatchObject({ waits: [], warnings: ignored });
    await t.run(patch(), "admin=a", ["Frozen"]);

    expect(await t.after(A_WHILE, "run")).toMatchObject({ phase: "Succeeded" });
    expect(t.versions()).toEqual([OLD]);
    expect(await t.events("BlockerIgnored")).toMatchObject([{ upgrade: "run", cluster: "a", reason: "Frozen" }]);
    expect((await t.events("Applied")).at(-1)).toMatchObject({
      by: "tester",
      message: expect.stringContaining("--ignore Frozen"),
    });
  });

  it("a freeze that begins after --ignore Frozen was given", async () => {
    const t = await useRuns({ a: {} });
    await t.home.apply([
      cluster("a", {
        freezes: [...HOLIDAYS.freezes, { name: "sale", from: "2027-01-04T12:30:00Z", to: "2027-01-20T00:00:00Z" }],
      }),
    ]);
    await t.run(k3s(), "a", ["Frozen"]);
    expect(await t.after(HOUR, "up")).toMatchObject({ phase: "Succeeded" });
    t.clusters.a.addNode({ name: "late", version: OLD });
    await t.api.clusterChanged({ cluster: "a" });
    expect(await t.after(A_WHILE, "up")).toMatchObject({ reason: "Frozen", message: expect.stringContaining("sale") });
  });

  it("not the freeze of an Upgrade that selects other clusters, or of another run", async () => {
    const t = await useRuns({ a: {} });
    await t.home.apply(k3s({ ...HOLIDAYS, clusters: { matchLabels: { ring: "shop" } } }));
    await t.run(k3s(HOLIDAYS), "a");
    expect(await t.after(A_WHILE, await t.run(patch(), "a"))).toMatchObject({ phase: "Succeeded" });
  });

  it.each([
    ["Paused", { paused: true }, ["Frozen"]],
    ["OutsideWindow", { windows: [{ start: "01:00", duration: "1h" }] }, ["Frozen"]],
    ["Frozen", HOLIDAYS, undefined],
  ] as const)("the stored Cluster's settings (%s), which its files cannot lift", async (reason, spec, ignore) => {
    const t = await useRuns({ a: {} });
    await t.home.apply([cluster("a", spec)]);
    const files = [...k3s(), cluster("a")];
    expect((await t.plan(files, "admin=a", ignore)).waits).toMatchObject([{ reason }]);
    await t.run(files, "admin=a", ignore);
    expect(await t.after(A_WHILE, "up")).toMatchObject({ reason });

    await t.home.apply([cluster("a")]);
    expect(await t.after(MINUTE, "up")).toMatchObject({ phase: "Succeeded" });
  });

  it("the freeze of a declared cluster of its name", async () => {
    const t = await useRuns();
    await t.home.apply([cluster("new", HOLIDAYS)]);
    expect(await t.after(A_WHILE, await t.run(k3s(), "new"))).toMatchObject({ reason: "Frozen" });
    expect((await allOf(t.api.listClusters))[0].status).toMatchObject({ reason: "NotImported" });
  });

  it("a freeze that comes with an import under another name, while the run waits", async () => {
    const t = await useRuns();
    await t.home.apply(k3s(HOLIDAYS));
    await t.api.pauseAll({});
    expect(await t.after(A_WHILE, await t.run(patch(), "lab"))).toMatchObject({ phase: "Paused" });
    await t.api.importCluster(t.context("shop=lab"));
    await t.api.resumeAll({});
    expect(await t.after(A_WHILE, "run")).toMatchObject({ reason: "Frozen" });

    await t.api.delete({ kind: "upgrades", name: "up" });
    expect(await t.after(MINUTE, "run")).toMatchObject({ phase: "Succeeded" });
  });
});

it("--ignore overrides a blocker for that run, on the record", async () => {
  const t = await useRuns({ a: {} });
  t.clusters.a.failCheck("log");
  expect((await t.plan(k3s(), "a")).blockers).toMatchObject([{ reason: "ApiServerNotReady" }]);
  expect(await t.after(MINUTE, await t.run(k3s(), "a"))).toMatchObject({ reason: "ApiServerNotReady" });
  expect((await t.plan(k3s(), "a", ["ApiServerNotReady"])).blockers).toEqual([]);
  expect(await t.after(A_WHILE, await t.run(k3s(), "a", ["ApiServerNotReady"]))).toMatchObject({ phase: "Succeeded" });
  expect(await t.events("BlockerIgnored")).toMatchObject([{ reason: "ApiServerNotReady" }]);
});

describe("runs of one name", () => {
  it("on different clusters go side by side, and each resumes as itself", async () => {
    const t = await useRuns({ a: {}, b: {} });
    const job = t.clusters.a.script({ node: "s1", hold: true });
    expect(await t.run(k3s(), "a")).toBe("up");
    await t.world.runFor(MINUTE);
    expect(await t.run(k3s({}, { version: NEWER }), "b")).toBe("up.run");
    expect(await t.after(MINUTE, "up.run")).toMatchObject({ phase: "Succeeded" });
    expect(await t.run(k3s(), "a")).toBe("up");
    job.release();
    expect(await t.after(A_WHILE, "up")).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect(t.versions()).toEqual([NEW, NEWER]);
  });

  it("hand the name on once one has succeeded, and its command still sees its own end", async () => {
    const t = await useRuns({ a: {}, b: {} });
    await t.after(A_WHILE, await t.run(patch(), "a"));
    t.clusters.b.script({ exitCode: 1 });
    expect(await t.after(A_WHILE, await t.run(patch(), "b"))).toMatchObject({ rollout: "run-2", phase: "Failed" });
    expect(await t.api.status({ upgrade: "run", run: slotPool({ scope: ["a"] }) })).toMatchObject({
      ...{ rollout: "run-1", phase: "Succeeded", ended: true },
      clusters: [{ name: "a" }],
    });
    expect(await t.run(patch(), "a")).toBe("run2");
  });
});

it("a run on the imported clusters takes no later release, and no later cluster", async () => {
  const t = await useRuns({ a: {} });
  t.release(NEW);
  await t.home.apply(k3s({}, { channel: CHANNEL }), {});
  await t.world.runFor(A_WHILE);
  t.release(NEWER);
  await t.add("b");
  expect(await t.after(HOUR, "up")).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
  expect(t.versions()).toEqual([NEW, OLD]);
});

describe("a plan for the fleet", () => {
  async function frozen() {
    const t = await useRuns({ a: {} });
    await t.home.apply([...k3s(HOLIDAYS), cluster("a", HOLIDAYS)]);
    await t.world.runFor(A_WHILE);
    const preview = (documents: object[], more: Partial<Input<"preview">> = {}) =>
      t.api.preview({ resources: documents.map((each) => resourceSchema.parse(each)), ...more });
    return { ...t, preview };
  }

  it("of an applied Upgrade shows what apply would do: a freeze that the files remove is gone, and its pause holds", async () => {
    const t = await frozen();
    await t.api.pause({ upgrade: "up" });
    const before = await t.exported();

    const { items, notes } = await t.preview([...k3s(), cluster("a")]);

    expect(notes).toEqual(["Upgrade up selects 1 cluster."]);
    expect(items).toMatchObject([{ upgrade: "up", waits: [{ reason: "Paused" }] }]);
    expect(items[0].clusters[0].waits).not.toContainEqual(expect.objectContaining({ reason: "Frozen" }));
    expect(await t.exported()).toEqual(before);
  });

  it("of a new Upgrade is bound by another's freeze as a run, and not as an apply", async () => {
    const t = await frozen();
    await t.home.apply([cluster("a")]);
    const waits = async (asApply?: boolean) =>
      (await t.preview(patch("1", "os"), { asApply })).items[0].clusters[0].waits;
    expect([await waits(), await waits(true)]).toMatchObject([[{ reason: "Frozen" }], []]);
  });

  it("of an export leaves out the runs, as apply does", async () => {
    const t = await frozen();
    await t.run(patch(), "a");
    const upgrades = (await allOf(t.api.listUpgrades)).map(({ status: _status, ...document }) => document);
    expect((await t.preview(upgrades)).items.map((item) => item.upgrade)).toEqual(["up"]);
  });
});

it("deletes a run's Plan or Secret only where there is no standing one, and else says that the copy stays", async () => {
  const t = await useRuns();
  const documents = [
    secret("repo", { key: "k" }),
    plan("os", { version: "1", ...OS_IMAGE, secrets: [{ name: "repo" }] }),
  ];
  await t.home.apply(documents);
  await t.home.stop();
  await t.run([...documents, upgrade("run", ["os"])], "lab");
  const copies = async () => [
    ...(await t.table.all(PLAN, ranges.runPlans("run"))),
    ...(await t.table.all(SECRET, ranges.secrets(undefined, "run"))),
  ];
  const deleteBoth = async () => [
    ...(await t.api.delete({ kind: "secrets", name: "repo" })).warnings,
    ...(await t.api.delete({ kind: "plans", name: "os" })).warnings,
  ];
  expect(await deleteBoth()).toEqual(Array(2).fill(expect.stringContaining("keeps its own copy")));
  expect(await copies()).toHaveLength(2);

  expect(await deleteBoth()).toContainEqual(expect.stringContaining("Upgrade run names it"));
  expect(await copies()).toEqual([]);
  await t.home.restart();
  expect(await t.after(A_WHILE, "run")).toMatchObject({ reason: "PlanMissing" });
});
