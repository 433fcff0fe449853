import { describe, expect, it } from "vitest";
import { NEW, OLD, plan } from "../../support/documents.ts";
import { eventually, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import {
  CLUSTER_LEASE,
  expectFinished,
  flagsFor,
  phasesIn,
  statusIn,
  statusOf,
  untilPhase,
} from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet, workloads } = cluster;

const EVERY_STEP = plan("k3s", { prepare: { image: "registry.example.com/check:1" }, drain: { force: true } });

/** Keeps node w1 in a phase. `reached` waits for what only the cluster shows. */
interface Hold {
  reached?(): Promise<unknown>;
  release(): unknown;
}

const HOLDS: Record<string, () => Promise<Hold>> = {
  Pending: async () => kubelet.script({ node: "s1", hold: true }),
  Preparing: async () => kubelet.script({ node: "w1", container: "prepare", hold: true }),
  async Draining() {
    await workloads.addPod({ name: "slow", node: "w1" });
    const evicted = async () => (await cluster.history()).nodes("eviction").includes("w1");
    return { reached: () => eventually(evicted), release: kubelet.holdDeletion("slow") };
  },
  Upgrading: async () => kubelet.script({ node: "w1", hold: true }),
  async Verifying() {
    const job = kubelet.script({ node: "w1", notReady: true });
    return { reached: () => job.reached(), release: () => kubelet.setReady("w1", true) };
  },
  Succeeded: async () => kubelet.script({ node: "w2", container: "prepare", hold: true }),
};

async function startUntil(phase: string) {
  await kubelet.addNodes(SERVER, "w1", "w2");
  const hold = await HOLDS[phase]?.();
  if (!hold) throw new Error(`Nothing holds a node in ${phase}`);
  const cli = useCli();
  const args = ["run", ...flagsFor(cli, cluster, EVERY_STEP)];
  const run = cli.spawn(args);
  await hold.reached?.();
  await untilPhase(cli, "w1", phase);
  return { cli, args, run, hold };
}

async function expectEachNodeOnce(): Promise<void> {
  await expectFinished(cluster);
  const history = await cluster.history();
  const steps = (node: string) => [`job-created ${node} prepare`, `cordon ${node}`, `job-created ${node} upgrade`];
  expect(history.lines("cordon", "job-created")).toEqual(["s1", "w1", "w2"].flatMap(steps));
  expect(history.peakNodesDown()).toBe(1);
}

describe("after kill -9, the same command finishes and upgrades no node twice", () => {
  it.each(Object.keys(HOLDS))("with a node %s", async (phase) => {
    const { cli, args, run, hold } = await startUntil(phase);
    await run.kill();
    await hold.release();

    expect(await cli.run(args)).toMatchObject({ code: 0 });
    await expectEachNodeOnce();
  });
});

describe("Ctrl-C", () => {
  it("names the node that is mid-step and says how to resume, even while the API server hangs", async () => {
    const { cli, args, run, hold } = await startUntil("Upgrading");
    cluster.gate.hang();

    const { code, stderr } = await run.interrupt();

    expect(code).toBe(130);
    expect(stderr).toContain("Mid-step: edge-1/w1 (Upgrading).");
    expect(stderr).toContain("run the same command again");
    expect(await cli.run(["status", "run"])).toMatchObject({ stderr: expect.stringContaining("Nothing is working") });
    cluster.gate.open();
    const resumed = cli.spawn(args);
    await resumed.waitFor("edge-1/w1 k3s: Upgrading");
    hold.release();
    expect(await resumed.ended).toMatchObject({ code: 0 });
    await expectEachNodeOnce();
  });

  it("on wait leaves the rollout running", async () => {
    const { cli, run, hold } = await startUntil("Upgrading");
    const [stopped, patient] = [cli.spawn(["wait", "run"]), cli.spawn(["wait", "run", "-o", "json"])];
    await stopped.waitFor("Upgrading");

    expect(await stopped.interrupt()).toMatchObject({ code: 130, stderr: expect.stringContaining("not affected") });
    hold.release();

    expect(await run.ended).toMatchObject({ code: 0 });
    expect(await patient.ended).toMatchObject({ code: 0, stderr: expect.not.stringContaining("Nothing is working") });
    expect(phasesIn(statusIn(await patient.ended))).toEqual({ s1: "Succeeded", w1: "Succeeded", w2: "Succeeded" });
  });
});

it("--timeout ends run and wait with exit code 4, and the status is still printed", async () => {
  const { cli, args, run } = await startUntil("Upgrading");
  const waited = await cli.run(["wait", "run", "--timeout", "100ms"]);
  await run.interrupt();

  const timedOut = await cli.run([...args, "--timeout", "1s", "-o", "json"]);

  expect(waited).toMatchObject({ code: 4, stdout: expect.stringMatching(/w1 +k3s +Upgrading/) });
  expect(timedOut).toMatchObject({ code: 4, stderr: expect.stringContaining("The timeout has run out") });
  expect(phasesIn(statusIn(timedOut))).toEqual({ s1: "Succeeded", w1: "Upgrading", w2: "Pending" });
});

describe("a second run on the same home", () => {
  it("waits for the first, and repeats nothing", async () => {
    const { cli, args, run, hold } = await startUntil("Upgrading");
    const [second, third] = [cli.spawn(args), cli.spawn(args)];
    await Promise.all([second, third].map((other) => other.waitFor("Another fleetroll")));
    expect(await third.interrupt()).toMatchObject({
      code: 130,
      stderr: expect.stringContaining("Nothing was applied"),
    });
    hold.release();

    expect([(await run.ended).code, (await second.ended).code]).toEqual([0, 0]);
    await expectEachNodeOnce();
  });

  it("goes on with the work when the first is killed", async () => {
    const { cli, args, run, hold } = await startUntil("Upgrading");
    const second = cli.spawn(args);
    await second.waitFor("Another fleetroll");
    await run.kill();
    hold.release();

    expect(await second.ended).toMatchObject({ code: 0 });
    await expectEachNodeOnce();
  });
});

describe("abort after an interrupted run", () => {
  const states = async () => (await cluster.nodes()).map(({ version, cordoned }) => ({ version, cordoned }));
  const inService = (...versions: string[]) => versions.map((version) => ({ version, cordoned: false }));

  it("gives a draining node back, and only retry revives the rollout", async () => {
    const { cli, args, run, hold } = await startUntil("Draining");
    await run.waitFor("to leave node w1: default/slow");
    expect((await run.interrupt()).stderr).toContain("fleetroll abort run");
    expect(await cluster.node("w1")).toMatchObject({ cordoned: true });

    expect(await cli.run(["abort", "run"])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Node w1 is no longer being upgraded"),
    });

    expect(await states()).toEqual(inService(NEW, OLD, OLD));
    expect(await cluster.api.find(CLUSTER_LEASE)).toBeUndefined();
    expect(await statusOf(cli)).toMatchObject({ phase: "Aborted", ended: true });
    hold.release();
    expect(await cli.run(args)).toMatchObject({ code: 3, stdout: expect.stringContaining("fleetroll retry run") });
    expect(await states()).toEqual(inService(NEW, OLD, OLD));
    expect(await cli.run(["retry", "run"])).toMatchObject({ code: 0 });
    expect(await cli.run(args)).toMatchObject({ code: 0 });
    await expectFinished(cluster);
  });

  it("sees a node through whose upgrade has begun, and starts no other", async () => {
    const { cli, run, hold } = await startUntil("Upgrading");
    await run.interrupt();

    const abort = cli.spawn(["abort", "run"]);
    await abort.waitFor("handles the nodes in progress");
    hold.release();

    expect(await abort.ended).toMatchObject({ code: 0 });
    expect(await states()).toEqual(inService(NEW, NEW, OLD));
  });
});
