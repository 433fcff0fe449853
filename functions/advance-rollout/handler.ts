import { sameData } from "../../shared/data/digest.ts";
import {
  type Assessment,
  assess,
  freeSlots,
  needsSurvey,
  type RolloutContext,
} from "../../shared/engine/rollout/assess.ts";
import { countClusters } from "../../shared/engine/rollout/assess-stage.ts";
import { conclude } from "../../shared/engine/rollout/conclusion.ts";
import { afterMoving, allowance } from "../../shared/engine/rollout/slots.ts";
import { checkStageGate, isCatchingUp } from "../../shared/engine/rollout/stage-gate.ts";
import { nextDue } from "../../shared/engine/timing.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import { wakeClustersInProgress } from "../../shared/state/cluster-rollouts.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { loadCondition, loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import { enqueue, paceOf, type State, Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { admit, assignNextPage, sendForLastLook, sendForSurvey, WAKE_PAGE, wakeStage } from "./move-clusters.ts";

const MAX_PASSES = 25;
/** Clusters start in the order of their names, so the quick wait this long for the slow. */
const LINE_UP_MS = 2 * SECOND;

/** Whether the records have changed, so that they must be read again. */
type Pass = "again" | "done";

async function rewrite(state: State, before: Rollout, change: Partial<Rollout>): Promise<boolean> {
  const transaction = new Transaction(state);
  transaction.put(ROLLOUT, { ...before, ...change }, before);
  return transaction.commit();
}

async function comeBackAt(state: State, rollout: Rollout, at: number, now: number): Promise<Pass> {
  const due = nextDue(rollout.due, at, now);
  return due === rollout.due || (await rewrite(state, rollout, { due })) ? "done" : "again";
}

/** The rollout has moved as many clusters as it may in this second. */
function whenSpent(state: State, rollout: Rollout, now: number): Promise<Pass> {
  return comeBackAt(state, rollout, rollout.paced?.until ?? now, now);
}

async function recordAssessment(state: State, facts: RolloutContext, assessment: Assessment): Promise<Pass> {
  const { upgrade, rollout: before } = facts;
  const { why } = hasEnded(assessment.phase) ? await loadCondition(state, facts, assessment) : assessment;
  const { rollout, events } = conclude(facts, assessment, why);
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

async function lookOutOfTurn(state: State, { rollout, now }: RolloutContext, assessment: Assessment): Promise<Pass> {
  if (needsSurvey(rollout, assessment)) {
    if (await rewrite(state, rollout, { surveyed: true })) await sendForSurvey(state, rollout);
    return "again";
  }
  const asking = assessment.stages.find(({ needsLastLook, recheck }) => needsLastLook || recheck !== undefined);
  if (!asking) return "done";
  // The clusters first: after a crash in between they are only asked once more.
  await sendForLastLook(state, rollout, asking.recheck ?? asking.name);
  const sent = asking.needsLastLook ? { lastLookAt: now } : { recheckAt: now };
  const stages = rollout.stages.map((stage) => (stage.name === asking.name ? { ...stage, ...sent } : stage));
  await rewrite(state, rollout, { stages });
  return "again";
}

async function fillStages(state: State, facts: RolloutContext, { stages }: Assessment): Promise<Pass> {
  const { upgrade, rollout, now } = facts;
  const open = stages.filter(({ name }) => !checkStageGate(upgrade, rollout, name));
  const asleep = open.find(({ counts }) => countClusters(counts, ["waiting", "halted"]) > 0);
  const allowed = allowance(rollout, paceOf(state), now);
  if (asleep) {
    if (allowed === 0) return whenSpent(state, rollout, now);
    const page = Math.min(WAKE_PAGE, allowed, countClusters(asleep.counts, ["waiting", "halted"]));
    const paced = afterMoving(rollout, paceOf(state), now, page);
    if (await rewrite(state, rollout, { ...paced, wokenAt: now })) await wakeStage(state, rollout, asleep, page);
    return "again";
  }
  for (const stage of open) {
    const free = freeSlots(facts, stages, stage);
    if (free === 0 || !stage.counts.ready) continue;
    if (allowed === 0) return whenSpent(state, rollout, now);
    const linedUpAt = (rollout.wokenAt ?? 0) + LINE_UP_MS;
    const contested = countClusters(stage.counts, ["ready", "looking"]) > free;
    if (stage.counts.looking && contested && now < linedUpAt) {
      const due = nextDue(rollout.due, linedUpAt, now);
      if (due !== rollout.due) return (await rewrite(state, rollout, { due })) ? "done" : "again";
    } else if (await admit(state, rollout, stage.name, Math.min(free, allowed))) {
      return "again";
    }
  }
  return "done";
}

async function pass(state: State, name: string): Promise<Pass> {
  const upgrade = await state.table.get(UPGRADE, keys.upgrade(name));
  const rollout = upgrade && (await newestRollout(state, upgrade));
  if (!upgrade || !rollout) return "done";
  if (rollout.enrolling && upgrade.deletedAt === undefined) {
    const now = state.clock.now();
    if (allowance(rollout, paceOf(state), now) === 0) return whenSpent(state, rollout, now);
    await assignNextPage(state, upgrade, rollout);
    return "again";
  }
  // `resolve-channel` has yet to take in what was applied, and sends a message when it has.
  if (isCatchingUp(upgrade, rollout) && upgrade.deletedAt === undefined) return "done";
  const facts = await loadRolloutContext(state, upgrade, rollout);
  const assessment = assess(facts);
  for (const duty of [recordAssessment, lookOutOfTurn, fillStages]) {
    if ((await duty(state, facts, assessment)) === "again") return "again";
  }
  return "done";
}

/** Admits clusters stage by stage. Each pass writes one thing, and the next decides on records that hold it. */
export async function advanceRollout(state: State, { upgrade }: { upgrade: string }): Promise<void> {
  for (let passes = 0; passes < MAX_PASSES; passes++) {
    if ((await pass(state, upgrade)) === "done") return;
    if (state.timeIsUp?.()) break;
  }
  await enqueue(state, { type: "advance-rollout", upgrade });
}
