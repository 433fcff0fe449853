import { describe, expect, it } from "vitest";
import {
  awaitNodeReady,
  awaitPostCompleteDelay,
  awaitReboot,
  runChecks,
} from "../../../../shared/engine/node/verify.ts";
import { aNode, aNodeContext, anActiveTask, aServer, NEW, NOW, OLD } from "../../../support/engine.ts";

const iso = (offset) => new Date(NOW + offset).toISOString();
const verifying = (run, options) =>
  aNodeContext({ task: anActiveTask({ step: "verify", touched: true, ...run }), ...options });

describe("a node whose upgrade Job has ended", () => {
  const firstSeen = { heartbeat: { at: NOW, renewTime: iso(-9000) } };
  const context = (node, renewedAt, now = NOW) =>
    verifying(firstSeen, {
      node: aNode("w1", { kubeletVersion: NEW, ...node }),
      cluster: { nodeLease: { renewTime: iso(renewedAt) } },
      now,
    });

  it("is verified once it is Ready, at its version, and has renewed its Lease", async () => {
    expect((await awaitNodeReady(context({}, 0))).kind).toBe("done");
  });

  it.each([
    ["is NotReady", { ready: false }, 0, "NodeNotReady"],
    ["has not renewed its Lease", {}, -9000, "NodeNotReady"],
    [`reports ${OLD}`, { kubeletVersion: OLD }, 0, "VersionMismatch"],
    ["reports v1.35.0+k3s1", { kubeletVersion: "v1.35.0+k3s1" }, 0, "VersionMismatch"],
  ])("waits, and then fails, if it %s", async (problem, node, renewedAt, reason) => {
    const message = expect.stringContaining(problem);
    expect(await awaitNodeReady(context(node, renewedAt))).toMatchObject({
      kind: "waiting",
      task: { why: { message } },
    });
    expect(await awaitNodeReady(context(node, renewedAt, NOW + 600_000))).toMatchObject({
      kind: "failed",
      ending: { reason, message },
    });
  });

  it.each([
    ["has its kube-apiserver pod on v1.33.5", [{ tag: "v1.33.5-rke2r1-build20250101" }]],
    ["has its kube-apiserver not ready", [{ down: true }]],
    ["shows no kube-apiserver pod", []],
    ["done", [{}]],
  ])("as an RKE2 server: %s", async (expected, pods) => {
    const version = "v1.34.1+rke2r1";
    const components = pods.map((pod) => ({
      node: "s1",
      name: "kube-apiserver",
      tag: "v1.34.1-rke2r1-build20250101",
      ...pod,
    }));
    const task = anActiveTask({ step: "verify", staticPods: ["kube-apiserver"] }, { node: "s1", version });
    const result = await awaitNodeReady(
      aNodeContext({ task, node: aServer("s1", { kubeletVersion: version }), cluster: { components } }),
    );
    expect(result.task.why?.message ?? result.kind).toContain(expected);
  });

  it.each([
    [undefined, "waiting"],
    [NOW + 1, "waiting"],
    [NOW, "done"],
  ])("with a postCompleteDelay that ends at %s is %s", (settledAt, kind) => {
    expect(awaitPostCompleteDelay(verifying({ settleMs: 5000, settledAt })).kind).toBe(kind);
  });

  it.each([
    ["waits for a possible reboot", {}, "waiting"],
    ["does not wait after a Kubernetes upgrade", { kubernetes: true }, "done"],
    ["stops waiting on a new boot ID", { bootId: "earlier" }, "done"],
    ["stops waiting after 30s of renewals", { succeededAt: NOW - 30_000 }, "done"],
    ["fails if the renewals have stopped", { heartbeat: { at: NOW - 600_000, renewTime: null } }, "failed"],
  ])("%s", (_what, run, kind) => {
    const base = {
      kubernetes: false,
      ...firstSeen,
      renewal: { at: NOW, renewTime: iso(0) },
      bootId: "boot",
      succeededAt: NOW - 29_000,
    };
    expect(awaitReboot(verifying({ ...base, ...run }, { node: aNode("w1", { bootId: "boot" }) })).kind).toBe(kind);
  });
});

describe("the checks after a node", () => {
  it.each([
    ["pass", 0, "done", undefined],
    ["fail", 0, "waiting", undefined],
    ["fail", 600_000, "done", "CheckFailed"],
    ["unknown", 600_000, "waiting", undefined],
  ])("that give %s after %i ms are %s, and fail the cluster with %s", async (result, waitedMs, kind, failure) => {
    const options = { spec: { checks: [{ name: "shop" }] }, cluster: { check: { result, message: "no" } } };
    const outcome = await runChecks(verifying({ step: "check", stepAt: NOW - waitedMs }, options));
    expect([outcome.kind, outcome.clusterFailure?.reason]).toEqual([kind, failure]);
  });
});
