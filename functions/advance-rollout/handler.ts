import { sameData } from "../../shared/data/digest.ts";
import { requestRecheck, requestSurvey } from "../../shared/engine/cluster-state.ts";
import { type Assessment, assess, needsSurvey, type RolloutContext } from "../../shared/engine/rollout/assess.ts";
import { countClusters } from "../../shared/engine/rollout/assess-stage.ts";
import { conclude } from "../../shared/engine/rollout/conclusion.ts";
import { countMoves, freeSlots, movesLeft } from "../../shared/engine/rollout/slots.ts";
import { checkStageGate, isCatchingUp } from "../../shared/engine/rollout/stage-gate.ts";
import { nextDue } from "../../shared/engine/timing.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import { wakeClustersInProgress } from "../../shared/state/cluster-rollouts.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { loadCondition, loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import { enqueue, paceOf, putRecord, type State, Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { admit, assignNextPage, PAGE, requestOfAll, wakeStage } from "./move-clusters.ts";

const MAX_PASSES = 25;
/** Clusters start in name order, so those that are planned quickly wait this long for the others. */
const WAIT_FOR_SLOW_CLUSTERS_MS = 2 * SECOND;

/** "again" if the records have changed, and must be read again. */
type PassResult = "again" | "done";

function updateRollout(state: State, before: Rollout, change: Partial<Rollout>): Promise<boolean> {
  return putRecord(state, ROLLOUT, { ...before, ...change }, before);
}

async function requeue(state: State, rollout: Rollout, at: number, now: number): Promise<PassResult> {
  const due = nextDue(rollout.due, at, now);
  return due === rollout.due || (await updateRollout(state, rollout, { due })) ? "done" : "again";
}

/** The rollout has moved as many clusters as it may in this second. */
function requeueNextSecond(state: State, rollout: Rollout, now: number): Promise<PassResult> {
  return requeue(state, rollout, rollout.paced?.until ?? now, now);
}

async function recordAssessment(state: State, context: RolloutContext, assessment: Assessment): Promise<PassResult> {
  const { upgrade, rollout: before } = context;
  const { why } = hasEnded(assessment.phase) ? await loadCondition(state, context, assessment) : assessment;
  const { rollout, events } = conclude(context, assessment, why);
  if (sameData(rollout, before)) return "done";
  const transaction = new Transaction(state);
  transaction.put(ROLLOUT, rollout, before);
  transaction.requireUnchanged(UPGRADE, upgrade);
  for (const event of events) recordEvent(transaction, event, upgrade);
  if (hasEnded(rollout.phase) && !hasEnded(before.phase) && upgrade.resource.spec.schedule?.repeat) {
    transaction.send({ type: "resolve-channel", upgrade: rollout.upgrade });
  }
  if ((await transaction.commit()) && rollout.told !== before.told) await wakeClustersInProgress(state, rollout);
  return "again";
}

async function requestChecks(
  state: State,
  { rollout, now }: RolloutContext,
  assessment: Assessment,
): Promise<PassResult> {
  if (needsSurvey(rollout, assessment)) {
    if (await updateRollout(state, rollout, { surveyed: true }))
      await requestOfAll(state, rollout, { standing: "waiting" }, requestSurvey);
    return "again";
  }
  const requester = assessment.stages.find(({ needsFinalCheck, recheck }) => needsFinalCheck || recheck !== undefined);
  if (!requester) return "done";
  // Write the clusters first: after a crash in between, they are merely checked twice.
  // Each counts as succeeded again only once it has answered, has no new node, and passes the checks.
  await requestOfAll(
    state,
    rollout,
    { standing: "succeeded", stage: requester.recheck ?? requester.name },
    requestRecheck,
  );
  const sent = requester.needsFinalCheck ? { lastLookAt: now } : { recheckAt: now };
  const stages = rollout.stages.map((stage) => (stage.name === requester.name ? { ...stage, ...sent } : stage));
  await updateRollout(state, rollout, { stages });
  return "again";
}

async function fillStages(state: State, context: RolloutContext, { stages }: Assessment): Promise<PassResult> {
  const { upgrade, rollout, now } = context;
  const open = stages.filter(({ name }) => !checkStageGate(upgrade, rollout, name));
  const toWake = open.find(({ counts }) => countClusters(counts, ["waiting", "halted"]) > 0);
  const allowed = movesLeft(rollout, paceOf(state), now);
  if (toWake) {
    if (allowed === 0) return requeueNextSecond(state, rollout, now);
    const page = Math.min(PAGE, allowed, countClusters(toWake.counts, ["waiting", "halted"]));
    const paced = countMoves(rollout, paceOf(state), now, page);
    if (await updateRollout(state, rollout, { ...paced, wokenAt: now })) await wakeStage(state, rollout, toWake, page);
    return "again";
  }
  for (const stage of open) {
    const free = freeSlots(context, stages, stage);
    if (free === 0 || !stage.counts.ready) continue;
    if (allowed === 0) return requeueNextSecond(state, rollout, now);
    const waitUntil = (rollout.wokenAt ?? 0) + WAIT_FOR_SLOW_CLUSTERS_MS;
    const contested = countClusters(stage.counts, ["ready", "looking"]) > free;
    if (stage.counts.looking && contested && now < waitUntil) {
      if (nextDue(rollout.due, waitUntil, now) !== rollout.due) return requeue(state, rollout, waitUntil, now);
    } else if (await admit(state, rollout, stage.name, Math.min(free, allowed))) {
      return "again";
    }
  }
  return "done";
}

async function runPass(state: State, name: string): Promise<PassResult> {
  const upgrade = await state.table.get(UPGRADE, keys.upgrade(name));
  const rollout = upgrade && (await newestRollout(state, upgrade));
  if (!upgrade || !rollout) return "done";
  if (rollout.enrolling && upgrade.deletedAt === undefined) {
    const now = state.clock.now();
    if (movesLeft(rollout, paceOf(state), now) === 0) return requeueNextSecond(state, rollout, now);
    await assignNextPage(state, upgrade, rollout);
    return "again";
  }
  // `resolve-channel` has not processed the last apply yet. It sends a message when it has.
  if (isCatchingUp(upgrade, rollout) && upgrade.deletedAt === undefined) return "done";
  const context = await loadRolloutContext(state, upgrade, rollout);
  const assessment = assess(context);
  for (const step of [recordAssessment, requestChecks, fillStages]) {
    if ((await step(state, context, assessment)) === "again") return "again";
  }
  return "done";
}

/** Moves a rollout forward. Each pass makes one change, and the next pass reads the records again. */
export async function advanceRollout(state: State, { upgrade }: { upgrade: string }): Promise<void> {
  for (let passes = 0; passes < MAX_PASSES; passes++) {
    if ((await runPass(state, upgrade)) === "done") return;
    if (state.timeIsUp?.()) break;
  }
  await enqueue(state, { type: "advance-rollout", upgrade });
}
