import { describe, expect, it } from "vitest";
import { formatPreview } from "../../../cli/output/preview.ts";
import { formatStatus } from "../../../cli/output/status.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { keys } from "../../../shared/state/keys.ts";
import { CLUSTER } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

// These URLs are answered by the sandbox.
const K3S = "https://update.k3s.io/v1-release/channels";
const RKE2 = "https://update.rke2.io/v1-release/channels";
const KUBEADM = "https://dl.k8s.io/release";
const MIRROR = "https://mirror.example.com/channels";
const POLL = 15 * MINUTE;

function builtIn(kubernetes, spec = {}) {
  return upgrade("up", undefined, { kubernetes, ...spec });
}

/** `fleet` gives the version of each cluster's one node. */
async function setUp(fleet, releases = {}) {
  const t = await useFleet({});
  const join = async (name, version, labels = undefined) => {
    const kubeadm = /^v[\d.]+$/.test(version) ? { version } : undefined;
    const nodes = [{ name: "s1", roles: ["control-plane"], version }];
    t.clusters[name] = await t.world.addCluster({ name, nodes, kubeadm }, labels);
  };
  for (const [name, version] of Object.entries(fleet)) await join(name, version);
  for (const [url, version] of Object.entries(releases)) t.release(version, url);
  const start = async (kubernetes, spec = {}, ms = 10 * MINUTE) => {
    await t.home.apply([builtIn(kubernetes, spec)]);
    return t.statusAfter(ms);
  };
  const versions = () => Object.values(t.clusters).map((cluster) => cluster.node("s1").kubeletVersion);
  return { ...t, join, start, versions };
}

const MIXED = { a: "v1.33.4+k3s1", b: "v1.33.4+rke2r1", c: "v1.33.4" };
const clusterIn = (status, name) => status.clusters.find((cluster) => cluster.name === name);

describe("a pinned version", () => {
  it("is each distribution's first build, and needs no channel", async () => {
    const { start, versions, channelReads } = await setUp(MIXED);
    expect(await start({ version: "v1.34.3" })).toMatchObject({ phase: "Succeeded" });
    expect(versions()).toEqual(["v1.34.3+k3s1", "v1.34.3+rke2r1", "v1.34.3"]);
    expect(channelReads).toEqual([]);
  });

  it("fails a cluster that it names nothing for, and goes on once it does", async () => {
    const { start, versions } = await setUp({ b: MIXED.b });
    expect(await start({ version: "v1.34.3+k3s2" })).toMatchObject({ phase: "Failed", reason: "NoTarget" });
    const version = { k3s: "v1.34.3+k3s2", rke2: "v1.34.2" };
    expect(await start({ version })).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect(versions()).toEqual(["v1.34.2+rke2r1"]);
  });

  it("walks via its stops without asking a channel", async () => {
    const { start, channelReads } = await setUp({ a: "v1.31.1+k3s1" });
    const { phase, targets } = await start({ version: "v1.34.3", via: ["v1.32.9", "v1.33.5+k3s2", "v1.33.5+rke2r3"] });
    expect(phase).toBe("Succeeded");
    expect(targets).toEqual([{ plan: "k3s", version: "v1.34.3+k3s1", stops: ["v1.32.9+k3s1", "v1.33.5+k3s2"] }]);
    expect(channelReads).toEqual([]);
  });

  it("that is older leaves the nodes alone", async () => {
    const { start, starts } = await setUp({ a: MIXED.a });
    const { clusters } = await start({ version: "v1.32.1" });
    expect(clusters).toMatchObject([{ phase: "Skipped", reason: "AlreadyNewer" }]);
    expect(starts("a")).toEqual([]);
  });

  it("supersedes another, and a rollout of Plans, but an edit of its settings does not", async () => {
    const { home, world, start, rollouts } = await setUp({ a: MIXED.a });
    await home.apply([plan("k3s", { version: "v1.34.1+k3s1" }), upgrade("up", ["k3s"])]);
    await world.runFor(10 * MINUTE);
    for (const kubernetes of [
      { version: "v1.34.1" },
      { version: "v1.34.1", snapshot: false },
      { version: "v1.34.2" },
    ]) {
      await start(kubernetes);
    }
    expect(await rollouts()).toEqual([
      "up-1 v1.34.1+k3s1 Succeeded",
      "up-2 v1.34.1+k3s1 Succeeded",
      "up-3 v1.34.2+k3s1 Succeeded",
    ]);
  });
});

describe("a channel of a built-in upgrade", () => {
  it.each([
    ["stable", [`${K3S}/stable`, `${RKE2}/stable`, `${KUBEADM}/stable.txt`]],
    ["latest", [`${K3S}/latest`, `${RKE2}/latest`, `${KUBEADM}/stable.txt`]],
    ["testing", [`${K3S}/testing`, `${RKE2}/testing`, `${KUBEADM}/latest.txt`]],
    ["v1.34", [`${K3S}/v1.34`, `${RKE2}/v1.34`, `${KUBEADM}/stable-1.34.txt`]],
    ["stable-1.34", [`${K3S}/v1.34`, `${RKE2}/v1.34`, `${KUBEADM}/stable-1.34.txt`]],
  ])("named %s is each distribution's own", async (channel, urls) => {
    const { start, channelReads } = await setUp(MIXED);
    await start({ channel }, {}, 1);
    expect(channelReads.toSorted()).toEqual(urls.toSorted());
  });

  it("is read only for the fleet's distributions, and each stop that they need once", async () => {
    const releases = { [`${K3S}/stable`]: "v1.34.1+k3s1", [`${K3S}/v1.33`]: "v1.33.5+k3s1" };
    const { start, release, statusAfter, channelReads } = await setUp({ a: "v1.32.1+k3s1" }, releases);
    await start({ channel: "stable" }, { stages: [{ name: "all", approval: true }] });
    release("v1.33.6+k3s1", `${K3S}/v1.33`);
    expect((await statusAfter(HOUR)).targets).toMatchObject([{ stops: ["v1.33.5+k3s1"] }]);
    expect(channelReads.filter((url) => url !== `${K3S}/stable`)).toEqual([`${K3S}/v1.33`]);
  });

  it("needs no stop for the next release once the walk is done, and does not step back", async () => {
    const releases = { [`${MIRROR}/stable.txt`]: "v1.34.1", [`${MIRROR}/stable-1.33.txt`]: "v1.33.5" };
    const { start, release, statusAfter, versions } = await setUp({ c: "v1.32.1" }, releases);
    await start({ channel: `${MIRROR}/stable.txt` });
    release("v1.34.2", `${MIRROR}/stable.txt`);
    expect(await statusAfter(2 * POLL)).toMatchObject({ rollout: "up-2", targets: [{ stops: [] }] });
    release("v1.34.1", `${MIRROR}/stable.txt`);
    expect(await statusAfter(2 * POLL)).toMatchObject({
      rollout: "up-2",
      warnings: [expect.stringContaining("gone back")],
    });
    expect(versions()).toEqual(["v1.34.2"]);
  });

  it.each([
    ["stable", "nightly", /"nightly", which is not a Kubernetes version/],
    ["stable", "v1.34.1+rke2r1", /a release for rke2, not for k3s/],
    ["v1.34", "v1.35.0+k3s1", /not of v1\.34/],
  ])("%s that answers %s is refused", async (channel, answer, words) => {
    const { start, starts } = await setUp({ a: MIXED.a }, { [`${K3S}/${channel}`]: answer });
    const { rollout, reason, message } = await start({ channel });
    expect({ rollout, reason, starts: starts("a") }).toEqual({ reason: "ChannelUnavailable", starts: [] });
    expect(message).toMatch(words);
    expect(message).toContain(`${K3S}/${channel}`);
  });

  it("that is a URL serves the distribution of its answer, and shows no login", async () => {
    const channel = "https://me:hunter2@mirror.example.com/channels/stable";
    const { home, start } = await setUp({ a: MIXED.a, b: MIXED.b }, { [channel]: "v1.34.1+k3s1" });
    const status = await start({ channel }, { stages: [{ name: "all", maxFailures: 1 }] });
    expect(clusterIn(status, "a").phase).toBe("Succeeded");
    expect(clusterIn(status, "b")).toMatchObject({ phase: "Failed", reason: "NoTarget" });
    const shown = [status, await home.api.listUpgrades({}), await home.api.listEvents({})];
    expect(JSON.stringify(shown)).not.toContain("hunter2");
  });

  it("that is dead holds up its own distribution alone, which then joins the same rollout", async () => {
    const t = await setUp({ a: MIXED.a, b: MIXED.b }, { [`${RKE2}/stable`]: "v1.34.1+rke2r1" });
    const status = await t.start({ channel: "stable" }, {}, HOUR);
    expect(clusterIn(status, "a")).toMatchObject({ phase: "Blocked", reason: "ChannelUnavailable" });
    expect(clusterIn(status, "b").phase).toBe("Succeeded");
    expect(t.channelReads.length).toBeLessThan(60);
    t.release("v1.34.1+k3s1", `${K3S}/stable`);
    expect(await t.statusAfter(POLL)).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
  });

  it.each([
    [undefined, "ChannelUnavailable"],
    ["v1.32.9+k3s1", "ChannelUnavailable"],
    ["v1.33.5+k3s1", "VersionExcluded"],
  ])("whose stop answers %s holds up only the clusters that need it", async (answer, reason) => {
    const releases = { [`${K3S}/stable`]: "v1.34.1+k3s1", [`${K3S}/v1.33`]: answer };
    const t = await setUp({ far: "v1.32.1+k3s1", near: MIXED.a }, releases);
    const status = await t.start({ channel: "stable" }, { excludeVersions: ["v1.33.5"] }, HOUR);
    expect(clusterIn(status, "far")).toMatchObject({ reason, message: expect.stringContaining(`${K3S}/v1.33`) });
    expect(clusterIn(status, "near").phase).toBe("Succeeded");
    expect(t.channelReads.length).toBeLessThan(60);
    t.release("v1.33.7+k3s1", `${K3S}/v1.33`);
    expect(await t.statusAfter(2 * POLL)).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
  });

  it("waits for minReleaseAge and for its schedule, which another distribution's dead channel does not hold", async () => {
    const t = await setUp({ a: MIXED.a, b: MIXED.b }, { [`${K3S}/stable`]: "v1.34.1+k3s1" });
    const spec = { minReleaseAge: "30m", schedule: { cron: "0 14 * * *" } };
    await t.start({ channel: { k3s: "stable", rke2: "stable" } }, spec, HOUR);
    expect(await t.home.status("up")).toMatchObject({ reason: "NotScheduled" });
    await t.statusAfter(HOUR + POLL);
    expect(t.versions()).toEqual(["v1.34.1+k3s1", MIXED.b]);
  });

  it("does not bring back a target that was aborted", async () => {
    const { home, start, release, statusAfter, rollouts } = await setUp({ a: MIXED.a });
    const spec = { stages: [{ name: "all", approval: true }] };
    release("v1.34.2+k3s1", `${K3S}/stable`);
    await start({ channel: "stable" }, spec);
    await home.api.abort({ upgrade: "up" });
    release("v1.34.1+k3s1", `${K3S}/stable`);
    await start({ channel: "stable" }, { ...spec, excludeVersions: ["v1.34.2"] }, 2 * POLL);
    await start({ channel: "stable" }, spec);
    release("v1.34.2+k3s1", `${K3S}/stable`);
    expect((await statusAfter(2 * POLL)).warnings).toEqual([
      expect.stringContaining("was aborted before"),
      expect.stringContaining("end of life"),
    ]);
    expect(await rollouts()).toEqual(["up-1 v1.34.2+k3s1 Aborted", "up-2 v1.34.1+k3s1 Pending"]);
  });
});

describe("a cluster that comes late", () => {
  const releases = {
    [`${K3S}/stable`]: "v1.34.1+k3s1",
    [`${K3S}/v1.33`]: "v1.33.5+k3s1",
    [`${RKE2}/stable`]: "v1.34.1+rke2r1",
  };

  it("adds its distribution and its stops to the rollout, even to one that had no target", async () => {
    const { start, join, statusAfter, versions, channelReads } = await setUp({}, releases);
    expect(await start({ channel: "stable" })).toMatchObject({ rollout: "up-1", reason: "NoClustersSelected" });
    expect(channelReads).toEqual([]);
    for (const [name, version] of Object.entries({ a: MIXED.a, b: MIXED.b, old: "v1.32.1+k3s1" })) {
      await join(name, version);
      expect(await statusAfter(10 * MINUTE)).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    }
    expect(versions()).toEqual(["v1.34.1+k3s1", "v1.34.1+rke2r1", "v1.34.1+k3s1"]);
  });

  it("does not revive a rollout that has failed", async () => {
    const { home, start, join, clusters, starts } = await setUp({ a: MIXED.a }, releases);
    clusters.a.script({ exitCode: 1 });
    const spec = { strategy: { retries: 0 } };
    const { phase, since } = await start({ channel: "stable" }, spec);
    expect(phase).toBe("Failed");
    await join("b", MIXED.b);
    await start({ channel: "stable" }, { ...spec, poll: "1h" });
    expect(await home.status("up")).toMatchObject({ rollout: "up-1", phase, since, targets: { length: 2 } });
    expect(starts("b")).toEqual([]);
  });

  it("is previewed as it is now, and not as it was last seen", async () => {
    const { home, world } = await setUp({}, releases);
    const cluster = world.fleet.add({ name: "a", nodes: [{ name: "s1", roles: ["control-plane"], version: MIXED.a }] });
    await home.stop();
    await home.api.importCluster({ name: "a", credential: world.fleet.credentialOf("a") });
    const context = createHandlerContext(home.home, home.outside);
    const seen = await context.table.get(CLUSTER, keys.cluster(cluster.name));
    const transaction = new Transaction(context);
    transaction.put(CLUSTER, { ...seen, inventory: undefined }, seen);
    await transaction.commit();
    const { items } = await home.api.preview({ resources: [resourceSchema.parse(builtIn({ channel: "stable" }))] });
    expect(items).toMatchObject([{ targets: [{ version: "v1.34.1+k3s1" }], clusters: [{ blockers: [] }] }]);
  });
});

describe("clusters that something else owns", () => {
  it("are passed over with a warning, but alone they are no success", async () => {
    const { home, start, join } = await setUp({ eks: "v1.33.4-eks-1" });
    const alone = await start({ version: "v1.34.1" });
    expect(alone).toMatchObject({ phase: "Failed", reason: "UnsupportedDistribution", counts: { Skipped: 1 } });
    await join("a", MIXED.a);
    await home.api.retry({ upgrade: "up" });
    expect(await start({ version: "v1.34.1" })).toMatchObject({
      phase: "Succeeded",
      warnings: ["1 cluster had nothing that a built-in recipe upgrades."],
    });
  });
});

describe("what a built-in upgrade prints", () => {
  it("says on apply what each distribution gets, and who gets nothing", async () => {
    const { home } = await setUp({ a: MIXED.a, b: MIXED.b, eks: "v1.33.4-eks-1", new: "v1.35.0+k3s1" });
    const { notes, warnings } = await home.apply([builtIn({ version: "v1.34.3+k3s1" })]);
    expect(notes).toContain("The target for 2 k3s clusters is v1.34.3+k3s1.");
    expect(warnings).toEqual([
      expect.stringContaining("would be a downgrade in new."),
      expect.stringMatching(/names nothing for rke2.*this fails b\./),
      expect.stringContaining("no recipe for eks (eks)"),
    ]);
  });

  it("shows a walk stop by stop, its pulls in a row each, and where its snapshots are", async () => {
    const { home, world, start } = await setUp({});
    const version = "v1.32.1+k3s1";
    const nodes = [
      { name: "s1", roles: ["control-plane"], version },
      { name: "w1", version },
    ];
    (await world.addCluster({ name: "a", nodes })).script({ step: "snapshot", logs: ["snapshot: /var/one.db"] });
    const kubernetes = { version: "v1.34.3", via: ["v1.33.5"] };
    const { items } = await home.api.preview({ resources: [resourceSchema.parse(builtIn(kubernetes))] });
    const planned = formatPreview(items).join("\n");
    expect(planned).toContain("Upgrade up: k3s v1.34.3+k3s1 (via v1.33.5+k3s1)");
    expect(planned).toMatch(/\(2 nodes\) +k3s-1-34-pull/);
    expect(planned).toMatch(/w1 +k3s-1-34-workers +v1\.33\.5\+k3s1 +v1\.34\.3\+k3s1/);
    expect(formatStatus(await start(kubernetes))).toContain("  Snapshot on s1: /var/one.db");
  });
});
