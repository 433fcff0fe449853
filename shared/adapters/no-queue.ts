import type { Queue } from "./queue.ts";

/** For work whose messages nobody is to hear. */
export const NO_QUEUE: Queue = {
  send: async () => {},
  receive: async () => [],
  acknowledge: async () => {},
  postpone: async () => {},
  deadLetters: async () => [],
  redrive: async () => 0,
};
