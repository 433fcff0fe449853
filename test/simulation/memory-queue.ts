import { type DeadLetter, type Delivery, MAX_DELAY_MS, MAX_RECEIVES, type Queue } from "../../shared/adapters/queue.ts";
import type { Clock } from "../../shared/time/clock.ts";

interface StoredMessage extends DeadLetter {
  visibleAt: number;
  receives: number;
  /** Set while a receiver has it. */
  receipt?: string;
}

export interface MemoryQueue extends Queue {
  /** The queue of each message that is visible now. */
  visible(): string[];
  /** When the first message is, or was, visible. */
  firstAt(): number | undefined;
  releaseAll(): Promise<void>;
}

/** Each call takes effect before it returns. `onChange` is called when a message may have a new time. */
export function memoryQueue(clock: Clock, onChange: () => void = () => {}): MemoryQueue {
  const pending = new Set<StoredMessage>();
  const dead: StoredMessage[] = [];
  let receipts = 0;
  const heldAs = ({ receipt }: Delivery): StoredMessage | undefined =>
    [...pending].find((each) => each.receipt === receipt);
  const deadIn = (queue: string, max: number): StoredMessage[] =>
    dead.filter((each) => each.queue === queue).slice(0, max);
  const showing = (): StoredMessage[] => [...pending].filter(({ visibleAt }) => visibleAt <= clock.now());

  const self: MemoryQueue = {
    async send(messages) {
      const sentAt = clock.now();
      for (const { queue, body, delayMs = 0 } of messages) {
        const visibleAt = sentAt + Math.min(Math.max(delayMs, 0), MAX_DELAY_MS);
        pending.add({ queue, body, sentAt, visibleAt, receives: 0 });
      }
      onChange();
    },
    async receive(queue, max, visibilityMs) {
      const deliveries: Delivery[] = [];
      for (const stored of showing().sort((a, b) => a.visibleAt - b.visibleAt)) {
        if (stored.queue !== queue || deliveries.length >= max) continue;
        if (stored.receives >= MAX_RECEIVES) {
          pending.delete(stored);
          dead.push(stored);
          continue;
        }
        stored.visibleAt = clock.now() + visibilityMs;
        stored.receipt = String(++receipts);
        deliveries.push({ queue, body: stored.body, receipt: stored.receipt, receives: ++stored.receives });
      }
      return deliveries;
    },
    async acknowledge(deliveries) {
      for (const delivery of deliveries) pending.delete(heldAs(delivery));
    },
    async postpone(delivery, delayMs) {
      const stored = heldAs(delivery);
      if (stored) Object.assign(stored, { visibleAt: clock.now() + Math.max(delayMs, 0), receipt: undefined });
      onChange();
    },
    deadLetters: async (queue, max) => deadIn(queue, max).map(({ body, sentAt }) => ({ queue, body, sentAt })),
    async redrive(queue, max) {
      const moved = deadIn(queue, max);
      for (const stored of moved) dead.splice(dead.indexOf(stored), 1);
      await self.send(moved);
      return moved.length;
    },
    visible: () => showing().map(({ queue }) => queue),
    firstAt() {
      let first: number | undefined;
      for (const { visibleAt } of pending) if (first === undefined || visibleAt < first) first = visibleAt;
      return first;
    },
    async releaseAll() {
      for (const stored of pending) {
        if (stored.receipt === undefined) continue;
        Object.assign(stored, { visibleAt: clock.now(), receives: stored.receives - 1, receipt: undefined });
      }
      onChange();
    },
  };
  return self;
}
