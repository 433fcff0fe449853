import { randomBytes } from "node:crypto";

/** Ids of one source sort in the order made, which keeps the events of one millisecond in order. */
export function idSource(): () => string {
  const prefix = randomBytes(9).toString("hex");
  let made = 0;
  return () => `${prefix}${(made++).toString(36).padStart(8, "0")}`;
}
