import { expect, it } from "vitest";
import { withLastOwnTimer } from "../../../runtime/embedded/pipeline.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { decodeMessage } from "../../../shared/model/messages.ts";
import { messageForDueKey } from "../../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT } from "../../../shared/state/record-types.ts";
import { outgoing } from "../../../shared/state/transaction.ts";

const step = (cluster) => messageForDueKey(CLUSTER_ROLLOUT.key({ upgrade: "up", cluster }));
const timer = (cluster, delayMs) => ({ ...outgoing(step(cluster), delayMs), timer: true });

it.each(["ends", "throws"])("sends only its last timer, still on time, when a handler %s", async (ending) => {
  const clock = virtualTimeline(0);
  const sent = [];
  const context = { clock, queue: { send: async (messages) => void sent.push(...messages) } };
  const handling = withLastOwnTimer(context, decodeMessage(outgoing(step("a")).body), async ({ queue }) => {
    await queue.send([timer("a", 500), timer("b", 500)]);
    await queue.send([timer("a", 1000), outgoing(step("a"))]);
    clock.advanceTo(300);
    if (ending === "throws") throw new Error("broken");
  });
  await (ending === "throws" ? expect(handling).rejects.toThrow("broken") : handling);
  expect(sent).toEqual([timer("b", 500), outgoing(step("a")), timer("a", 700)]);
});
