import { InvalidResources, UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { type Input, OPERATIONS, type Operation, type Output } from "../../../shared/model/api/operations.ts";
import { type Order, type OrderId, OrderUnfinished, stopsRollouts } from "../../../shared/model/api/orders.ts";
import { formatTime } from "../../../shared/time/format-time.ts";
import { type OrderClaim, OrderStore, stillRunning } from "./order-store.ts";
import {
  type Answer,
  fingerprintOf,
  KEPT_MS,
  LATEST_ORDER,
  type LatestOrder,
  latestId,
  ORDER,
  type OrderRecord,
  openAnswer,
  orderIdOf,
  orderKey,
  pruneOrders,
  sealAnswer,
} from "./records.ts";

// Carries out an order at most once for each key, and never on top of a newer order that its sender did not know of.

export interface GivenOrder<O extends Operation> {
  operation: O;
  input: Input<O>;
  run(context: ApiContext): Promise<Output<O>>;
}

const ofUpgrade = ({ upgrade }: { upgrade: string }): string => `upgrade ${upgrade}`;
const ofCluster = ({ name }: { name: string }): string => `cluster ${name}`;
const ofToken = ({ name }: { name: string }): string => `token ${name}`;

/** Orders with the same subject can undo each other. */
const SUBJECTS: { [O in Operation]?: (input: Input<O>) => string } = {
  pause: ofUpgrade,
  resume: ofUpgrade,
  abort: ofUpgrade,
  rollback: ofUpgrade,
  approve: ofUpgrade,
  retry: ofUpgrade,
  skip: ofUpgrade,
  expedite: ofUpgrade,
  hold: ({ cluster }) => ofCluster({ name: cluster }),
  unhold: ({ cluster }) => ofCluster({ name: cluster }),
  label: ({ cluster }) => ofCluster({ name: cluster }),
  setSupportTable: () => "support table",
  resetSupportTable: () => "support table",
  pauseAll: () => "all",
  resumeAll: () => "all",
  redrive: () => "dead letters",
  testNotifications: () => "receivers",
  apply: () => "resources",
  delete: (input) => (input.kind === "clusters" ? ofCluster(input) : "resources"),
  deleteResources: () => "resources",
  importCluster: ofCluster,
  importAgent: ofCluster,
  revokeAgent: ofCluster,
  createToken: ofToken,
  revokeToken: ofToken,
} satisfies { [O in Order]: (input: Input<O>) => string };

function subjectOf<O extends Operation>({ operation, input }: GivenOrder<O>): string {
  return SUBJECTS[operation]?.(input) ?? operation;
}

function describe({ operation, by, at }: LatestOrder): string {
  return `${by} gave the order ${operation} at ${formatTime(at)}`;
}

const CUT_SHORT = "An earlier attempt at this order was cut short after it had changed something.";
const CHECK = "fleetroll get events shows what was done.";

/** Refuses a repeat that would undo what somebody has ordered since its first attempt. */
async function refuseIfOvertaken<O extends Operation>(
  { table }: ApiContext,
  order: GivenOrder<O>,
  { id, at }: OrderClaim,
  begun: boolean,
): Promise<void> {
  const [stop, other] = await Promise.all(
    [true, false].map(async (stops) => {
      const latest = await table.get(LATEST_ORDER, orderKey(latestId(subjectOf(order), stops)));
      return latest && latest.order !== id && latest.at > at ? latest : undefined;
    }),
  );
  const stops = stopsRollouts(order.operation);
  const newer = (stops ? undefined : stop) ?? (begun ? other : undefined);
  if (!newer) return;
  throw new UserError(
    begun
      ? `Since then ${describe(newer)}, so the rest was not done.`
      : `This order was held up on its way, and meanwhile ${describe(newer)}. Nothing was done. If you still want it, give it again.`,
    "conflict",
  );
}

/** Running it again would end the grace of the token that the agent still uses. */
function refuseSecondRotation({ operation, input }: Pick<GivenOrder<Operation>, "operation" | "input">): void {
  if (operation !== "importAgent" || !("grace" in input) || input.grace === undefined) return;
  throw new UserError(
    "The agent's new token was lost. Its old one works until the grace ends, or until you make another.",
    "conflict",
  );
}

function deliver<O extends Operation>(operation: O, { reply, refusal }: Answer): Output<O> {
  if (refusal) throw new UserError(refusal.message, refusal.code);
  return OPERATIONS[operation].output.parse(reply);
}

async function firstAnswer(context: ApiContext, operation: Operation, key: string, answer: string): Promise<Answer> {
  if (answer !== "") return openAnswer(context, operation, key, answer);
  throw new UserError(`This order was carried out, but its answer was too large to keep. ${CHECK}`, "conflict");
}

/** Undefined for a failure that a repeat might get past, and for one whose answer has more than a message. */
function refusalOf(error: unknown, cutShort: boolean): Answer | undefined {
  if (!(error instanceof UserError) || error.code === "unavailable") return undefined;
  if (error instanceof OrderUnfinished || error instanceof InvalidResources) return undefined;
  return {
    refusal: { code: error.code, message: cutShort ? `${CUT_SHORT} ${error.message} ${CHECK}` : error.message },
  };
}

function latestOf<O extends Operation>({ by, clock }: ApiContext, order: GivenOrder<O>, id?: string): LatestOrder {
  const { operation } = order;
  return { id: latestId(subjectOf(order), stopsRollouts(operation)), at: clock.now(), order: id, operation, by };
}

async function attempt<O extends Operation>(
  context: ApiContext,
  order: GivenOrder<O>,
  { key, ageMs }: OrderId,
  claim: OrderClaim,
  earlier: OrderRecord | undefined,
): Promise<Answer> {
  const writer = new OrderStore(context, latestOf(context, order, claim.id), claim, earlier);
  let answer: Answer;
  try {
    if (earlier) refuseSecondRotation(order);
    if (earlier || ageMs) await refuseIfOvertaken(context, order, claim, earlier !== undefined);
    answer = { reply: await order.run({ ...context, store: writer.store }) };
  } catch (error) {
    const refusal = refusalOf(error, earlier !== undefined);
    if (!refusal) {
      if (!writer.begun) throw error;
      // If this fails too, the hold runs out by itself.
      await writer.end(undefined, false).catch(() => undefined);
      const passing = error instanceof UserError && error.code === "unavailable";
      throw passing ? new OrderUnfinished(error.message, error.code) : error;
    }
    answer = refusal;
  }
  try {
    const counts = !answer.refusal && stopsRollouts(order.operation);
    await writer.end(await sealAnswer(context, order.operation, key, answer), counts);
    await pruneOrders(context, claim.id);
  } catch (error) {
    // The answer holds, although a repeat will not find it, unless another attempt has got there first.
    if (error instanceof OrderUnfinished) throw error;
  }
  return answer;
}

async function carryOutOnce<O extends Operation>(
  context: ApiContext,
  order: GivenOrder<O>,
  id: OrderId,
): Promise<Answer> {
  const { table, clock, by } = context;
  const { operation, input } = order;
  const { key, ageMs = 0 } = id;
  const fingerprint = fingerprintOf(key, [by, operation, input]);
  const arrivedAt = clock.now();
  const earlier = await table.get(ORDER, orderKey(orderIdOf(key)));
  if (earlier && earlier.fingerprint !== fingerprint)
    throw new UserError("This Idempotency-Key was used for another order, or by another caller. Send a new one.");
  if (earlier?.answer !== undefined) return firstAnswer(context, operation, key, earlier.answer);
  if (earlier && earlier.heldUntil > clock.now()) throw stillRunning();
  if (ageMs > KEPT_MS)
    throw new UserError(`This order is over a day old, so it was not carried out now. ${CHECK}`, "conflict");
  const claim = { id: orderIdOf(key), fingerprint, at: earlier?.at ?? arrivedAt - ageMs };
  return attempt(context, order, id, claim, earlier);
}

export async function carryOut<O extends Operation>(
  context: ApiContext,
  order: GivenOrder<O>,
  id: OrderId | undefined,
): Promise<Output<O>> {
  if (id) return deliver(order.operation, await carryOutOnce(context, order, id));
  const writer = new OrderStore(context, latestOf(context, order));
  const reply = await order.run({ ...context, store: writer.store });
  // A pause of what is paused already changes nothing, and must still stop a resume that is on its way.
  await writer.end(undefined, stopsRollouts(order.operation));
  return reply;
}
