import { Webhook } from "standardwebhooks";
import { describe, expect, it } from "vitest";
import { notify } from "../../../functions/notify/handler.ts";
import { decodeMessage } from "../../../shared/model/messages.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { DELIVERY, EVENT } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, isoTime } from "../../../shared/time/clock.ts";
import { useHandlerContext, useServer } from "../../support/handler-context.ts";

const KEY = `whsec_${btoa("a key of thirty-two bytes, or so")}`;
const HAPPENED = { upgrade: "nightly", cluster: "edge-1", reason: "CheckFailed", message: "Check café fails." };

/** Records a `Failed` event for those targets, and takes the message that it sends. */
async function failedFor(targets, fields = {}) {
  const pipeline = useHandlerContext();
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
  const messages = await receive();
  const [message] = messages;
  const pending = () => context.table.get(DELIVERY, keys.delivery("nightly", message.delivery));
  const attempt = () => notify(context, message);
  return {
    ...pipeline,
    message,
    messages,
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
    const t = await failedFor([{ webhook: `${server.url}/in?a=1`, secret: "hook" }]);
    await t.putSecret("hook", values);
    await t.attempt();
    const [{ method, url, headers, body }] = server.calls;
    expect([method, url.href, headers["content-type"]]).toEqual(["POST", `${server.url}/in?a=1`, "application/json"]);
    expect(verifier.verify(body, headers)).toEqual({
      type: "Failed",
      timestamp: isoTime(t.clock.time),
      data: { ...HAPPENED, id: headers["webhook-id"] },
    });
    expect(() => verifier.verify(body.replace("edge-1", "edge-2"), headers)).toThrow();
    expect([await t.pending(), await t.warnings()]).toEqual([undefined, []]);
    await t.attempt();
    expect(server.calls).toHaveLength(1);
  });

  it.each([
    [undefined, "is not stored"],
    [{ a: "hunter2", b: "hunter2" }, "holds no signing key"],
    [{ key: "whsec_hunter2!" }, "is not base64"],
  ])("is not sent unsigned when its Secret is %j, but once that is fixed", async (values, words) => {
    const server = await useServer();
    const t = await failedFor([{ webhook: server.url, secret: "hook" }]);
    if (values) await t.putSecret("hook", values);
    await t.attempt();
    expect([server.calls, await t.warnings()]).toEqual([[], [expect.stringContaining(words)]]);
    expect(String(await t.warnings())).not.toContain("hunter2");
    await t.putSecret("hook", { key: KEY });
    await t.retry();
    expect([server.calls.length, await t.pending()]).toEqual([1, undefined]);
  });
});

describe("Slack", () => {
  it("gets text that can mention nobody", async () => {
    const server = await useServer();
    const t = await failedFor([{ slack: { secret: "slack" } }], { message: "<!channel> *a* & <http://x|y>" });
    await t.putSecret("slack", { url: `${server.url}/services/T0/hunter2\n`, channel: "ops" });
    await t.attempt();
    expect(server.calls[0].url.pathname).toBe("/services/T0/hunter2");
    expect(JSON.parse(server.calls[0].body)).toMatchObject({
      text: "fleetroll: Failed (CheckFailed) - upgrade nightly, cluster edge-1\n&lt;!channel&gt; *a* &amp; &lt;http://x|y&gt;",
      mrkdwn: false,
    });
  });

  it("says that its Secret holds no URL, without the value", async () => {
    const t = await failedFor([{ slack: { secret: "slack" } }]);
    await t.putSecret("slack", { token: "xoxb-hunter2" });
    await t.attempt();
    expect(await t.warnings()).toEqual([expect.stringContaining("the Secret slack holds no URL")]);
    expect(String(await t.warnings())).not.toContain("hunter2");
  });
});

describe("a delivery", () => {
  it("is repeated when due, only to those that did not take it, with the same id and body", async () => {
    const [up, down] = [await useServer(), await useServer({ status: 503 })];
    const t = await failedFor([{ webhook: up.url }, { webhook: down.url }]);
    await t.attempt();
    await t.attempt();
    expect([down.calls.length, await t.receive()]).toEqual([1, []]);

    down.reply = {};
    t.clock.time = (await t.pending()).due;
    expect(await t.receive()).toEqual([t.message]);
    await t.attempt();
    const [first, second] = down.calls;
    expect([second.headers["webhook-id"], second.body]).toEqual([t.message.delivery, first.body]);
    expect(first.headers["webhook-id"]).toBe(t.message.delivery);
    expect(second.headers["webhook-timestamp"] - first.headers["webhook-timestamp"]).toBe(1);
    expect([up.calls.length, await t.pending()]).toEqual([1, undefined]);
  });

  it("is given up after about a day, with a warning at the start and at the end", async () => {
    const server = await useServer({ status: 500 });
    const t = await failedFor([{ webhook: server.url }]);
    const start = t.clock.time;
    const pauses = [];
    for (await t.attempt(); await t.pending(); await t.retry()) {
      pauses.push((await t.pending()).due - t.clock.time);
    }
    expect(pauses).toEqual([...new Set(pauses)].sort((a, b) => a - b));
    expect(Math.round((t.clock.time - start) / HOUR)).toBe(24);
    const subject = `the webhook at ${server.host} of the Failed event ${t.message.delivery}`;
    expect(await t.warnings()).toEqual([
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
    const t = await failedFor([{ webhook: `${server.url}/hunter2` }, { slack: { secret: "slack" } }]);
    await t.putSecret("slack", { url: `${server.url}/hunter2` });
    for (const message of t.messages) await notify(t.context, message);
    const [waiting, warnings] = [await t.context.table.all(DELIVERY, ranges.deliveries("nightly")), await t.warnings()];
    expect([server.calls.length, waiting.length, warnings.length]).toEqual([2, 2, 2]);
    expect(String(warnings)).not.toContain("hunter2");
  });

  it("counts one attempt, and warns once, for a message that arrives twice at once", async () => {
    const t = await failedFor([{ webhook: (await useServer({ status: 500 })).url }]);
    await Promise.all([t.attempt(), t.attempt()]);
    expect([(await t.pending()).attempts, (await t.warnings()).length]).toEqual([1, 1]);
  });
});
