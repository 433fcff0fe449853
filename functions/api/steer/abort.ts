import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { Condition } from "../../../shared/model/reasons.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import { ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { retryOnConflict } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { leftBehind, unfinishedClusterRollouts } from "../left-behind.ts";
import { untilUpgradesStop } from "./in-flight.ts";
import { type Order, resolveFirst, rolloutFor, transactionFor } from "./order.ts";

export async function abort(call: ApiContext, order: Order): Promise<Receipt> {
  await resolveFirst(call, order);
  const { rollout, message } = await retryOnConflict(async () => {
    const addressee = await rolloutFor(call, order);
    const { upgrade, rollout } = addressee;
    const subject = `Rollout ${rolloutName(rollout)}`;
    if (rollout.phase === "Aborted") return { message: `${subject} is aborted already.`, rollout };

    const now = call.clock.now();
    const given = `${subject} was aborted by ${call.by}${order.reason ? ` (${order.reason})` : ""}.`;
    const goOn = `To go on: fleetroll retry ${order.upgrade}`;
    const why: Condition = { reason: "Aborted", message: `${given} ${goOn}` };
    const aborted: Rollout = { ...rollout, phase: "Aborted", why, since: now, due: now };
    const transaction = transactionFor(call, order, addressee, { type: "Aborted", ...why });
    transaction.put(ROLLOUT, aborted, rollout);
    // Rewritten, so that a cordon that was decided a moment ago fails its condition.
    transaction.put(UPGRADE, { ...upgrade }, upgrade);
    const versions = listOf([...new Set(abortedIn(aborted).map(({ version }) => version))], 10);
    const receipt = `${given}${versions && ` Nothing more is upgraded to ${versions}.`} ${goOn}`;
    return (await transaction.commit()) ? { message: receipt, rollout } : undefined;
  });
  await untilUpgradesStop(call, [order.upgrade]);
  // This reads the whole fleet, which the abort itself must not wait for.
  return { message, warnings: await leftBehind(call.table, await unfinishedClusterRollouts(call.table, rollout)) };
}
