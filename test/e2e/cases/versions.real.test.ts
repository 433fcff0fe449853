import { expect, it } from "vitest";
import { NEW, OLD, plan, SERVERS, WORKERS } from "../../support/documents.ts";
import { useChannelServer, useSharedControlPlane } from "../../support/fixtures.ts";
import { naming, saying } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet } = cluster;
const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };

it("keeps a running rollout when its channel steps back, and never cordons a newer node", async () => {
  const channels = await useChannelServer();
  const channel = channels.release("stable", NEW);
  await kubelet.addNodes(SERVER, "w1");
  const held = kubelet.script({ node: "s1", hold: true });
  const run = startRun(cluster, [plan("k3s", { channel })], { poll: "1s" });

  await held.reached();
  channels.release("stable", OLD);
  await run.shows(({ status }) => expect(status.warnings).toContainEqual(naming(channel, OLD, NEW)));
  held.release();
  expect(await run.ended()).toMatchObject({ code: 0, status: { rollout: "up-1", targets: [{ version: NEW }] } });
  expect(await cluster.nodes()).toMatchObject([{ version: NEW }, { version: NEW }]);

  // Somebody with an empty home gets only the older answer.
  await cluster.mark();
  expect(await startRun(cluster, [plan("k3s", { channel })]).ended()).toMatchObject({
    code: 0,
    status: { phase: "Succeeded" },
    cluster: { phase: "Skipped", reason: "AlreadyNewer" },
    nodes: { s1: saying("Skipped", "AlreadyNewer", "s1", NEW, OLD), w1: saying("Skipped", "AlreadyNewer", "w1") },
  });
  expect((await cluster.history()).lines()).toEqual([]);
});

it("fails VersionSkew before anything is touched, naming the missing stops", async () => {
  await kubelet.addNodes({ ...SERVER, version: "v1.31.9+k3s1" }, { name: "w1", version: "v1.31.9+k3s1" });
  const before = await cluster.nodes();
  const failure = saying("Failed", "VersionSkew", "s1", "v1.31.9+k3s1", "v1.32", "v1.33", NEW);

  expect(await startRun(cluster, [plan("k3s")]).ended()).toMatchObject({ code: 3, status: failure, cluster: failure });
  expect((await cluster.history()).lines()).toEqual([]);
  expect(await cluster.nodes()).toEqual(before);
});

it("accepts the final release that an RKE2 candidate's kubelet reports, and the workers follow", async () => {
  const version = "v1.33.4+rke2r1";
  await kubelet.addNodes({ ...SERVER, version }, { name: "a-worker", version });
  kubelet.script({ version: "v1.34.3+rke2r1" });
  const rke2 = { version: "v1.34.3-rc3+rke2r1", upgrade: { image: "rancher/rke2-upgrade" } };
  const prepare = { image: "rancher/rke2-upgrade", args: ["prepare", "servers"] };
  const plans = [
    plan("agents", { ...rke2, nodeSelector: WORKERS, prepare }),
    plan("servers", { ...rke2, nodeSelector: SERVERS }),
  ];

  expect(await startRun(cluster, plans).ended()).toMatchObject({ code: 0, cluster: { phase: "Succeeded" } });
  expect((await cluster.history()).nodes("job-created", "upgrade")).toEqual(["s1", "a-worker"]);
  expect(new Set((await cluster.jobs()).map((job) => job.spec?.template.spec?.containers[0]?.image))).toEqual(
    new Set(["rancher/rke2-upgrade:v1.34.3-rc3-rke2r1"]),
  );
});

it("waits for a channel that answers 404 or 503, follows its 301, and keeps a running rollout's target", async () => {
  const channels = await useChannelServer();
  const channel = channels.url("stable");
  await kubelet.addNodes(SERVER, "w1");
  const plans = [plan("k3s", { channel })];
  const held = kubelet.script({ node: "s1", hold: true });
  const run = startRun(cluster, plans, { poll: "1s" });

  await run.shows(({ status }) =>
    expect(status).toMatchObject(saying("Pending", "ChannelUnavailable", channel, "404")),
  );
  channels.fail("stable", 503);
  await run.shows(({ status }) =>
    expect(status).toMatchObject(saying("Pending", "ChannelUnavailable", channel, "503")),
  );
  expect((await cluster.history()).lines()).toEqual([]);

  channels.release("renamed", NEW);
  channels.move("stable", "renamed");
  await held.reached();
  channels.fail("stable", 503);
  await run.shows(({ status }) => expect(status.warnings).toContainEqual(naming(channel, "503")));
  held.release();
  expect(await run.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded", rollout: "up-1" } });
  expect(await cluster.nodes()).toMatchObject([{ version: NEW }, { version: NEW }]);
});
