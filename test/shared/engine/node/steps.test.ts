import { describe, expect, it } from "vitest";
import { listSteps, stepNode } from "../../../../shared/engine/node/steps.ts";
import { ClusterError } from "../../../../shared/errors.ts";
import { aNode, aNodeContext, anActiveTask, aPlan, aPod, NEW, NOW } from "../../../support/engine.ts";

const PREPARE = { image: "busybox", command: ["true"] };
const PAUSED = { kind: "closed", why: { reason: "Paused", message: "Paused." } };

function step(options) {
  const context = aNodeContext(options);
  return stepNode(context, context.task, context.gate, NOW + 10_000);
}

/** Plays a cluster in which every action lands and every Job succeeds, and lists the actions. */
async function trace(plan, first, { spec, failing } = {}) {
  let [node, task, pods] = [aNode(), anActiveTask({ step: first }), [aPod()]];
  const [events, jobs] = [[], { jobs: [], pods: [] }];
  for (let reconciles = 0; task.run && reconciles < 20; reconciles++) {
    const decision = await step({ node, task, plan, spec, cluster: { pods, jobs } });
    task = decision.task.run
      ? { ...decision.task, run: { ...decision.task.run, unsettled: undefined } }
      : decision.task;
    for (const action of decision.batch?.actions ?? []) {
      if (action.kind === "patchNode") {
        const marks = Object.entries({ ...node.annotations, ...action.annotations }).filter(([, value]) => value);
        const { unschedulable = node.unschedulable } = action;
        if (unschedulable !== node.unschedulable) events.push(unschedulable ? "cordon" : "uncordon");
        node = { ...node, unschedulable, annotations: Object.fromEntries(marks) };
      } else if (action.kind === "removePod") {
        events.push("evict");
        pods = [];
      } else if (action.kind === "createJob") {
        const succeeded = task.run.step !== failing;
        const verdict = { succeeded, reason: "", message: "" };
        events.push(task.run.step);
        jobs.pods.push({ job: action.job.metadata.name, started: true, phase: succeeded ? "Succeeded" : "Failed" });
        jobs.jobs.push({ ...action.job.metadata, hasTtl: true, failedPods: succeeded ? 0 : 1, verdict });
        if (task.run.step === "upgrade" && succeeded) node = { ...node, kubeletVersion: NEW };
      }
    }
  }
  return [...events, task.phase].join(" ");
}

describe("the steps that a Plan needs", () => {
  it.each([
    ["a bare Plan", {}, {}, "upgrade verify"],
    ["a cordon, which is no step", { cordon: true }, {}, "upgrade verify"],
    [
      "a prepare that waits for a Plan",
      { prepare: { image: "rancher/k3s-upgrade", args: ["prepare", "a"] } },
      {},
      "upgrade verify",
    ],
    ["everything", { prepare: PREPARE, drain: {} }, { prePull: true }, "pull prepare drain upgrade verify"],
  ])("for %s", (_what, spec, strategy, steps) => {
    expect(listSteps(aPlan(spec), { strategy }).join(" ")).toBe(steps);
  });

  it.each([
    ["image", "pull verify"],
    ["download", "pull verify"],
    ["snapshot", "snapshot verify"],
    ["node", "prepare upgrade verify"],
    ["apply", "upgrade verify"],
  ])("for a recipe's %s", (part, steps) => {
    expect(listSteps({ ...aPlan(), recipe: { part } }, {}).join(" ")).toBe(steps);
  });

  it("include a pull for a node that has to be inspected", () => {
    expect(listSteps(aPlan(), {}, true)).toEqual(["pull", "upgrade", "verify"]);
  });
});

describe("a node's actions, from its start to its end", () => {
  const full = aPlan({ prepare: PREPARE, drain: {} });
  it.each([
    ["every step", full, "pull", undefined, "pull prepare cordon evict upgrade uncordon Succeeded"],
    ["a cordon without a drain", aPlan({ cordon: true }), "upgrade", undefined, "cordon upgrade uncordon Succeeded"],
    ["no cordon", aPlan(), "upgrade", undefined, "upgrade Succeeded"],
    ["a prepare that fails", full, "prepare", "prepare", "prepare Failed"],
    ["an upgrade that fails", full, "drain", "upgrade", "cordon evict upgrade Failed"],
  ])("with %s", async (_what, plan, first, failing, events) => {
    expect(await trace(plan, first, { failing, spec: { strategy: { prePull: true } } })).toBe(events);
  });
});

describe("a node in progress", () => {
  it.each(["pull", "prepare", "drain", "upgrade"])("goes back to Pending from %s when its gate closes", async (at) => {
    const decision = await step({ task: anActiveTask({ step: at }), plan: aPlan({ drain: {} }), gate: PAUSED });
    expect(decision).toEqual({ task: expect.objectContaining({ phase: "Pending", run: undefined }) });
  });

  it("is still verified behind a closed gate", async () => {
    const task = anActiveTask({ step: "verify", touched: true });
    const decision = await step({ task, node: aNode("w1", { kubeletVersion: NEW }), gate: PAUSED });
    expect(decision.task.why.message).toContain("is being labelled as finished");
  });

  it("sends a Job only while the window is open, and records that it is in flight", async () => {
    const { task, batch } = await step({ gate: { kind: "open", until: NOW + 5000 } });
    expect([batch.expiresAt, task.run.unsettled.count]).toEqual([NOW + 4999, 1]);
  });

  it("is not released while an action may still land", async () => {
    const task = anActiveTask({ unsettled: { count: 1, until: NOW + 9000 } });
    expect(await step({ task, gate: PAUSED })).toMatchObject({
      task: { run: { step: "release" } },
      requeueAt: NOW + 9000,
    });
  });

  it("does not repeat a refused action before its retry time", async () => {
    const refusal = { action: "createJob", status: 403, message: "quota", subject: "create Job a/b", retryAt: NOW + 1 };
    const decision = await step({ task: anActiveTask({ refusal }) });
    expect(decision).toEqual({ task: expect.objectContaining({ blocked: true }), requeueAt: NOW + 1 });
  });

  it("is blocked by a read that is forbidden", async () => {
    const jobs = () => Promise.reject(new ClusterError("Forbidden", "May not list Jobs."));
    expect((await step({ cluster: { jobs } })).task).toMatchObject({ blocked: true, why: { reason: "Forbidden" } });
  });
});

describe("a node that is deleted", () => {
  const deleted = (run, task, now) =>
    step({ task: anActiveTask(run, task), cluster: { node: null, replicas: { web: 1 } }, now: now ?? NOW });

  it.each([
    ["before its upgrade", { step: "drain" }, {}, "Skipped NodeGone"],
    ["during its upgrade", { touched: true }, {}, "Failed NodeLost"],
    ["as an autoscaler announced", { touched: true, removalTaint: "karpenter.sh/disrupted" }, {}, "Skipped NodeGone"],
    ["as a verified worker", { step: "check", touched: true }, {}, "Skipped NodeGone"],
    ["as a verified server", { step: "check", touched: true }, { server: true }, "Failed NodeLost"],
  ])("%s", async (_when, run, changes, outcome) => {
    const { task } = await deleted(run, changes);
    expect(`${task.phase} ${task.why.reason}`).toBe(outcome);
  });

  it("fails if its workload does not come back, and names the skip command once", async () => {
    const entry = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web", ready: 1, desired: 1 };
    const waits = { goneAt: NOW, workloadWaits: { "Deployment shop/web": { since: NOW } } };
    const { task } = await deleted(
      { step: "drain", baseline: { at: NOW, workloads: [entry] }, ...waits },
      {},
      NOW + 600_000,
    );
    expect(task).toMatchObject({ phase: "Failed", why: { reason: "WorkloadUnhealthy" } });
    expect(task.why.message.match(/fleetroll skip fleet lab\/w1/g)).toHaveLength(1);
  });
});
