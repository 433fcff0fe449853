import { sameData } from "../../shared/data/digest.ts";
import { afterEdits } from "../../shared/engine/planning/stale-backup.ts";
import { chooseTarget } from "../../shared/engine/target/choose-target.ts";
import { type Resolved, takeChoice } from "../../shared/engine/target/take-choice.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { RESOLUTION, ROLLOUT, UPGRADE } from "../../shared/state/kinds.ts";
import { withRevisions } from "../../shared/state/revisions.ts";
import { outgoing, retryOnConflict, Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { type Gathered, gather } from "./gather.ts";

const WHILE_OTHER_READS_MS = SECOND / 4;

async function record(context: HandlerContext, { facts, revisions }: Gathered, resolved: Resolved): Promise<boolean> {
  const { upgrade, rollout } = facts;
  const { started, former, resolution, events } = resolved;
  const transaction = new Transaction(context);
  const moved = former && !sameData(former, rollout) ? former : undefined;
  if (!started && !moved && sameData(resolution, facts.resolution)) return true;
  if (started || moved) transaction.send({ type: "advance-rollout", upgrade: resolution.upgrade });
  if (moved) transaction.put(ROLLOUT, moved, rollout);
  if (started) {
    transaction.put(ROLLOUT, started, undefined);
    const restored = upgrade.restored && afterEdits(upgrade.restored, revisions);
    transaction.put(UPGRADE, { ...upgrade, newest: started.number, restored }, upgrade);
  }
  transaction.requireUnchanged(UPGRADE, upgrade);
  transaction.put(RESOLUTION, resolution, facts.resolution);
  for (const event of events) recordEvent(transaction, event, upgrade);
  return withRevisions(context, started || moved ? revisions : [], () => transaction.commit());
}

/** Turns an Upgrade's Plans or recipes, channels and schedule into a target. A new target becomes a rollout. */
export async function resolveChannel(
  context: HandlerContext,
  { upgrade: name, cluster }: { upgrade: string; cluster?: string },
): Promise<void> {
  const { table, queue } = context;
  await retryOnConflict(async () => {
    const upgrade = await table.get(UPGRADE, keys.upgrade(name));
    if (!upgrade || upgrade.deletedAt !== undefined || upgrade.applying) return true;
    const gathered = await gather(context, upgrade, cluster);
    if (gathered) {
      const { facts } = gathered;
      return (await record(context, gathered, takeChoice(facts, chooseTarget(facts), context.newId()))) || undefined;
    }
    await queue.send([outgoing({ type: "resolve-channel", upgrade: name, cluster }, WHILE_OTHER_READS_MS)]);
    return true;
  });
}
