import { expect, it } from "vitest";
import { decideVerdict } from "../../../../shared/engine/planning/verdict.ts";
import { aContext, aNode, anActiveTask, aTask } from "../../../support/engine.ts";

const done = (changes = {}) => aTask({ phase: "Succeeded", ...changes });
const skipped = (reason, node = "w1") => aTask({ node, phase: "Skipped", why: { reason, message: "" } });
const blocked = aTask({ blocked: true, why: { reason: "NodeNotReady", message: "" } });
const [UP, DOWN, BOTH] = [[aNode()], [aNode("w1", { ready: false })], [aNode(), aNode("w2")]];

function verdictOf(nodes, tasks, clusterRollout = {}) {
  return decideVerdict({ ...aContext({ clusterRollout }), nodes }, tasks, []);
}

it.each([
  ["can start", aTask()],
  ["is in progress", anActiveTask()],
  ["has failed", aTask({ phase: "Failed" })],
])("there is no verdict while a task %s", (_case, task) => {
  expect(verdictOf(BOTH, [task, done({ node: "w2" })])).toBeUndefined();
});

it.each([
  ["no task", "unmatched NoNodesSelected", UP, []],
  ["only a blocked task", "blocked NodeNotReady", DOWN, [blocked]],
  ["a Ready node at the target", "succeeded", BOTH, [done(), skipped("SkippedByUser", "w2")]],
  ["only a NotReady node at the target", "blocked NodeNotReady", DOWN, [done()]],
  ["that node, once the upgrade has begun", "succeeded", DOWN, [done()], { begun: true }],
  ["that node, once it is skipped", "skipped SkippedByUser", DOWN, [done()], { skippedNodes: ["w1"] }],
  ["a node that has only pulled", "skipped SkippedByUser", UP, [done({ part: "image" }), skipped("SkippedByUser")]],
  ["a node that was skipped after a stop", "skipped SkippedByUser", UP, [done(), skipped("SkippedByUser")]],
  ["only a label to show", "failed LabelledAsDone", UP, [skipped("LabelledAsDone")]],
  ["only excluded nodes", "unmatched NodeExcluded", UP, [skipped("NodeExcluded")]],
  ["upgraded workers scaled to zero", "skipped NodeGone", [], [done()], { begun: true }],
  ["an upgraded server and no node left", "failed NodeLost", [], [done({ server: true })], { begun: true }],
])("a cluster with %s is %s", (_case, expected, nodes, tasks, clusterRollout) => {
  const { standing, why } = verdictOf(nodes, tasks, clusterRollout);
  expect(why ? `${standing} ${why.reason}` : standing).toBe(expected);
});

it.each([
  ["AlreadyNewer", true],
  ["NodeExcluded", true],
  ["LabelledAsDone", false],
])("beside a newer node, one skipped as %s makes allNewer %s", (reason, allNewer) => {
  const tasks = [skipped("AlreadyNewer"), skipped(reason, "w2")];
  expect(verdictOf(BOTH, tasks)).toMatchObject({ standing: "skipped", why: { reason: "AlreadyNewer" }, allNewer });
});
