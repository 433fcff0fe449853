import { describe, expect, test } from "vitest";
import { startNodes } from "../../../../shared/engine/cluster/start-nodes.ts";
import { planHash } from "../../../../shared/engine/plan-hash.ts";
import {
  aContext,
  aNode,
  anActiveTask,
  aPlan,
  aReader,
  aServer,
  aTask,
  HASH,
  NEW,
  NOW,
  OLD,
} from "../../../support/engine.ts";

const SLOT = { stage: "all", pool: "1" };
const WORKERS = ["w1", "w2", "w3", "w4"].map((name) => aNode(name));

/** Every one of `nodes` has a task, and those named in `inProgress` have started. */
function start({
  nodes = WORKERS,
  concurrency = 1,
  inProgress = [],
  clusterRollout,
  answers,
  activeChanges,
  spec,
} = {}) {
  const plan = aPlan({ concurrency });
  const fieldsOf = ({ name }) => ({ node: name, server: name.startsWith("s"), hash: planHash(plan, NEW, {}) });
  const labelled = nodes.map((node) => ({ ...node, labels: { ...node.labels, "kubernetes.io/hostname": node.name } }));
  const context = aContext({
    plan,
    spec,
    clusterRollout: { slot: SLOT, planned: { at: NOW - 1000, total: nodes.length }, ...clusterRollout },
    reader: aReader({ nodes: labelled, ...answers }),
    active: nodes
      .filter(({ name }) => inProgress.includes(name))
      .map((node) => anActiveTask({}, { ...fieldsOf(node), ...activeChanges })),
    next: nodes.filter(({ name }) => !inProgress.includes(name)).map((node) => aTask(fieldsOf(node))),
  });
  return startNodes(context, context.next[0]);
}

async function started(options) {
  const { changes = [] } = await start(options);
  return changes.flatMap(({ after }) => (after.run ? after.node : []));
}

describe("the budget", () => {
  test("as many nodes start as the Plan's concurrency allows, in order", async () => {
    expect(await started({ concurrency: 1 })).toEqual(["w1"]);
    expect(await started({ concurrency: 3 })).toEqual(["w1", "w2", "w3"]);
  });

  test("nodes in progress count against it", async () => {
    expect(await started({ concurrency: 3, inProgress: ["w1", "w2"] })).toEqual(["w3"]);
    expect(await start({ concurrency: 2, inProgress: ["w1", "w2"] })).toEqual({ kind: "wait" });
  });

  test("no node starts beside one of another Plan", async () => {
    expect(await start({ concurrency: 3, inProgress: ["w1"], activeChanges: { plan: "other" } })).toEqual({
      kind: "wait",
    });
  });

  test("a concurrency of 0 blocks the cluster, with no timer", async () => {
    const why = { reason: "ConcurrencyZero", observedOn: "cluster" };
    expect(await start({ concurrency: 0 })).toMatchObject({ state: "blocked", why, requeueAt: undefined });
  });

  test("without a slot the cluster only asks for one", async () => {
    expect(await start({ clusterRollout: { slot: undefined } })).toEqual({ kind: "need-slot" });
  });

  test.each([
    [3, ["s1"]],
    [5, ["s1", "s2"]],
  ])("%i etcd members keep their quorum whatever the concurrency", async (members, expected) => {
    const nodes = Array.from({ length: members }, (_, index) => aServer(`s${index + 1}`));
    expect(await started({ nodes, concurrency: 9 })).toEqual(expected);
  });
});

describe("what is in the way", () => {
  test("a worker that is down is set aside, so that the others go first", async () => {
    const { changes } = await start({ nodes: [aNode("w1", { ready: false }), aNode("w2")] });
    expect(changes).toMatchObject([{ after: { node: "w1", blocked: true, why: { reason: "NodeNotReady" } } }]);
  });

  test("a server that is down blocks the other servers", async () => {
    const nodes = [aServer("s1"), aServer("s2"), aServer("s3", { ready: false })];
    expect(await start({ nodes })).toMatchObject({ state: "blocked", why: { reason: "NodeNotReady" } });
  });

  test("a replaced node has the cluster planned again, but not within a second of the last plan", async () => {
    const nodes = [aNode("w1", { uid: "uid-new" })];
    expect(await start({ nodes })).toEqual({ kind: "plan" });
    const clusterRollout = { planned: { at: NOW, total: 1 } };
    expect(await start({ nodes, clusterRollout })).toEqual({ kind: "wait", requeueAt: NOW + 1000 });
  });

  test("an old plan is made again first", async () => {
    expect(await start({ clusterRollout: { planned: { at: NOW - 121_000, total: 4 } } })).toEqual({ kind: "plan" });
  });

  test.each([
    ["fail", false, "blocked"],
    ["fail", true, "ailing"],
    ["error", true, "blocked"],
  ])("a check's %s, with begun: %s, leaves the cluster %s", async (result, begun, state) => {
    const options = { spec: { checks: [{ name: "up" }] }, answers: { check: { result, message: "no" } } };
    expect(await start({ ...options, clusterRollout: { begun } })).toMatchObject({
      state,
      why: { reason: "CheckFailed" },
    });
  });

  test("a missing namespace is created before any node starts", async () => {
    const { actions } = await start({ answers: { exists: false, dryRun: { status: 404, message: "not found" } } });
    expect(actions.map(({ kind }) => kind)).toEqual(["createNamespace", "createServiceAccount"]);
  });

  test("a pod that is over a quota blocks the cluster, and one that a policy forbids fails its node", async () => {
    const refused = (message) => start({ answers: { dryRun: { status: 403, message } } });
    expect(await refused("exceeded quota: pods")).toMatchObject({ state: "blocked", why: { reason: "PodRejected" } });
    const [{ after }] = (await refused('violates PodSecurity "baseline"')).changes;
    const message = expect.stringContaining("kubectl label namespace");
    expect(after.run.ending).toMatchObject({ phase: "Failed", reason: "PodRejected", message });
  });
});

test("a node is verified for an unfinished run only if the API server itself still shows that run", async () => {
  const mark = {
    run: "r",
    plan: aPlan().metadata.name,
    version: NEW,
    hash: HASH,
    from: OLD,
    step: "verify",
    attempt: 1,
  };
  const finished = aNode("w1", { kubeletVersion: NEW, labels: { "kubernetes.io/hostname": "w1" } });
  const text = JSON.stringify({ ...mark, kubernetes: true, settleMs: 0 });
  const cached = { ...finished, annotations: { "fleetroll/step": text } };
  const seeing = (current) => ({ nodes: [cached], answers: { node: ({ fresh }) => (fresh ? current : cached) } });

  expect(await started(seeing(cached))).toEqual(["w1"]);
  expect(await start(seeing(finished))).toEqual({ kind: "plan" });
});
