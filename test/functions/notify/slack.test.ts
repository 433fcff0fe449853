import { expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { REASONS } from "../../../shared/model/reasons.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { DELIVERY } from "../../../shared/state/record-types.ts";
import { transact } from "../../../shared/state/transaction.ts";
import { DAY, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NIGHTLY } from "../../support/nightly.ts";
import { documents, FAILS, numbered, useFleet, useRings } from "../../support/sandbox-fleet.ts";
import { PAGER, SLACK, slackSecret, useReceivers } from "./receivers.ts";

async function useSlack() {
  const t = await useFleet({});
  await t.home.apply([slackSecret()]);
  const context = createHandlerContext(t.home.home, t.home.outside);
  const fail = (cluster: string, upgrade = "up", reason = "JobFailed", type = "Failed") =>
    transact(context, (transaction) => {
      const record = { resource: { metadata: { name: upgrade }, spec: { notify: [SLACK] } } };
      recordEvent(transaction, { type, upgrade, cluster, reason, message: `${cluster} fails.` }, record);
    });
  return { ...t, to: useReceivers(t), fail, waiting: () => context.table.all(DELIVERY, ranges.deliveries("up")) };
}

/** How many clusters the messages account for. */
function clustersIn(messages: { text: string }[], type = "Failed"): number {
  const headings = messages.flatMap(({ text }) => text.match(new RegExp(`^fleetroll: ${type} .*`, "gm")) ?? []);
  return headings.reduce((total, line) => total + Number(/(\d+) clusters$/.exec(line)?.[1] ?? 1), 0);
}

it("gets hundreds of failures over ten minutes in a few messages, the first at once, and none is lost", async () => {
  const { world, to, fail, waiting } = await useSlack();
  const start = world.timeline.now();
  const size = NIGHTLY ? 1000 : 200;
  for (const [index, name] of numbered("store", size).entries()) {
    await fail(name, index % 2 ? "up" : "other", index % 10 ? "JobFailed" : "DrainTimeout");
    if (index % (size / 100) === 0) await world.runFor(6 * SECOND);
  }
  await world.runFor(3 * MINUTE);
  expect([clustersIn(to.slack), to.slackRefusals, await waiting(), to.slack[0].at]).toEqual([size, 0, [], start]);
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

it("tries a new event again without the long wait of an old one, which comes along", async () => {
  const { world, to, fail } = await useSlack();
  to.down.add("slack.example.com");
  await fail("old");
  await world.runFor(30 * MINUTE);
  await fail("new");
  await world.runFor(SECOND / 2);
  to.down.clear();
  await world.runFor(2 * SECOND);
  expect([to.slack.length, clustersIn(to.slack)]).toEqual([1, 2]);
});

it("is given up on after a day, with one warning at each end for all that waited, even if no message has room", async () => {
  const { world, home, to, fail, events, waiting } = await useSlack();
  to.down.add("slack.example.com");
  for (const reason of REASONS.slice(0, 9)) await fail("edge", "up", reason);
  // An idle day costs a sweep for each of its minutes, so the pipeline is off until each attempt is due.
  const start = world.timeline.now();
  for (let left = await waiting(); left.length > 0 && world.timeline.now() < start + 2 * DAY; left = await waiting()) {
    await home.stop();
    await world.runFor(Math.min(...left.map(({ due }) => due)) - world.timeline.now());
    await home.restart();
    await world.runFor(SECOND);
  }
  expect((world.timeline.now() - start) / DAY).toBeCloseTo(1, 1);
  expect((await events("Warning")).map(({ message }) => message)).toEqual([
    expect.stringMatching(/^Could not tell Slack \(Secret slack\) of the Failed event \w+ and 8 others: .* 503/),
    expect.stringMatching(/^Gave up telling Slack .* and 8 others after 16 attempts/),
  ]);
  expect(await waiting()).toEqual([]);
});

it("does not end on Resolved for a cluster that has failed again", async () => {
  const { world, to, fail } = await useSlack();
  to.slackClosedUntil = world.timeline.now() + 10 * SECOND;
  for (const type of ["Failed", "Resolved", "Failed"]) {
    for (const name of ["a", "b"]) await fail(name, "up", "JobFailed", type);
    await world.runFor(SECOND);
  }
  await world.runFor(10 * SECOND);
  expect(to.slack.map(({ text }) => text.match(/(?<=^fleetroll: )\w+(?=.*2 clusters$)/gm))).toEqual([
    ["Failed", "Resolved", "Failed"],
  ]);
});

it("hears in groups of a whole stage that fails and is aborted, while each cluster has its alert", async () => {
  const t = await useRings(numbered("store", 12));
  const to = useReceivers(t);
  for (const cluster of t.all()) cluster.script(FAILS);
  await t.home.apply([
    slackSecret(),
    ...documents({ notify: [SLACK, PAGER], stages: [{ name: "all", concurrency: 12 }] }),
  ]);
  await t.world.runFor(MINUTE);
  expect([clustersIn(to.slack), to.paged().length]).toEqual([12, 12]);
  await t.api.abort({ upgrade: "up" });
  await t.world.runFor(MINUTE);
  expect([clustersIn(to.slack, "Resolved"), to.paged()]).toEqual([12, []]);
  expect(to.slack.length).toBeLessThan(7);
});
