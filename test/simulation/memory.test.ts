import { virtualTimeline } from "../../sandbox/timeline.ts";
import { queueContract } from "../shared/adapters/queue-contract.ts";
import { storeContract } from "../shared/adapters/store-contract.ts";
import { memoryQueue } from "./memory-queue.ts";
import { memoryStore } from "./memory-store.ts";

storeContract("The simulation's table", async () => memoryStore());
queueContract("The simulation's queue", async () => {
  const timeline = virtualTimeline(0);
  return { queue: memoryQueue(timeline), pass: async (ms) => timeline.advanceTo(timeline.now() + ms) };
});
