import { expect, it } from "vitest";
import { assignCluster, trackStageChange } from "../../../../shared/engine/rollout/assignment.ts";
import { LEFT, NO_STAGE, NOT_IMPORTED } from "../../../../shared/model/records/cluster-rollout.ts";
import { aContext, NEW, NOW, OLD } from "../../../support/engine.ts";
import { aRollout, LEFT_FAILED } from "./records.ts";

const aRecord = (changes) => aContext({ clusterRollout: { stage: "prod", ...changes } }).clusterRollout;
const assign = (cluster, stored, options) =>
  assignCluster({ ...aRollout(options), cluster: { ...aContext().cluster, ...cluster } }, stored);
const failedOn = (version) => aRecord({ rollout: 0, standing: "failed", lostTo: { plan: "agent-plan", version } });

it.each([
  ["matches two stages", { labels: { ring: "canary" } }, undefined, "canary", "waiting"],
  ["is only declared", { importedAt: undefined }, undefined, NOT_IMPORTED, "skipped"],
  ["was deleted", { deletedAt: NOW }, aRecord({ standing: "ready" }), LEFT, "skipped"],
  ["has a slot from the rollout before", {}, aRecord({ rollout: 0, slot: { stage: "prod" } }), "prod", "running"],
  ["was lost to the same release", {}, failedOn(NEW), "prod", "rechecking"],
  ["was lost to another release", {}, failedOn(OLD), "prod", "waiting"],
])("a cluster that %s is assigned accordingly", (_title, cluster, stored, stage, standing) => {
  expect(assign(cluster, stored)).toMatchObject({ rollout: 1, stage, standing });
});

it("a cluster is skipped if no stage selects it, and left out if the Upgrade does not", () => {
  const clusters = { matchLabels: { ring: "prod" } };
  expect(assign({}, undefined, { prod: { clusters } })).toMatchObject({ stage: NO_STAGE, why: { reason: "NoStage" } });
  expect(assign({}, undefined, { spec: { clusters } })).toBeUndefined();
});

it("an unchanged assignment returns the stored record, so that nothing is written", () => {
  const stored = aRecord();
  expect(assign({}, stored)).toBe(stored);
});

it.each([
  ["failed", "JobFailed", [LEFT_FAILED]],
  ["ailing", "NodeNotReady", [{ ...LEFT_FAILED, reason: "NodeNotReady", failed: false }]],
  ["blocked", "OutsideWindow", undefined],
])("a cluster that leaves its stage while %s with %s leaves behind %j", (standing, reason, departures) => {
  const before = aRecord({ stage: "canary", standing, why: { reason, message: "" }, begun: true });
  expect(trackStageChange(aRollout(), before, { ...before, stage: LEFT }).departures).toEqual(departures);
});

it("a failed cluster that comes back to its stage still counts as failed", () => {
  const context = aRollout({ rollout: { departures: [LEFT_FAILED] } });
  expect(trackStageChange(context, undefined, aRecord({ stage: "canary", standing: "waiting" }))).toMatchObject({
    departures: [],
    clusterRollout: { standing: "rechecking", why: { reason: "JobFailed" } },
  });
});
