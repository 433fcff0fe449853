import { setTimeout as sleep } from "node:timers/promises";
import { type Status, statusSchema } from "../../shared/model/api/views.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import type { Serve } from "./serve.ts";

export const CALLS_PER_SECOND = 30;
const GIVE_UP_MS = 15 * MINUTE;

/**
 * Reads the API at a steady rate until the rollout has ended, and gives the milliseconds that each sort of call took.
 * No call waits for another, and each is timed from when it was due, so a stall counts against all that it holds up.
 */
export async function readMeanwhile(serve: Serve, upgrade: string, clusters: string[]): Promise<Map<string, number[]>> {
  let status: Status | undefined;
  const calls = Object.entries<(turn: number) => Promise<unknown>>({
    "status summary": async () => {
      status = statusSchema.parse(JSON.parse(await serve.ask(`/v1/upgrades/${upgrade}/status?summary=true`)));
    },
    "a page of clusters": () => serve.ask("/v1/clusters"),
    explain: (turn) => serve.ask(`/v1/clusters/${clusters[turn % clusters.length]}/explanation`),
  });
  const times = new Map(calls.map(([name]): [string, number[]] => [name, []]));
  const [pending, failures]: [Promise<unknown>[], unknown[]] = [[], []];
  const start = performance.now();
  for (let turn = 0; !status?.ended && failures.length === 0; turn++) {
    if (performance.now() - start > GIVE_UP_MS) throw new Error(`The rollout has not ended: ${status?.message}`);
    for (const [name, call] of calls) {
      const due = start + (pending.length * SECOND) / CALLS_PER_SECOND;
      await sleep(due - performance.now());
      const begun = Math.min(due, performance.now());
      const record = (): unknown => times.get(name)?.push(performance.now() - begun);
      pending.push(call(turn).then(record, (error: unknown) => failures.push(error)));
    }
  }
  await Promise.all(pending);
  if (failures.length > 0) throw failures[0];
  if (status?.phase !== "Succeeded") throw new Error(`The rollout is ${status?.phase}: ${status?.message}`);
  return times;
}
