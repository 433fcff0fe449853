import { expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { DELIVERY } from "../../../shared/state/record-types.ts";
import { transact } from "../../../shared/state/transaction.ts";
import { DAY, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { documents, FAILS, numbered, useFleet, useRings } from "../../support/sandbox-fleet.ts";
import { PAGER, SLACK, slackSecret, useReceivers } from "./receivers.ts";

async function useSlack() {
  const t = await useFleet({});
  await t.home.apply([slackSecret()]);
  const context = createHandlerContext(t.home.home, t.home.outside);
  const fail = (cluster: string, upgrade = "up", reason = "JobFailed") =>
    transact(context, (transaction) => {
      const record = { resource: { metadata: { name: upgrade }, spec: { notify: [{ slack: SLACK.slack }] } } };
      recordEvent(transaction, { type: "Failed", upgrade, cluster, reason, message: `${cluster} fails.` }, record);
    });
  return { ...t, to: useReceivers(t), fail, waiting: () => context.table.all(DELIVERY, ranges.deliveries("up")) };
}

/** How many clusters the messages account for. */
function clustersIn(messages: { text: string }[], type = "Failed"): number {
  const headings = messages.flatMap(({ text }) => text.match(new RegExp(`^fleetroll: ${type} .*`, "gm")) ?? []);
  return headings.reduce((total, line) => total + Number(/(\d+) clusters$/.exec(line)?.[1] ?? 1), 0);
}

it("gets 1,000 failures over ten minutes in a few messages, the first at once, and none is lost", async () => {
  const { world, to, fail, waiting } = await useSlack();
  const start = world.timeline.now();
  for (const [index, name] of numbered("store", 1000).entries()) {
    await fail(name, index % 2 ? "up" : "other", index % 10 ? "JobFailed" : "DrainTimeout");
    if (index % 10 === 0) await world.runFor(6 * SECOND);
  }
  await world.runFor(3 * MINUTE);
  expect([clustersIn(to.slack), to.slackRefusals, await waiting(), to.slack[0].at]).toEqual([1000, 0, [], start]);
  expect(to.slack.length).toBeLessThan(20);
  expect(Math.max(...to.slack.map(({ text }) => text.length))).toBeLessThan(4000);

  await world.runFor(3 * MINUTE);
  await fail("late");
  await world.runFor(1);
  expect(to.slack.at(-1)?.text).toContain("late fails.");
});

it("is left alone for as long as its Retry-After says, and then gets what has gathered", async () => {
  const { world, to, fail } = await useSlack();
  to.slackClosedUntil = world.timeline.now() + 90 * SECOND;
  for (const name of ["a", "b", "c"]) {
    await fail(name);
    await world.runFor(20 * SECOND);
  }
  await world.runFor(MINUTE);
  expect(to.slackRefusals).toBe(1);
  expect(to.slack).toEqual([
    {
      at: to.slackClosedUntil,
      text: "fleetroll: Failed (JobFailed) - upgrade up, 3 clusters\na, b and c\nThe first: a fails.\nTo see each: fleetroll get events up",
    },
  ]);
});

it("gets a new event without the long wait of an old one, which comes along", async () => {
  const { world, to, fail } = await useSlack();
  to.down.add("slack.example.com");
  await fail("old");
  for (const name of numbered("store", 20)) {
    await world.runFor(MINUTE);
    await fail(name);
  }
  await world.runFor(5 * MINUTE);
  to.down.clear();
  await fail("new");
  await world.runFor(SECOND);
  expect([to.slack.length, clustersIn(to.slack)]).toEqual([1, 22]);
});

it("is given up on after a day, with one warning at each end for all that waited", async () => {
  const { world, to, fail, events, waiting } = await useSlack();
  to.down.add("slack.example.com");
  for (const name of ["a", "b", "c"]) await fail(name);
  await world.runFor(1.05 * DAY);
  expect((await events("Warning")).map(({ message }) => message)).toEqual([
    expect.stringMatching(/^Could not tell Slack \(Secret slack\) of the Failed event \w+ and 2 others: .* 503/),
    expect.stringMatching(/^Gave up telling Slack .* and 2 others after 16 attempts/),
  ]);
  expect(await waiting()).toEqual([]);
});

it("hears in groups of a whole stage that fails and is aborted, while each cluster has its alert", async () => {
  const t = await useRings(numbered("store", 60));
  const to = useReceivers(t);
  for (const cluster of t.all()) cluster.script(FAILS);
  await t.home.apply([
    slackSecret(),
    ...documents({ notify: [SLACK, PAGER], stages: [{ name: "all", concurrency: 60 }] }),
  ]);
  await t.world.runFor(2 * MINUTE);
  expect([clustersIn(to.slack), to.paged().length]).toEqual([60, 60]);
  await t.api.abort({ upgrade: "up" });
  await t.world.runFor(2 * MINUTE);
  expect([clustersIn(to.slack, "Resolved"), to.paged()]).toEqual([60, []]);
  expect(to.slack.length).toBeLessThan(7);
});
