import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseSync, Visitor } from "vite";
import { describe, expect, test } from "vitest";
import * as machine from "../../../shared/engine/cluster-state.ts";
import { CLUSTER_STATES } from "../../../shared/model/records/cluster-rollout.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { aContext, anActiveTask, NOW } from "../../support/engine.ts";

const EARLIER = NOW - MINUTE;
const SLOT = { stage: "all", pool: "1" };
const NOT_READY = { reason: "NodeNotReady", message: "Node w1 is not Ready." };
const PAUSED = { reason: "Paused", message: "Cluster lab is paused." };
const SILENT = { reason: "Unreachable", message: "No answer." };
const SKIPPED = { reason: "SkippedByUser", message: "Skipped." };

function inState(standing, changes = {}) {
  return aContext({ clusterRollout: { standing, since: EARLIER, ...changes } }).clusterRollout;
}

/** The states that `transition` changes, and what they become. */
function movesOf(transition) {
  const moves = CLUSTER_STATES.map((state) => [state, transition(inState(state)).standing]);
  return Object.fromEntries(moves.filter(([from, to]) => from !== to));
}

describe("only cluster-state.ts sets a cluster's state", () => {
  const root = join(import.meta.dirname, "../../..");

  /** Verdicts, filters and index entries have a `standing` too. A record is a copy of another, or has `replan`. */
  function assignsState(source) {
    let found = false;
    new Visitor({
      AssignmentExpression({ left }) {
        found ||= (left.property?.name ?? left.property?.value) === "standing";
      },
      ObjectExpression({ properties }) {
        const keys = properties.map(({ key }) => (key ? (key.name ?? key.value) : "..."));
        found ||= keys.includes("standing") && (keys.includes("...") || keys.includes("replan"));
      },
    }).visit(parseSync("source.ts", source).program);
    return found;
  }

  test.each([
    ['const next: ClusterRollout = { ...record, standing: "failed" };', true],
    ["save({ ...record, standing });", true],
    ['save({ standing: "waiting", since: now, replan: true });', true],
    ['record.standing = "failed";', true],
    ['const verdict = { standing: "failed", why };', false],
    ["const { standing, ...rest } = record;", false],
  ])("%s counts as setting it: %s", (source, expected) => {
    expect(assignsState(source)).toBe(expected);
  });

  test("no other source file does", () => {
    const files = ["cli", "functions", "runtime", "shared"]
      .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((name) => `${folder}/${name}`))
      .filter((file) => file.endsWith(".ts"))
      .filter((file) => {
        const source = readFileSync(join(root, file), "utf8");
        return source.includes("standing") && assignsState(source);
      });
    expect(files.sort()).toEqual(["shared/engine/cluster-state.ts"]);
  });
});

test("five states are final, and five are failed or blocked", () => {
  expect(CLUSTER_STATES.filter(machine.isFinal)).toEqual(["failed", "held", "unmatched", "skipped", "succeeded"]);
  expect(CLUSTER_STATES.filter(machine.isFailedOrBlocked)).toEqual([
    "failed",
    "ailing",
    "blocked",
    "unreachable",
    "halted",
  ]);
});

describe("transitions", () => {
  test("a cluster goes from waiting to succeeded by way of looking, ready and running", () => {
    const steps = [
      (record) => machine.startLooking(record, NOW),
      (record) => machine.becomeIdle(record, machine.toReady(), NOW),
      (record) => machine.grantSlot(record, SLOT, NOW),
      (record) => machine.runNodes(record, [anActiveTask()], NOW),
      (record) => machine.becomeIdle(record, machine.toSucceeded(), NOW),
    ];
    const records = [machine.joinRollout({ upgrade: "fleet", cluster: "lab", rollout: 1, stage: "all", look: 0 }, NOW)];
    for (const step of steps) records.push(step(records.at(-1)));
    expect(records.map(({ standing }) => standing).join(" ")).toBe("waiting looking ready running running succeeded");
    expect(records.map(({ due }) => due).slice(0, 3)).toEqual([undefined, NOW + MINUTE, undefined]);
  });

  test("a cluster that waits for its rollout is halted if it has started a node", () => {
    const states = [false, true].map((begun) => machine.toWaiting(inState("running", { begun })).state);
    expect(states).toEqual(["waiting", "halted"]);
  });

  test("an unhealthy cluster is ailing only after it has started a node", () => {
    const states = [false, true].map((begun) => machine.toUnhealthy(inState("looking", { begun }), NOT_READY).state);
    expect(states).toEqual(["blocked", "ailing"]);
  });

  test("a cluster is blocked only when every node in progress is, and names a blocked one", () => {
    const [moving, stuck] = [anActiveTask(), anActiveTask({}, { node: "w2", blocked: true, why: NOT_READY })];
    const why = { ...NOT_READY, node: "w2" };
    expect(machine.runNodes(inState("running"), [moving, stuck], NOW)).toMatchObject({ standing: "running", why });
    expect(machine.runNodes(inState("running"), [stuck], NOW)).toMatchObject({ standing: "blocked", why });
  });

  test("a dropped cluster is skipped at once, unless it has a slot", () => {
    expect(machine.dropCluster(inState("ready"), SKIPPED, NOW)).toMatchObject({ standing: "skipped", why: SKIPPED });
    const withSlot = machine.dropCluster(inState("running", { slot: SLOT }), SKIPPED, NOW);
    expect(withSlot).toMatchObject({ standing: "running", dropped: SKIPPED, due: NOW + MINUTE });
  });

  test("an inherited failure keeps its reason, and returns if the cluster cannot be read", () => {
    const rechecking = machine.inheritFailure(inState("waiting", { retry: "all" }), NOT_READY, NOW);
    expect(rechecking).toMatchObject({ standing: "rechecking", why: NOT_READY });
    expect(machine.restoreFailure(rechecking)).toMatchObject({ standing: "failed", why: NOT_READY, retry: undefined });
  });

  test("planning changes no state but waiting", () => {
    expect(movesOf((record) => machine.startPlanning(record, undefined, NOW))).toEqual({ waiting: "looking" });
  });

  test("a cluster that did not answer its last read is blocked while its first plan is made", () => {
    const planning = (changes) => machine.startPlanning(inState("looking", changes), SILENT, NOW);
    expect(planning({})).toMatchObject({ standing: "blocked", why: SILENT, replan: true });
    for (const changes of [{ survey: true }, { retry: "all" }, { planned: { at: EARLIER } }])
      expect(planning(changes).standing).toBe("looking");
  });
});

describe("dates and timers", () => {
  const block = (record, why, now, requeueAt) => machine.becomeIdle(record, machine.toBlocked(why, requeueAt), now);

  test("`since` moves with the state or the reason, and not with the message", () => {
    const blocked = inState("blocked", { why: NOT_READY });
    expect(block(blocked, { ...NOT_READY, message: "Still not." }, NOW).since).toBe(EARLIER);
    expect(block(blocked, SILENT, NOW).since).toBe(NOW);
  });

  test("a timer that is soon enough is kept, so that deciding the same again changes nothing", () => {
    const blocked = block(inState("running"), NOT_READY, NOW, NOW + MINUTE);
    expect(block(blocked, NOT_READY, NOW + 1000, NOW + 2 * MINUTE)).toEqual(blocked);
  });

  test("a stall is reported after 30 minutes, though the cluster asked for a slot in between", () => {
    const blocked = block(inState("running"), NOT_READY, NOW);
    expect(blocked.due).toBe(NOW + 30 * MINUTE);
    const ready = machine.becomeIdle(blocked, machine.toReady(), NOW + MINUTE);
    expect(block(ready, SILENT, NOW + 29 * MINUTE).stallReported).toBeUndefined();
    expect(block(ready, SILENT, NOW + 30 * MINUTE)).toMatchObject({ stallReported: true, due: undefined });
  });

  test("a wait that somebody asked for is no stall, and needs no timer", () => {
    const paused = block(inState("blocked", { blockedSince: EARLIER }), PAUSED, NOW);
    expect(paused).toMatchObject({ blockedSince: undefined, due: undefined });
  });
});

describe("requests", () => {
  test.each([
    ["a recheck", (record) => machine.requestRecheck(record, NOW)],
    ["a retry", (record) => machine.requestRetry(record, undefined, NOW)],
    ["a node's skip", (record) => machine.requestNodeSkip(record, "w1", NOW)],
  ])("%s asks for a plan, and reopens only final states", (_name, request) => {
    const reopened = { failed: "rechecking", succeeded: "looking", skipped: "looking", unmatched: "looking" };
    expect(movesOf(request)).toEqual(reopened);
    expect(CLUSTER_STATES.filter((state) => !request(inState(state)).replan)).toEqual([]);
  });

  test("retries of single nodes add up, and one of the whole cluster covers them", () => {
    const retry = (...nodes) =>
      nodes.reduce((record, node) => machine.requestRetry(record, node, NOW), inState("failed"));
    expect(retry("w1", "w2", "w1").retry).toEqual(["w1", "w2"]);
    expect(retry("w1", undefined, "w2").retry).toBe("all");
  });

  test("a retry undoes a skip, but no other reason for which a cluster was dropped", () => {
    const skipped = inState("skipped", { dropped: SKIPPED, skippedNodes: ["w1", "w2"] });
    expect(machine.requestRetry(skipped, "w1", NOW)).toMatchObject({ dropped: undefined, skippedNodes: ["w2"] });
    const dropped = { reason: "NotSelected", message: "Not selected." };
    expect(machine.requestRetry(inState("skipped", { dropped }), undefined, NOW).dropped).toBe(dropped);
  });

  test("a dropped cluster takes no recheck and no node's skip", () => {
    const dropped = inState("skipped", { dropped: SKIPPED });
    expect(machine.requestRecheck(dropped, NOW)).toBe(dropped);
    expect(machine.requestNodeSkip(dropped, "w1", NOW)).toBe(dropped);
  });

  test("a surveyed cluster goes back to waiting, with no timer", () => {
    const surveyed = machine.requestSurvey(inState("waiting"), NOW);
    expect(surveyed).toMatchObject({ standing: "looking", survey: true, replan: true });
    const back = machine.returnFromSurvey(surveyed, NOW);
    expect(back).toMatchObject({ standing: "waiting", survey: undefined, due: undefined });
  });
});
