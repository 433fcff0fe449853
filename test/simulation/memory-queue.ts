import { type DeadLetter, type Delivery, MAX_DELAY_MS, MAX_RECEIVES, type Queue } from "../../shared/adapters/queue.ts";
import type { Clock } from "../../shared/time/clock.ts";

interface Letter extends DeadLetter {
  visibleAt: number;
  receives: number;
  /** Of whoever has it in hand. */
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
  const letters = new Set<Letter>();
  const dead: Letter[] = [];
  let receipts = 0;
  const heldAs = ({ receipt }: Delivery): Letter | undefined => [...letters].find((each) => each.receipt === receipt);
  const deadIn = (queue: string, max: number): Letter[] => dead.filter((each) => each.queue === queue).slice(0, max);
  const showing = (): Letter[] => [...letters].filter(({ visibleAt }) => visibleAt <= clock.now());

  const self: MemoryQueue = {
    async send(messages) {
      const sentAt = clock.now();
      for (const { queue, body, delayMs = 0 } of messages) {
        const visibleAt = sentAt + Math.min(Math.max(delayMs, 0), MAX_DELAY_MS);
        letters.add({ queue, body, sentAt, visibleAt, receives: 0 });
      }
      onChange();
    },
    async receive(queue, max, visibilityMs) {
      const deliveries: Delivery[] = [];
      for (const letter of showing().sort((a, b) => a.visibleAt - b.visibleAt)) {
        if (letter.queue !== queue || deliveries.length >= max) continue;
        if (letter.receives >= MAX_RECEIVES) {
          letters.delete(letter);
          dead.push(letter);
          continue;
        }
        letter.visibleAt = clock.now() + visibilityMs;
        letter.receipt = String(++receipts);
        deliveries.push({ queue, body: letter.body, receipt: letter.receipt, receives: ++letter.receives });
      }
      return deliveries;
    },
    async acknowledge(deliveries) {
      for (const delivery of deliveries) letters.delete(heldAs(delivery));
    },
    async postpone(delivery, delayMs) {
      const letter = heldAs(delivery);
      if (letter) Object.assign(letter, { visibleAt: clock.now() + Math.max(delayMs, 0), receipt: undefined });
      onChange();
    },
    deadLetters: async (queue, max) => deadIn(queue, max).map(({ body, sentAt }) => ({ queue, body, sentAt })),
    async redrive(queue, max) {
      const moved = deadIn(queue, max);
      for (const letter of moved) dead.splice(dead.indexOf(letter), 1);
      await self.send(moved);
      return moved.length;
    },
    visible: () => showing().map(({ queue }) => queue),
    firstAt() {
      let first: number | undefined;
      for (const { visibleAt } of letters) if (first === undefined || visibleAt < first) first = visibleAt;
      return first;
    },
    async releaseAll() {
      for (const letter of letters) {
        if (letter.receipt === undefined) continue;
        Object.assign(letter, { visibleAt: clock.now(), receives: letter.receives - 1, receipt: undefined });
      }
      onChange();
    },
  };
  return self;
}
