import { REAL_WORLD } from "../../cli/session.ts";
import type { Outside } from "../../runtime/embedded/pipeline.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import { batched, type Call, type Reply } from "./protocol.ts";

/** What the measured process talks to: the real clock, and clusters that its parent process simulates. */
export function remoteClusters(): Outside {
  // Each caller knows the type of its own answer.
  const waiting = new Map<number, (answer: never) => void>();
  const watchers = new Map<number, () => void>();
  const post = batched<Call>((calls) => process.send?.({ calls }));
  let lastId = 0;

  process.on("message", (replies: Reply<never>[]) => {
    for (const { id, answer } of replies) {
      if (answer === undefined) watchers.get(id)?.();
      else waiting.get(id)?.(answer);
      waiting.delete(id);
    }
  });

  function ask<T>(call: Call): Promise<T> {
    post(call);
    return new Promise((resolve) => waiting.set(call.id, resolve));
  }

  function clientFor(server: string): ClusterClient {
    const own = new Set<number>();
    function unwatch(id: number): void {
      own.delete(id);
      if (watchers.delete(id)) post({ id, server, type: "unwatch" });
    }
    return {
      read: (read) => ask({ id: ++lastId, server, type: "read", read }),
      act: (action, expiresAt) => ask({ id: ++lastId, server, type: "act", action, expiresAt }),
      watch(onChange): () => void {
        const id = ++lastId;
        own.add(id);
        watchers.set(id, onChange);
        post({ id, server, type: "watch" });
        return () => unwatch(id);
      },
      close: () => own.forEach(unwatch),
    };
  }

  return { ...REAL_WORLD, connect: ({ server }) => clientFor(server) };
}
