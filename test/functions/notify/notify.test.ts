import { Webhook } from "standardwebhooks";
import { describe, expect, it } from "vitest";
import { notify } from "../../../functions/notify/handler.ts";
import { decodeMessage } from "../../../shared/model/messages.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { DELIVERY, EVENT } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, isoTime } from "../../../shared/time/clock.ts";
import { usePipeline, useServer } from "../../shared/checks/pipeline.ts";

const KEY = `whsec_${btoa("a key of thirty-two bytes, or so")}`;
const HAPPENED = { upgrade: "nightly", cluster: "edge-1", reason: "CheckFailed", message: "Check café fails." };

/** Records a `Failed` event for those targets, and takes the message that it sends. */
async function failedFor(targets, fields = {}) {
  const pipeline = usePipeline();
  const { context, clock } = pipeline;
  const transaction = new Transaction(context);
  const upgrade = { resource: { metadata: { name: "nightly" }, spec: { notify: targets } } };
  recordEvent(transaction, { type: "Failed", ...HAPPENED, ...fields }, upgrade);
  await transaction.commit();
  async function receive() {
    const deliveries = await context.queue.receive("notify", 10, HOUR);
    await context.queue.acknowledge(deliveries);
    return deliveries.map(({ body }) => decodeMessage(body));
  }
  const [message] = await receive();
  const pending = () => context.table.get(DELIVERY, keys.delivery("nightly", message.delivery));
  const attempt = () => notify(context, message);
  return {
    ...pipeline,
    message,
    receive,
    pending,
    attempt,
    async retry() {
      clock.time = (await pending()).due;
      await attempt();
    },
    warnings: async () =>
      (await context.table.all(EVENT, ranges.events)).filter(({ type }) => type === "Warning").map((e) => e.message),
  };
}

describe("a webhook", () => {
  it.each([
    [{ key: `${KEY}\n`, other: "x" }, new Webhook(KEY)],
    [{ secret: KEY, other: "x" }, new Webhook(KEY)],
    [{ anything: "plain words\n" }, new Webhook("plain words", { format: "raw" })],
  ])("is signed with %j as Standard Webhooks verifies", async (values, verifier) => {
    const server = await useServer({ status: 204 });
    const scene = await failedFor([{ webhook: `${server.url}/in?a=1`, secret: "hook" }]);
    await scene.putSecret("hook", values);
    await scene.attempt();
    const [{ method, url, headers, body }] = server.calls;
    expect([method, url.href, headers["content-type"]]).toEqual(["POST", `${server.url}/in?a=1`, "application/json"]);
    expect(verifier.verify(body, headers)).toEqual({
      type: "Failed",
      timestamp: isoTime(scene.clock.time),
      data: { ...HAPPENED, id: headers["webhook-id"] },
    });
    expect(() => verifier.verify(body.replace("edge-1", "edge-2"), headers)).toThrow();
    expect([await scene.pending(), await scene.warnings()]).toEqual([undefined, []]);
    await scene.attempt();
    expect(server.calls).toHaveLength(1);
  });

  it.each([
    [undefined, "is not stored"],
    [{ a: "hunter2", b: "hunter2" }, "holds no signing key"],
    [{ key: "whsec_hunter2!" }, "is not base64"],
  ])("is not sent unsigned when its Secret is %j, but once that is mended", async (values, words) => {
    const server = await useServer();
    const scene = await failedFor([{ webhook: server.url, secret: "hook" }]);
    if (values) await scene.putSecret("hook", values);
    await scene.attempt();
    expect([server.calls, await scene.warnings()]).toEqual([[], [expect.stringContaining(words)]]);
    expect(String(await scene.warnings())).not.toContain("hunter2");
    await scene.putSecret("hook", { key: KEY });
    await scene.retry();
    expect([server.calls.length, await scene.pending()]).toEqual([1, undefined]);
  });
});

describe("Slack", () => {
  it("gets text that can mention nobody", async () => {
    const server = await useServer();
    const scene = await failedFor([{ slack: { secret: "slack" } }], { message: "<!channel> *a* & <http://x|y>" });
    await scene.putSecret("slack", { url: `${server.url}/services/T0/hunter2\n`, channel: "ops" });
    await scene.attempt();
    expect(server.calls[0].url.pathname).toBe("/services/T0/hunter2");
    expect(JSON.parse(server.calls[0].body)).toMatchObject({
      text: "fleetroll: Failed (CheckFailed) - upgrade nightly, cluster edge-1\n&lt;!channel&gt; *a* &amp; &lt;http://x|y&gt;",
      mrkdwn: false,
    });
  });

  it("says that its Secret holds no URL, without the value", async () => {
    const scene = await failedFor([{ slack: { secret: "slack" } }]);
    await scene.putSecret("slack", { token: "xoxb-hunter2" });
    await scene.attempt();
    expect(await scene.warnings()).toEqual([expect.stringContaining("the Secret slack holds no URL")]);
    expect(String(await scene.warnings())).not.toContain("hunter2");
  });
});

describe("a delivery", () => {
  it("is repeated when due, only to those that did not take it, with the same id and body", async () => {
    const [up, down] = [await useServer(), await useServer({ status: 503 })];
    const scene = await failedFor([{ webhook: up.url }, { webhook: down.url }]);
    await scene.attempt();
    await scene.attempt();
    expect([down.calls.length, await scene.receive()]).toEqual([1, []]);

    down.reply = {};
    scene.clock.time = (await scene.pending()).due;
    expect(await scene.receive()).toEqual([scene.message]);
    await scene.attempt();
    const [first, second] = down.calls;
    expect([second.headers["webhook-id"], second.body]).toEqual([scene.message.delivery, first.body]);
    expect(first.headers["webhook-id"]).toBe(scene.message.delivery);
    expect(second.headers["webhook-timestamp"] - first.headers["webhook-timestamp"]).toBe(1);
    expect([up.calls.length, await scene.pending()]).toEqual([1, undefined]);
  });

  it("is given up after about a day, with a warning at the start and at the end", async () => {
    const server = await useServer({ status: 500 });
    const scene = await failedFor([{ webhook: server.url }]);
    const start = scene.clock.time;
    const pauses = [];
    for (await scene.attempt(); await scene.pending(); await scene.retry()) {
      pauses.push((await scene.pending()).due - scene.clock.time);
    }
    expect(pauses).toEqual([...new Set(pauses)].sort((a, b) => a - b));
    expect(Math.round((scene.clock.time - start) / HOUR)).toBe(24);
    const subject = `the webhook at ${server.host} of the Failed event ${scene.message.delivery}`;
    expect(await scene.warnings()).toEqual([
      `Could not tell ${subject}: ${server.host} answered 500. It is tried again for about a day.`,
      `Gave up telling ${subject} after ${server.calls.length} attempts: ${server.host} answered 500.`,
    ]);
  });

  it.each([
    { status: 307, headers: { location: "/elsewhere" } },
    { status: 404, body: "Cannot POST /hunter2" },
    { hangUp: true },
  ])("is not taken by %j, and the warning keeps the path secret", async (reply) => {
    const server = await useServer(reply);
    const scene = await failedFor([{ webhook: `${server.url}/hunter2` }, { slack: { secret: "slack" } }]);
    await scene.putSecret("slack", { url: `${server.url}/hunter2` });
    await scene.attempt();
    const warnings = await scene.warnings();
    expect([server.calls.length, (await scene.pending()).targets.length, warnings.length]).toEqual([2, 2, 2]);
    expect(String(warnings)).not.toContain("hunter2");
  });

  it("counts one attempt, and warns once, for a message that arrives twice at once", async () => {
    const scene = await failedFor([{ webhook: (await useServer({ status: 500 })).url }]);
    await Promise.all([scene.attempt(), scene.attempt()]);
    expect([(await scene.pending()).attempts, (await scene.warnings()).length]).toEqual([1, 1]);
  });
});
