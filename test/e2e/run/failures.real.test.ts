import { describe, expect, it } from "vitest";
import { NEW, OLD, plan, upgrade } from "../../support/documents.ts";
import { pathOf, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import type { PodScript } from "../../support/kube/pod-script.ts";
import { jobOf } from "../../support/kube/pod-status.ts";
import { SERVER } from "../../support/nodes.ts";
import { changesIn, expectFinished, flagsFor, phasesIn, statusIn } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet } = cluster;

const withRetries = (retries: number) => [plan("k3s"), upgrade("prod", ["k3s"], { strategy: { retries } })];

describe("a Job that somebody deletes", () => {
  async function deleteJob(script: PodScript, count: number): Promise<string> {
    const pod = await script.reached(count);
    const name = jobOf(pod) ?? "";
    await cluster.api.delete(pathOf("jobs", { namespace: pod.metadata?.namespace, name }));
    return name;
  }

  it("is noticed, reported and tried again", async () => {
    await kubelet.addNodes(SERVER, "w1");
    const script = kubelet.script({ node: "w1", hold: true, times: 1 });
    const cli = useCli();
    const run = cli.spawn(["run", ...flagsFor(cli, cluster, plan("k3s"))]);

    const job = await deleteJob(script, 1);

    const { code, stdout, stderr } = await run.ended;
    expect(code).toBe(0);
    for (const text of [stderr, stdout]) expect(text).toContain(`Job ${job} of node w1 was deleted`);
    await expectFinished(cluster);
    const history = await cluster.history();
    expect(history.nodes("job-created")).toEqual(["s1", "w1", "w1"]);
    expect(history.peakLiveJobsPerNode()).toBe(1);
  });

  it("fails its node once the retries are spent", async () => {
    await kubelet.addNodes(SERVER, "w1");
    const script = kubelet.script({ hold: true });
    const cli = useCli();
    const run = cli.spawn(["run", ...flagsFor(cli, cluster, ...withRetries(1)), "-o", "json"]);

    await deleteJob(script, 1);
    await deleteJob(script, 2);

    expect(await run.ended).toMatchObject({ code: 3 });
    expect(statusIn(await run.ended)).toMatchObject({ phase: "Failed", reason: "JobLost" });
    expect((await cluster.history()).nodes("job-created")).toEqual(["s1", "s1"]);
  });
});

describe("after a Job has failed", () => {
  async function failOnFirstWorker() {
    await kubelet.addNodes(SERVER, "w1", "w2");
    kubelet.script({ node: "w1", times: 1, exitCode: 7, logs: ["copying k3s", "no space left on device"] });
    const cli = useCli();
    const args = ["run", ...flagsFor(cli, cluster, ...withRetries(0))];
    const failed = await cli.run(args);
    expect(failed).toMatchObject({ code: 3, stdout: expect.stringMatching(/JobFailed.*exit code 7/s) });
    return { cli, args, failed };
  }

  it("every command tells why, and run tries nothing again by itself", async () => {
    const { cli, args, failed } = await failOnFirstWorker();
    await cluster.mark();

    const [again, waited, status, explained, nodes, events] = [
      await cli.run(args),
      await cli.run(["wait", "prod"]),
      await cli.run(["status", "prod", "-o", "json"]),
      await cli.run(["explain", "edge-1/w1"]),
      await cli.run(["get", "nodes"]),
      await cli.run(["get", "events"]),
    ];

    expect([again, waited, status, explained, nodes, events].map(({ code }) => code)).toEqual([3, 3, 0, 0, 0, 0]);
    for (const { stdout } of [failed, again, waited]) expect(stdout).toContain("fleetroll retry prod edge-1/w1");
    expect(phasesIn(statusIn(status))).toEqual({ s1: "Succeeded", w1: "Failed", w2: "Pending" });
    expect(explained.stdout).toContain("| copying k3s\n    | no space left on device");
    expect(nodes.stdout).toMatch(/edge-1 +w1 +Ready,SchedulingDisabled +\S+ +prod-1 +k3s +Failed .* JobFailed/);
    expect(events.stdout).toContain("exit code 7");
    expect(changesIn(cluster)).toEqual([]);
  });

  it("retry, then run, finishes the rollout", async () => {
    const { cli, args } = await failOnFirstWorker();

    expect(await cli.run(["retry", "prod", "edge-1/w1", "--reason", "freed the disk"])).toMatchObject({ code: 0 });
    expect(await cli.run(args)).toMatchObject({ code: 0 });

    await expectFinished(cluster);
    expect((await cluster.history()).nodes("job-created")).toEqual(["s1", "w1", "w1", "w2"]);
    expect((await cli.run(["get", "events"])).stdout).toContain("freed the disk");
  });

  it("skip, then run, goes on without that node, and says that it stays cordoned", async () => {
    const { cli, args } = await failOnFirstWorker();

    expect(await cli.run(["skip", "prod", "edge-1/w1"])).toMatchObject({ code: 0 });
    const { code, stdout } = await cli.run(args);

    expect(code).toBe(0);
    expect(stdout).toMatch(/w1 +k3s +Skipped/);
    expect(stdout).toContain("kubectl uncordon w1");
    expect(await cluster.nodes()).toMatchObject([
      { version: NEW, cordoned: false },
      { version: OLD, cordoned: true },
      { version: NEW, cordoned: false },
    ]);
  });
});
