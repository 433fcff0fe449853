import { existsSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { previewSchema } from "../../../shared/model/api/views.ts";
import { NEW, OLD_MEMBER, plan } from "../../support/documents.ts";
import { filesIn } from "../../support/files.ts";
import { useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import type { History } from "../../support/kube/history.ts";
import { SERVER } from "../../support/nodes.ts";
import { changesIn, expectFinished, flagsFor } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet, workloads } = cluster;

const ETCD = ["e1", "e2", "e3"];
const CONTROL = ["c1", "c2"];
const WORKERS = ["w1", "w2", "w3"];
const ROLES = { etcd: ETCD, "control-plane": CONTROL, worker: WORKERS };

async function addEightNodes(): Promise<void> {
  const nodes = Object.entries(ROLES).flatMap(([role, names]) =>
    names.map((name) => ({ name, roles: [role], version: OLD_MEMBER })),
  );
  await kubelet.addNodes(...nodes);
  // Nothing replaces these pods, so each eviction is of a pod that was there from the start.
  await Promise.all(nodes.map(({ name }) => workloads.addPod({ name: `app-${name}`, node: name })));
}

function plansByRole(spec: object = {}): object[] {
  return Object.keys(ROLES).map((role) =>
    plan(role, { nodeSelector: { matchLabels: { [`node-role.kubernetes.io/${role}`]: "true" } }, ...spec }),
  );
}

const BOLDER = { concurrency: 3, drain: { force: true } };

describe("raising concurrency and turning on drain", () => {
  it("after the upgrade causes no Job, cordon or eviction, from this home or an empty one", async () => {
    await addEightNodes();
    const cli = useCli();
    expect(await cli.run(["run", ...flagsFor(cli, cluster, ...plansByRole())])).toMatchObject({ code: 0 });
    await expectFinished(cluster);
    const history = await cluster.history();
    expect(history.nodes("job-created")).toEqual([...ETCD, ...CONTROL, ...WORKERS]);
    expect(history.peakNodesDown()).toBe(1);
    await cluster.mark();

    for (const user of [cli, useCli()]) {
      const flags = flagsFor(user, cluster, ...plansByRole(BOLDER));
      expect(await user.run(["plan", ...flags, "--detailed-exitcode"])).toMatchObject({ code: 0 });
      expect(await user.run(["run", ...flags])).toMatchObject({ code: 0 });
    }

    expect((await cluster.history()).lines("job-created", "cordon", "eviction", "pod-deleted")).toEqual([]);
    expect(changesIn(cluster)).toEqual([]);
  });

  it("in the middle of it affects only the nodes to come", async () => {
    await addEightNodes();
    const second = kubelet.script({ node: "e2", hold: true });
    const workers = WORKERS.map((node) => kubelet.script({ node, hold: true }));
    const cli = useCli();
    const first = cli.spawn(["run", ...flagsFor(cli, cluster, ...plansByRole())]);
    await second.reached();
    await first.interrupt();

    const edited = cli.spawn(["run", ...flagsFor(cli, cluster, ...plansByRole(BOLDER))]);
    await edited.waitFor("Rollout run-1");
    second.release();
    await Promise.all(workers.map((job) => job.reached()));
    for (const job of workers) job.release();

    expect(await edited.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("run-1") });
    await expectFinished(cluster);
    const history = await cluster.history();
    const everyNode = [...CONTROL, ...ETCD, ...WORKERS];
    expect(history.nodes("job-created").sort()).toEqual(everyNode);
    expect(history.nodes("cordon").sort()).toEqual(everyNode);
    expect(history.nodes("eviction").sort()).toEqual([...CONTROL, "e3", ...WORKERS]);
    expect(history.peakNodesDown(ETCD)).toBe(1);
    expect(history.peakNodesDown(WORKERS)).toBe(3);
  });
});

describe("plan", () => {
  const documents = [
    { apiVersion: "v1", kind: "Secret", metadata: { name: "script" }, stringData: { run: "true" } },
    plan("agents", {
      nodeSelector: { matchExpressions: [{ key: "node-role.kubernetes.io/etcd", operator: "DoesNotExist" }] },
      prepare: { image: "registry.example.com/check:1" },
      drain: { force: true },
      secrets: [{ name: "script" }],
    }),
    plan("servers", { nodeSelector: { matchLabels: { "node-role.kubernetes.io/etcd": "true" } } }),
  ];

  function stepsIn(history: History): string[] {
    return history
      .of("job-created", "cordon", "eviction", "uncordon")
      .map(({ type, node, step, pod }) => `${node} ${step ?? (pod ? `evict default/${pod}` : type)}`);
  }

  it("makes no home, changes nothing in the cluster, and lists what run then does", async () => {
    await kubelet.addNodes(SERVER, "w1", "w2", { name: "w3", version: NEW });
    await workloads.addPod({ name: "web", node: "w2" });
    await workloads.addDaemonSet({ name: "logs" });
    const cli = useCli();
    const flags = flagsFor(cli, cluster, ...documents);
    const before = filesIn(cli.folder);

    const text = await cli.run(["plan", ...flags]);
    const { code, stdout } = await cli.run(["plan", ...flags, "--detailed-exitcode", "-o", "json"]);

    expect([text.code, code]).toEqual([0, 2]);
    expect(text.stdout).toContain("3 nodes to upgrade, no blocker");
    expect(cluster.audit.requests()).not.toEqual([]);
    expect(changesIn(cluster)).toEqual([]);
    expect(existsSync(cli.home)).toBe(false);
    expect(filesIn(cli.folder)).toEqual(before);

    const nodes = previewSchema.parse(JSON.parse(stdout).items[0]).clusters.flatMap((each) => each.nodes);
    const listed = nodes.flatMap(({ name, steps, evicts = [] }) =>
      steps
        .filter((step) => step !== "verify")
        .flatMap((step) => (step === "drain" ? evicts.map((pod) => `${name} evict ${pod}`) : `${name} ${step}`)),
    );
    expect(listed).toContain("w2 evict default/web");
    expect(await cli.run(["run", ...flags])).toMatchObject({ code: 0 });
    expect(stepsIn(await cluster.history())).toEqual(listed);
  });

  it.each(["interrupt", "kill"] as const)("leaves every byte of a home alone (after %s)", async (stop) => {
    await kubelet.addNodes(SERVER, "w1");
    const job = kubelet.script({ node: "s1", hold: true });
    const cli = useCli();
    const run = cli.spawn(["run", ...flagsFor(cli, cluster, plan("k3s"))]);
    await job.reached();
    await run[stop]();
    const before = filesIn(cli.home);
    await cluster.mark();

    for (const files of [[plan("k3s")], documents]) {
      const { stdout } = await cli.run(["plan", ...flagsFor(cli, cluster, ...files)]);
      expect(stdout).toContain("w1");
    }

    const after = filesIn(cli.home);
    expect(Object.keys(before)).toContain("fleetroll.db");
    expect(Object.keys({ ...before, ...after }).filter((file) => before[file] !== after[file])).toEqual([]);
    expect(changesIn(cluster)).toEqual([]);
  });
});
