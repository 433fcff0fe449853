import { expect, it } from "vitest";
import { clusterPaused } from "../../../../shared/engine/conditions/cluster.ts";
import * as planning from "../../../../shared/engine/conditions/planning.ts";
import * as conditions from "../../../../shared/engine/conditions/rollout.ts";
import { whyAgentAbsent } from "../../../../shared/engine/presence.ts";
import { checkStageGate, clusterCondition } from "../../../../shared/engine/rollout/stage-gate.ts";
import { plansDigest } from "../../../../shared/model/records/rollout.ts";
import { NEW, NOW } from "../../../support/engine.ts";
import { aRollout, PASSED, PAUSE } from "./records.ts";

const approval = (plans) => ({ approval: { by: "ann", at: NOW, plans } });
const APPROVED = approval(plansDigest(aRollout().rollout));

it.each([
  ["the stage before has not passed", { records: {} }, "WaitingForStage", "comes after stage canary"],
  ["the Upgrade was deleted", { upgrade: { deletedAt: NOW } }, "UpgradeDeleted", "fleet"],
  ["the Upgrade was deleted and applied again", { upgrade: { buried: 1 } }, "UpgradeDeleted", "fleet"],
  ["a newer rollout exists", { upgrade: { newest: 2 } }, "Superseded", "fleet-1"],
  ["it was aborted in a pause", { upgrade: { pause: PAUSE }, rollout: { phase: "Aborted" } }, "Aborted", "retry fleet"],
  ["it has failed", { rollout: { phase: "Failed" } }, "RolloutFailed", "retry fleet"],
  ["it is paused", { upgrade: { pause: PAUSE } }, "Paused", "resume fleet"],
  ["everything is paused", { upgrade: { pause: PAUSE, pauseAll: PAUSE } }, "Paused", "resume --all"],
  ["its version is excluded", { spec: { excludeVersions: [NEW] } }, "VersionExcluded", NEW],
  ["it needs approval", { prod: { approval: true } }, "ApprovalNeeded", "approve fleet prod"],
  [
    "it was approved for other Plans",
    { prod: { approval: true }, records: { canary: PASSED, prod: approval("other") } },
    "ApprovalNeeded",
    "again, because its Plans have changed",
  ],
  [
    "it is no longer in the Upgrade",
    { prod: { name: "other" }, records: { canary: PASSED, other: PASSED } },
    "WaitingForStage",
    "is gone",
  ],
])("a stage's gate is closed when %s", (_title, options, reason, words) => {
  const { upgrade, rollout } = aRollout({ records: { canary: PASSED }, ...options });
  expect(checkStageGate(upgrade, rollout, "prod")).toEqual({ reason, message: expect.stringContaining(words) });
});

it.each([
  ["it is the first", "canary", {}],
  ["the stage before has passed", "prod", { records: { canary: PASSED } }],
  ["it is approved for these Plans", "prod", { prod: { approval: true }, records: { canary: PASSED, prod: APPROVED } }],
])("a stage's gate is open when %s", (_title, stage, options) => {
  const { upgrade, rollout } = aRollout(options);
  expect(checkStageGate(upgrade, rollout, stage)).toBeUndefined();
});

it.each([
  ["waiting", { upgrade: { pause: PAUSE } }, "Paused"],
  ["waiting", {}, "Planning"],
  ["ready", {}, "WaitingForSlot"],
  ["ready", { records: { canary: { waitsFor: "gone" } } }, "WaitingForStage"],
  ["running", { upgrade: { pause: PAUSE } }, "InProgress"],
])("a %s cluster with no stored reason, given %j, reports %s", (standing, options, reason) => {
  const { upgrade, rollout } = aRollout(options);
  expect(clusterCondition(upgrade, rollout, { cluster: "lab", stage: "canary", standing }).reason).toBe(reason);
});

it.each([
  ["JobFailed", "The Job failed.", "lab: The Job failed."],
  ["Planning", "Cluster lab is being checked.", "Cluster lab is being checked."],
])("a rollout that repeats a cluster's %s names that cluster", (reason, message, expected) => {
  expect(conditions.causedByCluster("lab", { reason, message })).toEqual({ reason, message: expected });
});

it.each([
  conditions.clusterBeingChecked("lab"),
  conditions.waitingForSlot("lab", "canary"),
  conditions.ABOUT_TO_START_NODE,
  conditions.inNoStage("up", "lab"),
  conditions.notImported("lab"),
  conditions.returnedStillFailed("up", { cluster: "lab", stage: "canary", reason: "JobFailed" }),
  conditions.duplicateCluster({ name: "lab" }, { cluster: "edge" }),
  clusterPaused("lab"),
  planning.tooManyNodes("lab", 9999),
  planning.clusterChanged({ name: "lab", server: "https://example.com" }),
  planning.allNodesLost("up lab"),
  whyAgentAbsent({ name: "lab", agent: {} }, undefined, 0),
  whyAgentAbsent({ name: "lab", agent: { hash: "h" } }, undefined, 0),
])("a rollout that repeats a cluster's $reason names it once, apart from commands", (condition) => {
  const [sentences] = conditions.causedByCluster("lab", condition).message.split(": fleetroll ");
  expect(sentences.match(/\blab\b/g)).toHaveLength(1);
});
