import { expect, it } from "vitest";
import { install, milestonesOf, nodeMilestones, upgradeFile } from "../../shared/distributions/real-cluster.ts";
import { eventually, useCli, useSharedControlPlane } from "../../support/fixtures.ts";

const cluster = await useSharedControlPlane();
const [FROM, TO] = ["v1.34.2", "v1.34.3"];

function userWho(kubernetes: object) {
  const cli = useCli();
  const run = ["run", ...upgradeFile(cli, kubernetes), "--kubeconfig", cluster.kubeconfig];
  return { cli, run };
}

it("takes a run back in the foreground, and refuses to run it again until a retry", async () => {
  await install(cluster, "k3s", FROM, ["s1", "w1"]);
  const { cli, run } = userWho({ version: TO, snapshot: false });
  expect(await cli.run(run)).toMatchObject({ code: 0 });
  await cluster.mark();

  const preview = await cli.run(["rollback", "kubernetes", "--dry-run"]);
  expect(preview).toMatchObject({ code: 0, stdout: expect.stringContaining("2 nodes to take back") });
  expect(await cli.run(["rollback", "kubernetes", "--ignore", "Paused"])).toMatchObject({ code: 1 });
  expect(milestonesOf(await cluster.history())).toEqual([]);

  const { code, json } = await cli.json(["rollback", "kubernetes", "--reason", "it drops connections"]);

  expect({ code, ...json }).toMatchObject({
    code: 0,
    status: { phase: "Succeeded", rollback: { of: "kubernetes-1" } },
  });
  expect(milestonesOf(await cluster.history())).toEqual(
    ["w1", "s1"].flatMap((node) => nodeMilestones(node, `${FROM}+k3s1`)),
  );
  expect(await cli.run(["wait", "kubernetes"])).toMatchObject({ code: 0 });
  expect((await cli.run(["get", "events"])).stdout).toMatch(/Aborted .*it drops connections.*RolledBack/s);
  expect(await cli.run(run)).toMatchObject({ code: 3, stdout: expect.stringContaining("fleetroll retry kubernetes") });
});

it("exits with 3 and prints the runbook for a server that has changed its minor", async () => {
  await install(cluster, "kubeadm", "v1.33.4", ["s1"]);
  const { cli, run } = userWho({ version: TO });
  expect(await cli.run(run)).toMatchObject({ code: 0 });
  await cluster.mark();

  const { code, stdout } = await cli.run(["rollback", "kubernetes"]);

  expect([code, stdout]).toEqual([
    3,
    expect.stringMatching(/return to v1\.33\.4.*SNAPSHOT=\/var\/backups\/s1.*etcdutl/s),
  ]);
  expect((await cluster.history()).nodes("job-created")).toEqual([]);
});

it("reports a node that went back while fleetroll was killed", async () => {
  await install(cluster, "k3s", FROM, ["w1"]);
  await cluster.kubelet.addNodes({ name: "s1", roles: ["control-plane"], version: `${TO}+k3s1` });
  const job = cluster.kubelet.script({ node: "w1", hold: true, keepVersion: true, notReady: true });
  const { cli, run } = userWho({ version: TO });
  const first = cli.spawn(run);
  await job.reached();
  await first.kill();

  // Kubernetes keeps the time of a change to the second.
  const [{ lastTransitionTime }] = (await cluster.api.get("/api/v1/nodes/w1")).status.conditions;
  await eventually(() => Date.now() > Date.parse(lastTransitionTime) + 1000);
  job.release();
  await eventually(async () => !(await cluster.node("w1")).ready);
  cluster.kubelet.script({ node: "w1", container: "prepare", exitCode: 66, logs: ["unknown flag: --gone"] });
  await cluster.kubelet.setReady("w1", true);

  expect((await cli.json(run)).json).toMatchObject({ reason: "Reverted", message: expect.stringContaining("--gone") });
  expect(await cluster.node("w1")).toMatchObject({ version: `${FROM}+k3s1`, cordoned: false });
});
