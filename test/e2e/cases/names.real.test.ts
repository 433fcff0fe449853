import { expect, it } from "vitest";
import { NEW, OLD_MEMBER, plan, WORKERS } from "../../support/documents.ts";
import { eventually, useSharedControlPlane } from "../../support/fixtures.ts";
import { naming, saying } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet } = cluster;
const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
const MASTER = "node-role.kubernetes.io/master";

function role(key: string, operator: string): object {
  return { matchExpressions: [{ key, operator, values: ["true"] }] };
}

it("fails NoNodesSelected when no Plan selects a node, and only warns of one empty Plan among others", async () => {
  await kubelet.addNodes({ name: "s1", roles: ["control-plane"], roleValue: "" }, "w1");
  const servers = plan("servers", { nodeSelector: role(CONTROL_PLANE, "In") });
  const masters = plan("masters", { nodeSelector: role(MASTER, "In") });
  const failure = saying("Failed", "NoNodesSelected", "servers", "masters", MASTER, `${CONTROL_PLANE}=""`);

  expect(await startRun(cluster, [servers, masters]).ended()).toMatchObject({ code: 3, status: failure });
  expect((await cluster.history()).lines()).toEqual([]);

  const mixed = await startRun(cluster, [masters, plan("all")]).ended();
  expect(mixed).toMatchObject({ code: 0, cluster: { phase: "Succeeded" }, stderr: naming("masters selects no node") });
  expect(mixed.cluster?.warnings).toContainEqual(naming("masters", MASTER));
});

it("takes servers first, and within quorum, when a mistake puts them in the workers' Plan", async () => {
  const servers = ["s1", "s2", "s3"];
  const roles = ["control-plane", "etcd"];
  await kubelet.addNodes(...servers.map((name) => ({ name, roles, roleValue: "", version: OLD_MEMBER })), "a1", "a2");
  const plans = [
    plan("servers", { nodeSelector: role(CONTROL_PLANE, "In") }),
    plan("agents", { nodeSelector: role(CONTROL_PLANE, "NotIn"), concurrency: 5 }),
  ];

  expect(await startRun(cluster, plans).ended()).toMatchObject({ code: 0, cluster: { phase: "Succeeded" } });
  const history = await cluster.history();
  expect(history.lines("cordon", "uncordon").slice(0, 6)).toEqual(
    servers.flatMap((name) => [`cordon ${name}`, `uncordon ${name}`]),
  );
  expect(history.nodes("job-created").toSorted()).toEqual(["a1", "a2", ...servers]);
});

it("gives long, dotted node names valid and distinct Jobs, wherever they are cut", async () => {
  const tail = "eu-central-1.compute.internal.example.com";
  const names = [34, 35, 36, 51, 52, 53, 62, 63].map((length) => `${"n".repeat(length)}.${tail}`);
  names.push(`${"n".repeat(62)}.${tail}.twin`, Array(4).fill("n".repeat(62)).join("."));
  await kubelet.addNodes(...names);

  const run = startRun(cluster, [plan("k3s", { concurrency: 10, nodeSelector: WORKERS, version: "v1.33.5+k3s1" })]);
  expect(await run.ended()).toMatchObject({ code: 0, cluster: { progress: { done: 10, total: 10 } } });
  const jobs = await cluster.jobs();
  expect(new Set(jobs.map(({ metadata }) => metadata?.labels?.["upgrade.cattle.io/node"])).size).toBe(10);
  expect(await cluster.nodes()).toMatchObject(names.map(() => ({ version: "v1.33.5+k3s1", cordoned: false })));
});

it("fails a node that is deleted while its Job runs, removes that Job, and starts no other", async () => {
  await kubelet.addNodes({ name: "s1", roles: ["control-plane"], version: NEW }, "w1", "w2");
  const held = kubelet.script({ node: "w1", hold: true });
  const run = startRun(cluster, [plan("k3s")]);

  await held.reached();
  await kubelet.removeNode("w1");

  expect(await run.ended()).toMatchObject({
    code: 3,
    nodes: { w1: saying("Failed", "NodeLost", "w1"), w2: { phase: "Pending" } },
  });
  await eventually(async () => expect((await cluster.history()).nodes("job-deleted")).toEqual(["w1"]));
  expect((await cluster.history()).nodes("job-created")).toEqual(["w1"]);
});
