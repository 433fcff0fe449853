import { UserError } from "../../errors.ts";
import type { Operation } from "./operations.ts";

// An order is an operation that changes something. The dashboard bundles this file, so it imports no schemas.

/** The key is the same in each attempt at an order. */
export interface OrderId {
  key: string;
  /** Since the order was given. An age needs no agreement between clocks. */
  ageMs?: number;
}

export const KEY_HEADER = "Idempotency-Key";
export const AGE_HEADER = "Fleetroll-Order-Age";
export const KEY_PATTERN = /^[\w.:-]{16,128}$/;

/** Sessions and cluster events are not here: a second of either changes nothing that the first did. */
const ORDERS = [
  "pause",
  "resume",
  "abort",
  "rollback",
  "approve",
  "retry",
  "skip",
  "expedite",
  "hold",
  "unhold",
  "label",
  "setSupportTable",
  "resetSupportTable",
  "pauseAll",
  "resumeAll",
  "redrive",
  "testNotifications",
  "apply",
  "delete",
  "deleteResources",
  "importCluster",
  "importAgent",
  "revokeAgent",
  "createToken",
  "revokeToken",
] as const satisfies Operation[];
export type Order = (typeof ORDERS)[number];

export function isOrder(operation: Operation): boolean {
  return ORDERS.some((order) => order === operation);
}

export function stopsRollouts(operation: Operation): boolean {
  return operation === "pause" || operation === "pauseAll" || operation === "abort" || operation === "rollback";
}

export function orderHeaders({ key, ageMs }: OrderId): Record<string, string> {
  const age = ageMs === undefined ? {} : { [AGE_HEADER.toLowerCase()]: String(Math.max(0, Math.ceil(ageMs))) };
  return { [KEY_HEADER.toLowerCase()]: key, ...age };
}

export function parseOrderHeaders(header: (name: string) => string | undefined): OrderId | undefined {
  // The IETF's draft has the key in quotes, and most clients send it bare.
  const key = header(KEY_HEADER)?.replace(/^"(.*)"$/, "$1");
  const age = header(AGE_HEADER);
  if (key === undefined) return undefined;
  if (!KEY_PATTERN.test(key))
    throw new UserError(`${KEY_HEADER} must have 16 to 128 letters, digits or any of "_.:-". Send a random UUID.`);
  if (age !== undefined && !/^\d{1,12}$/.test(age))
    throw new UserError(`${AGE_HEADER} must be the whole milliseconds since the order's first attempt.`);
  return { key, ageMs: age === undefined ? undefined : Number(age) };
}

/** The order has not ended, and the same request will end it or get its answer. Over HTTP this has a Retry-After. */
export class OrderUnfinished extends UserError {}
