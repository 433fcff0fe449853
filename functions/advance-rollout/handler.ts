import { sameData } from "../../shared/data/digest.ts";
import { mayBeExpedited } from "../../shared/engine/cluster-state.ts";
import { type Assessment, assess, type RolloutContext } from "../../shared/engine/rollout/assess.ts";
import { countClusters } from "../../shared/engine/rollout/assess-stage.ts";
import { nextCheckRequest } from "../../shared/engine/rollout/check-request.ts";
import { conclude } from "../../shared/engine/rollout/conclusion.ts";
import { freeSlots, movesLeft, unhealthyStageBefore } from "../../shared/engine/rollout/slots.ts";
import {
  checkClusterMayStart,
  checkStageGate,
  checkStopped,
  isCatchingUp,
} from "../../shared/engine/rollout/stage-gate.ts";
import { nextDue } from "../../shared/engine/timing.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import { type Rollout, stageRecordOf } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { namesIn, readNamed } from "../../shared/state/cluster-rollouts.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { loadCondition, loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import { enqueue, paceOf, putRecord, type State, Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import {
  admit,
  assignNextPage,
  checkNextPage,
  commandNextPage,
  grantSlots,
  wakeAffected,
  wakeStage,
  wakeWaiting,
  wasEdited,
} from "./move-clusters.ts";
import { isInTurn, type PagedState, type PageResult, takeTurn } from "./turn.ts";

const MAX_PASSES = 25;
/** Clusters start in name order, so those that are planned quickly wait this long for the others. */
const WAIT_FOR_SLOW_CLUSTERS_MS = 2 * SECOND;

/**
 * "again" if the records have changed, and must be read again. "settle" if the decision cannot be taken back, and must
 * first be made again on counters that hold no part of a transaction.
 */
type PassResult = "again" | "settle" | "done";

interface Pass extends RolloutContext {
  assessment: Assessment;
  settled: boolean;
}

async function requeue(state: State, rollout: Rollout, at: number, now: number): Promise<PassResult> {
  const due = nextDue(rollout.due, at, now);
  return due === rollout.due || (await putRecord(state, ROLLOUT, { ...rollout, due }, rollout)) ? "done" : "again";
}

async function inTurn(
  state: State,
  rollout: Rollout,
  page: (rollout: Rollout) => Promise<PageResult>,
): Promise<PassResult> {
  await takeTurn(state, rollout, page);
  return "again";
}

function passesOrSucceeds(before: Rollout, after: Rollout): boolean {
  const passes = after.stages.some(
    ({ name, passedAt }) => passedAt !== undefined && stageRecordOf(before, name)?.passedAt === undefined,
  );
  return passes || (after.phase === "Succeeded" && before.phase !== "Succeeded");
}

async function recordAssessment(state: State, pass: Pass): Promise<PassResult> {
  const { upgrade, rollout: before, assessment } = pass;
  const { why } = hasEnded(assessment.phase) ? await loadCondition(state, pass, assessment) : assessment;
  const { rollout, events } = conclude(pass, assessment, why);
  if (sameData(rollout, before)) return "done";
  if (!pass.settled && passesOrSucceeds(before, rollout)) return "settle";
  const transaction = new Transaction(state);
  transaction.put(ROLLOUT, rollout, before);
  transaction.requireUnchanged(UPGRADE, upgrade);
  for (const event of events) recordEvent(transaction, event, upgrade);
  if (hasEnded(rollout.phase) && !hasEnded(before.phase) && upgrade.resource.spec.schedule?.repeat) {
    transaction.send({ type: "resolve-channel", upgrade: rollout.upgrade });
  }
  await transaction.commit();
  return "again";
}

/** The work over many clusters that comes before any of them starts, the most urgent first. */
async function continuePaging(state: State, pass: Pass): Promise<PassResult> {
  const { upgrade, rollout } = pass;
  if (wasEdited(upgrade, rollout) || rollout.told !== checkStopped(upgrade, rollout)?.reason)
    return inTurn(state, rollout, (stored) => wakeAffected(state, upgrade, stored));
  const [command] = rollout.commands ?? [];
  if (command) return inTurn(state, rollout, (stored) => commandNextPage(state, stored, command));
  const request = nextCheckRequest(pass, pass.assessment);
  return request ? inTurn(state, rollout, (stored) => checkNextPage(state, stored, request)) : "done";
}

/** A grant that the slots do not show yet, or a failure that only they show, would let one cluster too many start. */
function mustSettle({ settled, slotChanges, rollout }: Pass): boolean {
  return !settled && !sameData(slotChanges, rollout.slotChanges);
}

/** Wakes the expedited clusters, and gives each the next free slot of its stage, whether or not that stage is open. */
async function takeExpedited(state: State, pass: Pass): Promise<PassResult> {
  const { upgrade, rollout, assessment } = pass;
  if (!rollout.expedited) return "done";
  const left = (await readNamed(state.table, rollout, rollout.expedited)).filter(mayBeExpedited);
  if (left.length < rollout.expedited.length) {
    await putRecord(state, ROLLOUT, { ...rollout, expedited: left.length > 0 ? namesIn(left) : undefined }, rollout);
    return "again";
  }
  const due = left.filter((each) => each.expedited && !checkClusterMayStart(upgrade, rollout, each));
  if (await wakeWaiting(state, rollout, due)) return "again";
  for (const clusterRollout of due.filter(({ standing }) => standing === "ready")) {
    const stage = assessment.stages.find(({ name }) => name === clusterRollout.stage);
    if (
      !stage ||
      freeSlots(pass, assessment.stages, stage) === 0 ||
      unhealthyStageBefore(assessment.stages, stage.name)
    )
      continue;
    if (mustSettle(pass)) return "settle";
    if (await grantSlots(state, pass, stage.name, [clusterRollout])) return "again";
  }
  return "done";
}

async function fillStages(state: State, pass: Pass): Promise<PassResult> {
  const { upgrade, rollout, now } = pass;
  const { stages } = pass.assessment;
  const open = stages.filter(({ name }) => !checkStageGate(upgrade, rollout, name));
  const toWake = open.find(({ counts }) => countClusters(counts, ["waiting", "halted"]) > 0);
  if (toWake) return inTurn(state, rollout, (stored) => wakeStage(state, stored, toWake));
  for (const stage of open) {
    const free = freeSlots(pass, stages, stage);
    if (free === 0 || !stage.counts.ready || stage.record.waitsFor !== undefined) continue;
    const waitUntil = (rollout.wokenAt ?? 0) + WAIT_FOR_SLOW_CLUSTERS_MS;
    const contested = countClusters(stage.counts, ["ready", "looking"]) > free;
    if (stage.counts.looking && contested && now < waitUntil) {
      if (nextDue(rollout.due, waitUntil, now) !== rollout.due) return requeue(state, rollout, waitUntil, now);
      continue;
    }
    if (mustSettle(pass)) return "settle";
    if (await admit(state, pass, stage.name, free)) return "again";
  }
  return "done";
}

async function decide(state: State, context: RolloutContext, settled: boolean): Promise<PassResult> {
  const pass = { ...context, assessment: assess(context), settled };
  for (const step of [recordAssessment, continuePaging, takeExpedited, fillStages]) {
    const result = await step(state, pass);
    if (result !== "done") return result;
  }
  return "done";
}

async function assessAndAct(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<PassResult> {
  const result = await decide(state, await loadRolloutContext(state, upgrade, rollout), false);
  if (result !== "settle") return result;
  return inTurn(state, rollout, async (stored) => {
    const context = await loadRolloutContext(state, upgrade, stored, true);
    await decide(state, context, true);
    return { moves: 0, change: { slotChanges: context.slotChanges } };
  });
}

async function runPass(state: State, name: string): Promise<PassResult> {
  const upgrade = await state.table.get(UPGRADE, keys.upgrade(name));
  const rollout = upgrade && (await newestRollout(state, upgrade));
  const now = state.clock.now();
  // A handler makes another pass after its turn, and so sees whatever this message was sent for.
  if (!upgrade || !rollout || isInTurn(rollout, now)) return "done";
  if (movesLeft(rollout, paceOf(state), now) === 0) return requeue(state, rollout, rollout.paced?.until ?? now, now);
  if (upgrade.deletedAt !== undefined) return assessAndAct(state, upgrade, rollout);
  if (rollout.enrolling) return inTurn(state, rollout, (stored) => assignNextPage(state, upgrade, stored));
  // `resolve-channel` has not processed the last apply yet. It sends a message when it has.
  return isCatchingUp(upgrade, rollout) ? "done" : assessAndAct(state, upgrade, rollout);
}

/** Moves a rollout forward. Each pass makes one change, and the next pass reads the records again. */
export async function advanceRollout(state: PagedState, { upgrade }: { upgrade: string }): Promise<void> {
  for (let passes = 0; passes < MAX_PASSES; passes++) {
    if ((await runPass(state, upgrade)) === "done") return;
    if (state.timeIsUp?.()) break;
  }
  await enqueue(state, { type: "advance-rollout", upgrade });
}
