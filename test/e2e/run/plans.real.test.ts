import { describe, expect, it } from "vitest";
import { NEW, OLD_MEMBER, plan } from "../../support/documents.ts";
import { filesIn } from "../../support/files.ts";
import { eventually, pathOf, useChannelServer, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { changesIn, expectFinished, flagsFor, statusIn, statusOf } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { api, gate, kubelet } = cluster;

const ROLE = "node-role.kubernetes.io/control-plane";
const nodeSelector = { matchExpressions: [{ key: ROLE, operator: "In", values: ["true"] }] };

describe("a Plan with a channel", () => {
  it("upgrades a lone server whose API is away in the middle of the Job", async () => {
    await kubelet.addNodes({ ...SERVER, heartbeat: true });
    const channel = (await useChannelServer()).release("stable", NEW);
    const job = kubelet.script({ hold: true, onStart: () => gate.close() });
    const cli = useCli();

    const run = cli.spawn(["run", ...flagsFor(cli, cluster, plan("server-plan", { channel, nodeSelector }))]);
    await job.reached();
    await run.waitFor("Unreachable");
    expect(await statusOf(cli)).toMatchObject({
      phase: "Running",
      clusters: [{ phase: "Blocked", reason: "Unreachable", nextCheckAt: expect.any(String) }],
    });
    job.release();
    await eventually(async () => (await cluster.node("s1")).version === NEW);
    gate.open();

    expect(await run.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("Succeeded") });
    await expectFinished(cluster);
    expect((await cluster.history()).lines("cordon", "job-created", "uncordon")).toEqual([
      "cordon s1",
      "job-created s1 upgrade",
      "uncordon s1",
    ]);
    expect((await cluster.node("s1")).labels["plan.upgrade.cattle.io/server-plan"]).toMatch(/^[0-9a-f]{56}$/);
  });

  it("fails where the role label is empty, and shows the value that nodes have", async () => {
    await kubelet.addNodes({ ...SERVER, roleValue: "" });
    const channel = (await useChannelServer()).release("stable", NEW);
    const cli = useCli();
    const flags = flagsFor(cli, cluster, plan("server-plan", { channel, nodeSelector }));

    expect(await cli.run(["plan", ...flags])).toMatchObject({
      code: 3,
      stdout: expect.stringContaining("NoNodesSelected"),
    });
    const { code, stdout } = await cli.run(["run", ...flags]);

    expect(code).toBe(3);
    for (const words of ["NoNodesSelected", ROLE, '""']) expect(stdout).toContain(words);
    expect(changesIn(cluster)).toEqual([]);
  });

  it("says that the channel is down, and goes on once it is back", async () => {
    await kubelet.addNodes(SERVER);
    const channels = await useChannelServer();
    const channel = channels.fail("stable", 503);
    const cli = useCli();

    const run = cli.spawn(["run", ...flagsFor(cli, cluster, plan("server-plan", { channel }))]);
    await run.waitFor(/ChannelUnavailable.*503/);
    expect(run.stderr).toContain(channel);
    expect(changesIn(cluster)).toEqual([]);
    channels.release("stable", NEW);

    expect(await run.ended).toMatchObject({ code: 0 });
    await expectFinished(cluster);
  });

  it("says that the channel is unknown, and guesses no version", async () => {
    await kubelet.addNodes(SERVER);
    const channel = (await useChannelServer()).url("stabel");
    const cli = useCli();
    const flags = flagsFor(cli, cluster, plan("server-plan", { channel }));

    const preview = await cli.run(["plan", ...flags]);
    expect(preview).toMatchObject({ code: 3, stdout: expect.stringMatching(/ChannelUnavailable.*404/) });
    const run = cli.spawn(["run", ...flags, "-o", "json"]);
    await run.waitFor("ChannelUnavailable");
    const status = statusIn(await run.interrupt());

    expect(status).toMatchObject({ phase: "Pending", reason: "ChannelUnavailable", targets: [] });
    for (const words of [channel, "404"]) expect(status.message).toContain(words);
    expect(changesIn(cluster)).toEqual([]);
  });
});

it("says that a cluster is away, also in the next run, and goes on when it is back", async () => {
  await kubelet.addNodes(SERVER);
  const cli = useCli();
  const args = ["run", ...flagsFor(cli, cluster, plan("k3s"))];
  gate.close();
  const first = cli.spawn(args);
  await first.waitFor("edge-1: Blocked (Unreachable)");
  await first.interrupt();
  const second = cli.spawn(args);
  await second.waitFor(/Unreachable.*Cannot reach/);
  gate.open();

  expect(await second.ended).toMatchObject({ code: 0 });
  await expectFinished(cluster);
});

it("fails with --imported where no cluster is imported", async () => {
  const cli = useCli();
  const file = cli.write("plans.yaml", plan("k3s"));
  expect(await cli.run(["apply", "-f", file])).toMatchObject({ code: 0 });

  const result = await cli.run(["run", "-f", file, "--imported"]);

  expect(result).toMatchObject({ code: 3, stdout: expect.stringContaining("NoClustersSelected") });
});

describe("a Plan as kubectl saves it", () => {
  const exported = `apiVersion: v1
items:
- apiVersion: upgrade.cattle.io/v1
  kind: Plan
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"upgrade.cattle.io/v1","kind":"Plan","metadata":{"name":"server-plan"}}
    creationTimestamp: "2026-01-05T10:00:00Z"
    generation: 4
    managedFields:
    - apiVersion: upgrade.cattle.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:concurrency: {}
      manager: kubectl-client-side-apply
      operation: Update
      time: "2026-01-05T10:00:00Z"
    name: server-plan
    namespace: system-upgrade
    resourceVersion: "4711"
    uid: 0e5f3c1a-51b7-4a0c-8d3e-2f6b9c7d1a42
  spec:
    concurrency: 1
    cordon: true
    nodeSelector:
      matchExpressions:
      - key: ${ROLE}
        operator: Exists
    serviceAccountName: system-upgrade
    upgrade:
      image: rancher/k3s-upgrade
    version: ${NEW}
  status:
    applying:
    - s2
    conditions:
    - lastUpdateTime: "2026-01-05T10:00:01Z"
      reason: Version
      status: "True"
      type: LatestResolved
    latestHash: 0123456789abcdef
    latestVersion: v1.33.4-k3s1
kind: List
metadata:
  resourceVersion: ""
`;

  it("upgrades servers with a NoExecute taint, though it has no tolerations", async () => {
    const taints = [{ key: "CriticalAddonsOnly", value: "true", effect: "NoExecute" }];
    await kubelet.addNodes(...["s1", "s2", "s3"].map((name) => ({ ...SERVER, name, taints, version: OLD_MEMBER })));
    const cli = useCli();

    expect(await cli.run(["run", ...flagsFor(cli, cluster, exported)])).toMatchObject({ code: 0 });

    await expectFinished(cluster);
    const history = await cluster.history();
    expect(history.nodes("pod-succeeded", "upgrade")).toEqual(["s1", "s2", "s3"]);
    expect(history.peakNodesDown()).toBe(1);
  });
});

describe("a Secret beside a Plan", () => {
  const script = "echo correct-horse-battery-staple";
  const encoded = Buffer.from(script).toString("base64");
  const metadata = { name: "script", namespace: "system-upgrade" };
  const documents = [
    { apiVersion: "v1", kind: "Secret", metadata, stringData: { "upgrade.sh": script } },
    plan("patch", { secrets: [{ name: "script", path: "/host/run/script" }] }),
  ];

  it("is copied into the cluster, and is never in clear in the home or in the output", async () => {
    await kubelet.addNodes(SERVER);
    const job = kubelet.script({ hold: true });
    const cli = useCli();

    const run = cli.spawn(["run", ...flagsFor(cli, cluster, ...documents)]);
    const pod = await job.reached();
    const whileRunning = filesIn(cli.home);
    expect(await api.get(pathOf("secrets", metadata))).toMatchObject({ data: { "upgrade.sh": encoded } });
    expect(pod.spec?.volumes?.map(({ secret }) => secret?.secretName)).toContain("script");
    job.release();
    expect(await run.ended).toMatchObject({ code: 0 });
    for (const kind of ["plans", "clusters", "events"]) {
      expect(await cli.run(["get", kind, "-o", "yaml"])).toMatchObject({ code: 0 });
    }

    const printed = cli.started.flatMap(({ command }) => [command.stdout, command.stderr]);
    const everything = [...Object.values(whileRunning), ...Object.values(filesIn(cli.home)), ...printed].join();
    expect(Object.values(whileRunning).join().includes("rancher/k3s-upgrade")).toBe(true);
    expect([script, encoded, cluster.credential.token].filter((text) => everything.includes(`${text}`))).toEqual([]);
  });

  it("never replaces a different one that somebody else made", async () => {
    await kubelet.addNodes(SERVER);
    await cluster.workloads.addNamespace("system-upgrade");
    const theirs = await api.create(pathOf("secrets", { namespace: "system-upgrade" }), {
      metadata,
      stringData: { "upgrade.sh": "true" },
    });
    const cli = useCli();

    const run = cli.spawn(["run", ...flagsFor(cli, cluster, ...documents)]);
    await run.waitFor(/SecretConflict.*system-upgrade\/script/);
    expect(await api.get(pathOf("secrets", metadata))).toEqual(theirs);
    expect((await cluster.history()).lines()).toEqual([]);
    await api.delete(pathOf("secrets", metadata));

    expect(await run.ended).toMatchObject({ code: 0 });
    expect(await api.get(pathOf("secrets", metadata))).toMatchObject({ data: { "upgrade.sh": encoded } });
  });
});
