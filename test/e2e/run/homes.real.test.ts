import { describe, expect, it } from "vitest";
import { OLD, plan } from "../../support/documents.ts";
import { useCli, useControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { CLUSTER_LEASE, changesIn, expectFinished, flagsFor } from "../../support/run.ts";

const [cluster, other] = await Promise.all([useControlPlane(), useControlPlane("edge-2")]);
const { kubelet } = cluster;

function runFromNewHome(document = plan("k3s")) {
  const cli = useCli();
  return cli.spawn(["run", ...flagsFor(cli, cluster, document)]);
}

async function expectOnceEach(nodes: string[], peak: number): Promise<void> {
  await expectFinished(cluster);
  const history = await cluster.history();
  expect(history.nodes("job-created").sort()).toEqual(nodes);
  expect(history.nodes("cordon").sort()).toEqual(nodes);
  expect(history.peakNodesDown()).toBe(peak);
}

describe("two homes on one cluster", () => {
  it("take down no more nodes than one would, when they start together", async () => {
    await kubelet.addNodes(SERVER, "w1", "w2", "w3", "w4");
    const server = kubelet.script({ node: "s1", hold: true });
    const pair = ["w1", "w2"].map((node) => kubelet.script({ node, hold: true }));

    const runs = [1, 2].map(() => runFromNewHome(plan("k3s", { concurrency: 2 })));
    await Promise.any(runs.map((run) => run.waitFor("HeldByOther")));
    server.release();
    await Promise.all(pair.map((job) => job.reached()));
    for (const job of pair) job.release();

    expect(await Promise.all(runs.map((run) => run.ended))).toMatchObject([{ code: 0 }, { code: 0 }]);
    await expectOnceEach(["s1", "w1", "w2", "w3", "w4"], 2);
  });

  it("an empty one takes over from one that was killed, once its Lease has lapsed", async () => {
    await kubelet.addNodes(SERVER, "w1", "w2");
    const job = kubelet.script({ node: "w1", hold: true });
    const first = runFromNewHome();
    await job.reached();
    await first.kill();
    cluster.audit.mark();

    const second = runFromNewHome();
    await second.waitFor("HeldByOther");
    expect(changesIn(cluster)).toEqual([]);
    await second.waitFor(/w1 k3s: Upgrading/);
    job.release();

    expect(await second.ended).toMatchObject({ code: 0 });
    await expectOnceEach(["s1", "w1", "w2"], 1);
  });
});

describe("one home on two clusters", () => {
  it("run on the second asks nothing of the first, which has finished", async () => {
    await Promise.all([kubelet.addNodes(SERVER), other.kubelet.addNodes(SERVER)]);
    const cli = useCli();
    expect(await cli.run(["run", ...flagsFor(cli, cluster, plan("k3s"))])).toMatchObject({ code: 0 });
    await kubelet.addNodes("late");
    await cluster.mark();

    const { code, stdout } = await cli.run(["run", ...flagsFor(cli, other, plan("k3s"))]);

    expect(code).toBe(0);
    expect(stdout).not.toContain("edge-1");
    await expectFinished(other);
    expect(cluster.audit.requests()).toEqual([]);
    expect(await cluster.node("late")).toMatchObject({ version: OLD });
  });

  it("run on the second leaves the first mid-step, where it can be resumed", async () => {
    await Promise.all([kubelet.addNodes(SERVER, "w1", "w2"), other.kubelet.addNodes(SERVER)]);
    const job = kubelet.script({ node: "w1", hold: true });
    const cli = useCli();
    const first = cli.spawn(["run", ...flagsFor(cli, cluster, plan("k3s"))]);
    await job.reached();
    await first.interrupt();
    cluster.audit.mark();

    const second = await cli.run(["run", ...flagsFor(cli, other, plan("k3s"))]);

    expect(second).toMatchObject({ code: 0, stderr: expect.stringContaining("left edge-1/w1 (Upgrading) mid-step") });
    await expectFinished(other);
    expect(cluster.audit.requests()).toEqual([]);
    expect(await cluster.api.find(CLUSTER_LEASE)).toBeDefined();
    job.release();
    expect(await cli.run(["run", ...flagsFor(cli, cluster, plan("k3s"))])).toMatchObject({ code: 0 });
    await expectOnceEach(["s1", "w1", "w2"], 1);
  });
});
