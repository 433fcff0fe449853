import * as z from "zod";
import type { Action, Outcome } from "../model/actions.ts";
import type { StillWanted } from "../model/cluster-client.ts";
import { requestFor } from "./action-requests.ts";
import { type ApiClient, RequestExpired } from "./api-client.ts";
import { type ApiReply, errorOf, isDenial, isNotFound, parseReply, refusalOf, succeeded } from "./api-reply.ts";
import type { Inventory } from "./cache/inventory.ts";
import { doubtTarget, writeThrough } from "./cache/write-through.ts";

const acknowledgementSchema = z.object({ metadata: z.object({}) });

export async function act(
  api: ApiClient,
  inventory: Inventory,
  action: Action,
  expiresAt: number,
  stillWanted?: StillWanted,
): Promise<Outcome> {
  try {
    if (action.kind === "putLease" && api.time.earliest() === undefined) {
      // Any reply tells the server's time. Normally the read of the Lease has done so.
      await api.request({ method: "GET", path: ["version"], expiresAt });
    }
    const reply = await api.request({ ...requestFor(action, api.time.estimate(api.clock)), expiresAt, stillWanted });
    const outcome = outcomeOf(reply);
    if (outcome.result === "done") writeThrough(inventory, action, reply);
    if (outcome.result === "stale") doubtTarget(inventory, action);
    return outcome;
  } catch (error) {
    if (error instanceof RequestExpired) return { result: "expired" };
    doubtTarget(inventory, action);
    throw error;
  }
}

function outcomeOf(reply: ApiReply): Outcome {
  if (succeeded(reply)) {
    // A login page says 200 too.
    parseReply(reply, acknowledgementSchema);
    return { result: "done" };
  }
  if (isDenial(reply)) return { result: "refused", ...refusalOf(reply) };
  // A patch has no UID precondition. It names the UID, and another object refuses to have its own changed.
  const otherUid = reply.status === 422 && reply.failure?.causes.some((cause) => cause.field === "metadata.uid");
  if (reply.status === 409 || isNotFound(reply) || otherUid) return { result: "stale" };
  if (reply.status < 400 || reply.status >= 500 || [404, 408, 429].includes(reply.status)) throw errorOf(reply);
  return { result: "refused", ...refusalOf(reply) };
}
