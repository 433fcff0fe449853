import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD, OS_PATCH, plan, SERVERS, upgrade, WORKERS } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const channel = "https://update.example.com/channels/stable";
const FINISHED = "plan.upgrade.cattle.io/k3s";
/** What system-upgrade-controller labels a node with for `NEW` and no service account. */
const CONTROLLERS_HASH = "a8361210d7c4322b3d132a903c10fe1790ca6b04d748ffea5069f267";

describe("a channel", () => {
  it.each([OLD, "v1.34.0+k3s1", "v1.34.1-rc2+k3s1"])("that flaps to %s supersedes nothing", async (older) => {
    const t = await useCluster([server("s1"), worker("w1"), worker("w2")], { jobMs: 5 * MINUTE });
    t.world.fleet.channels.set(channel, NEW);
    await t.apply([plan("k3s", { channel })], { poll: "1m" });
    for (let flap = 0; flap < 11; flap++) {
      await t.after(2 * MINUTE);
      t.world.fleet.channels.set(channel, flap % 2 === 0 ? older : NEW);
    }

    const { status } = await t.after(2 * MINUTE);
    expect(status).toMatchObject({ rollout: "up-1", phase: "Succeeded", warnings: [naming(channel, older, NEW)] });
    expect(t.lines("cordon")).toEqual(["cordon s1", "cordon w1", "cordon w2"]);
  });

  it("that fails is named and asked again, and no version is guessed", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { channel })]);

    const { status } = await t.after(HOUR);
    expect(status).toMatchObject({ ...saying("Pending", "ChannelUnavailable", channel, "404"), targets: [] });
    expect(status.nextCheckAt).toBeDefined();
    expect(t.lines()).toEqual([]);
    t.world.fleet.channels.set(channel, NEW);
    expect((await t.after(6 * MINUTE)).status).toMatchObject({ phase: "Succeeded" });
  });

  it.each([undefined, "latest", "releases"])("that comes to answer %s leaves a rollout its target", async (answer) => {
    const t = await useCluster([server("s1"), worker("w1")], { jobMs: 5 * MINUTE });
    const { channels } = t.world.fleet;
    channels.set(channel, NEW);
    await t.apply([plan("k3s", { channel })], { poll: "1m" });
    await t.until("podStarted s1 upgrade");
    if (answer) channels.set(channel, answer);
    else channels.delete(channel);

    expect((await t.ended()).status).toMatchObject({
      rollout: "up-1",
      phase: "Succeeded",
      warnings: [naming(channel)],
    });
    expect(t.edge.node("w1").kubeletVersion).toBe(NEW);
  });

  it("that answers no Kubernetes version is unavailable to a Kubernetes upgrade, and good for any other Plan", async () => {
    const t = await useCluster([server("s1")]);
    t.world.fleet.channels.set(channel, "2027.01");
    await t.apply([plan("k3s", { channel })]);
    expect((await t.after(HOUR)).status).toMatchObject(saying("Pending", "ChannelUnavailable", channel, "2027.01"));
    expect(t.lines()).toEqual([]);

    await t.apply([plan("os", { channel, upgrade: OS_PATCH.upgrade })]);
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded", targets: [{ version: "2027.01" }] });
  });

  it("of one Plan that fails holds back the other Plan too", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    await t.apply([plan("servers", { channel, nodeSelector: SERVERS }), plan("agents", { nodeSelector: WORKERS })]);

    expect((await t.after(HOUR)).status).toMatchObject(saying("Pending", "ChannelUnavailable", channel));
    expect(t.lines()).toEqual([]);
  });
});

describe("a node at the target, or past it", () => {
  it.each(["v1.34.1+k3s2", "v1.34.10+k3s1", "v1.35.0-rc1+k3s1"])("is left alone at %s", async (version) => {
    const t = await useCluster([server("s1", { version }), worker("w1", { version: NEW }), worker("w2")]);
    await t.apply([plan("k3s")]);

    expect(await t.ended()).toMatchObject({
      status: { phase: "Succeeded" },
      nodes: { s1: saying("Skipped", "AlreadyNewer", "s1", version, NEW), w1: { phase: "Succeeded" } },
    });
    expect(t.lines("cordon", "jobCreated")).toEqual(["cordon w2", "jobCreated w2 upgrade"]);
  });

  it("makes a cluster Skipped, and fails its rollout, when every node is newer", async () => {
    const t = await useCluster([server("s1", { version: NEW })]);
    await t.apply([plan("k3s", { version: OLD })]);

    expect(await t.ended()).toMatchObject({
      status: { phase: "Failed", reason: "AlreadyNewer" },
      cluster: saying("Skipped", "AlreadyNewer"),
    });
    expect(t.edge.counts().actions).toEqual({});
  });

  it("is not downgraded when somebody upgrades it while it is queued, or its image", async () => {
    const t = await useCluster([server("s1", { version: "v1.34.5+k3s1" }), worker("w1"), worker("w2")]);
    const image = t.edge.script({ imagePull: true });
    await t.apply([plan("k3s")]);
    await t.after(MINUTE);
    for (const name of ["w1", "w2"]) t.edge.setVersion(name, "v1.34.5+k3s1");
    await t.after(MINUTE);
    image.release();

    const skipped = saying("Skipped", "AlreadyNewer");
    expect((await t.ended()).nodes).toMatchObject({ w1: skipped, w2: skipped });
    expect(t.lines("cordon", "podStarted", "uncordon")).toEqual(["cordon w1", "uncordon w1"]);
  });
});

describe("system-upgrade-controller's labels", () => {
  it("mark a node as done, and are what fleetroll leaves", async () => {
    const labels = { "plan.upgrade.cattle.io/os": CONTROLLERS_HASH };
    const t = await useCluster([
      worker("w1", { labels }),
      worker("w2", { labels: { "plan.upgrade.cattle.io/os": "0" } }),
    ]);
    await t.apply([plan("os", { upgrade: OS_PATCH.upgrade })]);

    expect((await t.ended()).cluster).toMatchObject({ phase: "Succeeded", progress: { done: 2 } });
    expect(t.lines("jobCreated")).toEqual(["jobCreated w2 upgrade"]);
    expect(t.edge.node("w2").labels).toMatchObject(labels);
  });

  it.each([
    { label: CONTROLLERS_HASH, reason: "LabelledAsDone" },
    { label: "disabled", reason: "NodeExcluded" },
  ])("never pass an old server for upgraded, nor let its workers ahead: $reason", async ({ label, reason }) => {
    const t = await useCluster([server("s1", { labels: { [FINISHED]: label } }), worker("w1")]);
    await t.apply([plan("k3s")]);

    expect(await t.after(HOUR)).toMatchObject({
      cluster: saying("Blocked", "WaitingForServers", "s1"),
      nodes: { s1: saying("Skipped", reason, FINISHED) },
    });
    t.edge.label("s1", { [FINISHED]: null });
    await t.after(10 * MINUTE);
    expect(t.lines("jobCreated")).toEqual(["jobCreated s1 upgrade", "jobCreated w1 upgrade"]);
  });
});

describe("labels that leave every node at its old version", () => {
  it.each([
    { label: CONTROLLERS_HASH, reason: "LabelledAsDone" },
    { label: "disabled", reason: "NodeExcluded" },
  ])("are no success, and running again without them is: $reason", async ({ label, reason }) => {
    const t = await useCluster([server("s1", { labels: { [FINISHED]: label } })]);
    const run = () => t.home.apply([plan("k3s"), upgrade("up", ["k3s"])], {});
    await run();
    expect((await t.ended()).status).toMatchObject(saying("Failed", reason, "s1", FINISHED));

    t.edge.label("s1", { [FINISHED]: null });
    await run();
    expect((await t.after(MINUTE)).nodes.s1).toMatchObject({ phase: "Succeeded" });
  });
});

describe("skew", () => {
  it.each([
    { servers: "v1.32.9+k3s1", workers: "v1.32.9+k3s1", names: ["s1", "Upgrade to v1.33 first"] },
    { servers: "v1.30.1+k3s1", workers: "v1.30.1+k3s1", names: ["v1.31", "v1.32", "v1.33"] },
    { servers: OLD, workers: "v1.32.9+k3s1", names: ["w1", "Upgrade to v1.33 first"] },
    { servers: OLD, workers: "", names: ["w1", "cannot tell"] },
  ])("from $servers and $workers fails before anything is touched", async ({ servers, workers, names }) => {
    const t = await useCluster([server("s1", { version: servers }), worker("w1", { version: workers })]);
    await t.apply([plan("servers", { nodeSelector: SERVERS }), plan("agents", { nodeSelector: WORKERS })]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "VersionSkew", ...names));
    expect(t.edge.counts().actions).toEqual({});
  });

  it("counts a server that no Plan selects", async () => {
    const t = await useCluster([server("s1", { labels: { go: "yes" } }), server("s2", { version: "v1.32.9+k3s1" })]);
    await t.apply([plan("k3s", { nodeSelector: { matchLabels: { go: "yes" } } })]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "VersionSkew", "s2"));
    expect(t.lines()).toEqual([]);
  });

  it("counts a worker that the servers would leave more than three minors behind", async () => {
    const t = await useCluster([server("s1"), worker("w1", { version: "v1.30.9+k3s1" })]);
    await t.apply([plan("servers", { nodeSelector: SERVERS })]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "VersionSkew", "w1", "v1.30.9+k3s1"));
    expect(t.lines()).toEqual([]);
  });

  it("allows Plans that walk one minor at a time", async () => {
    const version = "v1.32.8+k3s1";
    const t = await useCluster([server("s1", { version }), worker("w1", { version })]);
    await t.apply([plan("to-33", { version: OLD }), plan("to-34")]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    for (const name of ["s1", "w1"]) {
      const own = t.edge.history.filter(({ type, node }) => type === "versionChanged" && node === name);
      expect(own).toMatchObject([{ version: OLD }, { version: NEW }]);
    }
  });

  it("holds for any registry's image, and for a Plan that says it upgrades Kubernetes", async () => {
    const marked = { annotations: { "fleetroll/kubernetes": "true" } };
    const version = "v1.36.0+k3s1";
    for (const each of [
      plan("k3s", { version, upgrade: { image: "mirror.example.com:5000/x/k3s-upgrade" } }),
      plan("own", { version, upgrade: OS_PATCH.upgrade }, marked),
    ]) {
      const t = await useCluster([server("s1")]);
      await t.apply([each]);
      expect((await t.ended()).status).toMatchObject(saying("Failed", "VersionSkew", "v1.34", "v1.35"));
    }
  });

  it("keeps workers behind servers that their Plan's prepare names outside the Upgrade", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    const prepare = { image: "rancher/k3s-upgrade", args: ["prepare", "servers"] };
    const { warnings } = await t.apply([plan("agents", { nodeSelector: WORKERS, prepare })]);

    expect(warnings).toContainEqual(naming("servers", "not part of this Upgrade"));
    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "WaitingForServers", "s1", OLD));
    t.edge.setVersion("s1", NEW);
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.lines("jobCreated")).toEqual(["jobCreated w1 upgrade"]);
  });
});

describe("a release candidate", () => {
  it.each([
    { flavor: "rke2", from: "v1.33.4+rke2r1", version: "v1.34.3-rc3+rke2r1", reported: "v1.34.3+rke2r1" },
    { flavor: "rke2", from: "v1.33.4+rke2r1", version: "v1.34.3-rc3-rke2r1", reported: "v1.34.3+rke2r1" },
    { flavor: "k3s", from: OLD, version: "v1.34.3-rc3+k3s1", reported: "v1.34.3-rc3+k3s1" },
  ])("$version succeeds when kubelets report $reported", async ({ flavor, from, version, reported }) => {
    const t = await useCluster([server("s1", { version: from }), worker("a1", { version: from })]);
    await t.apply([plan("rc", { version, upgrade: { image: `rancher/${flavor}-upgrade` } })]);

    expect((await t.ended()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.nodes()).toMatchObject([{ kubeletVersion: reported }, { kubeletVersion: reported }]);
    const image = `rancher/${flavor}-upgrade:${version.replace("+", "-")}`;
    // An RKE2 node is first inspected, by a Job of the same image.
    const images = Array(flavor === "rke2" ? 4 : 2).fill(image);
    expect(t.manifests().map(({ spec }) => spec.template.spec.containers[0].image)).toEqual(images);
  });
});

describe("a pinned image", () => {
  it.each(["v1.34.0-k3s1", "v1.36.0-k3s1", "latest"])("with the tag %s fails, untouched", async (tag) => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { upgrade: { image: `rancher/k3s-upgrade:${tag}` } })]);

    expect((await t.ended()).status).toMatchObject(saying("Failed", "ImagePinned", tag, NEW));
    expect(t.edge.counts().actions).toEqual({});
  });

  it.each([
    { pin: ":v1.34.1-k3s1", version: NEW },
    { pin: ":v1.34.1-k3s1", version: "v1.34.1" },
    { pin: `@sha256:${"a".repeat(64)}`, version: NEW },
  ])("$pin is used as written for $version", async ({ pin, version }) => {
    const t = await useCluster([server("s1")]);
    const image = `rancher/k3s-upgrade${pin}`;
    await t.apply([plan("k3s", { version, upgrade: { image } })]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.manifests()[0]?.spec.template.spec.containers[0].image).toBe(image);
  });
});
