import { describe, expect, it } from "vitest";
import { remainingWork } from "../../../shared/engine/remaining-work.ts";
import { aNode, aPlan, HASH, NEW, NOW, OLD } from "../../support/engine.ts";

const LABEL = "plan.upgrade.cattle.io/agent-plan";
const HOUR = 3_600_000;

function workOn({ labels = {}, ...node }, plan = aPlan(), tick?: number) {
  const view = aNode("w1", { labels: { "kubernetes.io/hostname": "w1", ...labels }, ...node });
  const { kind, why } = remainingWork(view, { plan, version: NEW, hash: HASH, now: NOW, tick });
  return why ? `${kind} ${why.reason}` : kind;
}

function finished(mark = {}) {
  const done = { run: "r1", plan: "agent-plan", version: NEW, hash: HASH, at: new Date(NOW).toISOString() };
  const annotations = {
    "upgraded.fleetroll/agent-plan": JSON.stringify({ ...done, from: OLD, fleetroll: "1", ...mark }),
  };
  return { labels: { [LABEL]: HASH }, annotations };
}

const step = { run: "r1", plan: "agent-plan", version: NEW, hash: HASH, step: "upgrade", attempt: 1 };
const unfinished = {
  annotations: { "fleetroll/step": JSON.stringify({ ...step, from: OLD, kubernetes: true, settleMs: 0 }) },
};

describe("a Kubernetes upgrade", () => {
  it.each([
    ["is older", {}, "upgrade"],
    ["has the version", { kubeletVersion: NEW }, "done"],
    ["has the version and an unfinished run", { kubeletVersion: NEW, ...unfinished }, "verify"],
    ["is newer", { kubeletVersion: "v1.34.1+k3s2" }, "skip AlreadyNewer"],
    ["is older but labelled as done", { labels: { [LABEL]: HASH } }, "skip LabelledAsDone"],
    ["is labelled as done in an unfinished run", { labels: { [LABEL]: HASH }, ...unfinished }, "upgrade"],
    ["is disabled", { labels: { [LABEL]: "disabled" } }, "skip NodeExcluded"],
    ["is of another distribution", { kubeletVersion: "v1.34.1+rke2r1" }, "blocked WrongDistribution"],
    ["was built from source", { kubeletVersion: "v1.33.5+k3s-1a2b3c4d" }, "upgrade"],
  ])("on a node that %s", (_case, node, work) => {
    expect(workOn(node)).toBe(work);
  });

  it("skips a node with no hostname label", () => {
    const work = remainingWork(aNode(), { plan: aPlan(), version: NEW, hash: HASH, now: NOW });
    expect(work).toMatchObject({ kind: "skip", why: { message: expect.stringContaining("kubernetes.io/hostname") } });
  });
});

describe("any other Plan", () => {
  const patch = (spec = {}) => aPlan({ upgrade: { image: "busybox" }, ...spec });
  const snapshot = { ...patch(), recipe: { distribution: "k3s", part: "snapshot", settings: "" } };
  const takenAgo = (hours) => finished({ part: "snapshot", at: new Date(NOW - hours * HOUR).toISOString() });
  const untilDone = patch({ nodeSelector: { matchExpressions: [{ key: LABEL, operator: "DoesNotExist" }] } });

  it.each([
    ["runs whatever the kubelet's version", { kubeletVersion: "v1.99.0" }, patch(), undefined, "upgrade"],
    ["is done by its hash", finished(), patch(), undefined, "done"],
    ["runs again for another hash", { labels: { [LABEL]: "other" } }, patch(), undefined, "upgrade"],
    ["is done for the tick that it ran for", finished({ tick: 1 }), patch(), 1, "done"],
    ["runs again for a later tick", finished({ tick: 1 }), patch(), 2, "upgrade"],
    ["leaves out what it does not select", {}, patch({ nodeSelector: { matchLabels: { a: "b" } } }), 1, "unselected"],
    ["is done on a node that it leaves out for being done", finished(), untilDone, undefined, "done"],
    ["keeps a snapshot of five hours ago", takenAgo(5), snapshot, undefined, "done"],
    ["repeats a snapshot of six hours ago", takenAgo(6), snapshot, undefined, "upgrade"],
    ["does not take a user's Plan of the same name for a snapshot", finished(), snapshot, undefined, "upgrade"],
  ])("%s", (_case, node, plan, tick, work) => {
    expect(workOn(node, plan, tick)).toBe(work);
  });
});
