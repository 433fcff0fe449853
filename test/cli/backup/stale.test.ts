import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../shared/time/clock.ts";
import { patch, restored, saved, storageOf } from "../../support/backups.ts";
import { CHANNEL, OLD, plan, secret, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

const TICK_MS = 20 * MINUTE;
const REPEATING = upgrade("os", ["patch"], { schedule: { cron: "*/20 * * * *", timeZone: "UTC", repeat: true } });
const POLL_MS = 20 * MINUTE;
const PLAIN = upgrade("os", ["patch"]);
const FOLLOWING = plan("patch", { channel: CHANNEL, upgrade: { image: "example.com/patch" } });

function withSecret(value: string, version = "v1"): object[] {
  const spec = { version, secrets: [{ name: "key" }], upgrade: { image: "example.com/patch" } };
  return [secret("key", { value }), plan("patch", spec), PLAIN];
}

async function t(documents: object[], release?: string) {
  const { world, home, ended } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes: ["w1", "w2"].map((name) => ({ name, version: OLD })) });
  if (release) world.fleet.channels.set(CHANNEL, release);
  const runs = () => edge.history.filter(({ type, step }) => type === "jobCreated" && step === "upgrade").length;
  const held = edge.script({ node: "w1", hold: true, times: 1 });
  await home.apply(documents);
  await world.runUntil(() => edge.history.some(({ type }) => type === "podStarted"));
  const backUp = (from = home) => saved(storageOf(from.home), world.timeline);

  /** Restores and resumes. `ran` counts the upgrade Jobs from then on. */
  async function resume(file: string, old = home) {
    await old.stop();
    const before = runs();
    const next = await restored(world, file);
    await world.runFor(2 * MINUTE);
    await next.api.resumeAll({});
    async function outcome(ms = 3 * MINUTE) {
      await world.runFor(ms);
      const [{ phase, reason, message }] = (await next.status("os")).clusters;
      return { phase, ran: runs() - before, reason, message };
    }
    return { next, outcome };
  }
  async function finish(edits: object[] = []) {
    held.release();
    await ended("os");
    if (edits.length > 0) await home.apply(edits);
    await world.runFor(3 * MINUTE);
  }
  return { world, home, edge, held, backUp, resume, finish };
}

const WAITS = { phase: "Blocked", reason: "ChangedSinceBackup", ran: 0 };

describe("a stale backup", () => {
  async function olderRound() {
    const { world, backUp, resume, finish } = await t([patch("v1"), REPEATING]);
    const file = await backUp();
    await finish();
    await world.runFor(TICK_MS);
    return resume(file);
  }

  it("does not run an older round again, and says why and how to go on", async () => {
    const { next, outcome } = await olderRound();
    const waiting = await outcome(TICK_MS);
    expect(waiting).toMatchObject(WAITS);
    expect(waiting.message).toMatch(
      /^Node w1 has run Plan patch since the restored backup of Mon 2027-01-04 12:2.* a later round .* 1 more node.* fleetroll skip os edge.* fleetroll retry os edge --rollout os-\d$/,
    );
    await next.api.retry({ upgrade: "os", cluster: "edge" });
    const { phase, ran } = await outcome();
    expect([phase, ran >= 2]).toEqual(["Succeeded", true]);
  });

  it("goes on with the next round once the cluster is skipped", async () => {
    const { next, outcome } = await olderRound();
    await outcome();
    await next.api.skip({ upgrade: "os", cluster: "edge" });
    expect(await outcome()).toMatchObject({ phase: "Succeeded", ran: 0 });
    expect(await outcome(TICK_MS)).toMatchObject({ phase: "Succeeded", ran: 2 });
  });

  it("does not go back to an older version, until a person applies it after the current one", async () => {
    const { backUp, resume, finish } = await t([patch("v1"), PLAIN]);
    const file = await backUp();
    await finish([patch("v2")]);
    const { next, outcome } = await resume(file);
    expect(await outcome()).toMatchObject({ ...WAITS, message: expect.stringContaining("has had v2 and not v1") });
    await next.apply([plan("patch", { version: "v1", concurrency: 2, upgrade: { image: "example.com/patch" } })]);
    expect(await outcome()).toMatchObject(WAITS);
    await next.apply([patch("v2")]);
    expect(await outcome()).toMatchObject({ phase: "Succeeded", ran: 0 });
    await next.apply([patch("v1")]);
    expect(await outcome()).toMatchObject({ phase: "Succeeded", ran: 2 });
  });

  it("does not go back to an older version on a later tick, nor when it is backed up and restored again", async () => {
    const { world, backUp, resume, finish } = await t([patch("v1"), REPEATING]);
    await finish();
    const file = await backUp();
    await finish([patch("v2")]);
    await world.runFor(TICK_MS);
    const { next, outcome } = await resume(file);
    expect(await outcome(TICK_MS)).toMatchObject(WAITS);
    expect(await (await resume(await backUp(next), next)).outcome()).toMatchObject(WAITS);
  });

  it("does not go back to an older Secret, and takes a new one", async () => {
    const { backUp, resume, finish } = await t(withSecret("first"));
    const file = await backUp();
    await finish(withSecret("second"));
    const { next, outcome } = await resume(file);
    expect(await outcome()).toMatchObject({ ...WAITS, message: expect.stringContaining("v1 with other Secrets") });
    await next.apply(withSecret("third"));
    expect(await outcome()).toMatchObject({ phase: "Succeeded", ran: 2 });
  });

  it("does not take a new Secret for the wish to go back to an older version", async () => {
    const { backUp, resume, finish } = await t(withSecret("first"));
    const file = await backUp();
    await finish(withSecret("first", "v2"));
    const { next, outcome } = await resume(file);
    await next.apply([secret("key", { value: "second" })]);
    expect(await outcome()).toMatchObject(WAITS);
  });

  it("sees a newer version through that is in progress, and does not undo it", async () => {
    const { world, home, edge, backUp, resume, finish } = await t([patch("v1"), PLAIN]);
    const file = await backUp();
    await finish();
    const held = edge.script({ node: "w1", hold: true });
    await home.apply([patch("v2")]);
    await world.runFor(MINUTE);
    const { outcome } = await resume(file);
    held.release();
    expect(await outcome()).toMatchObject(WAITS);
    expect(edge.node("w1").unschedulable).toBe(false);
  });

  it("does not run over a newer version that has failed, even on a retry that came before the reason", async () => {
    const { home, edge, backUp, resume, finish } = await t([patch("v1"), PLAIN]);
    await home.stop();
    await home.api.retry({ upgrade: "os", cluster: "edge" });
    const file = await backUp();
    await home.restart();
    await finish();
    edge.script({ node: "w1", exitCode: 1 });
    await finish([patch("v2")]);
    expect((await home.status("os")).phase).toBe("Failed");
    const waiting = await (await resume(file)).outcome();
    expect(waiting).toMatchObject({ ...WAITS, message: expect.stringContaining("has had v2") });
  });
});

describe("a restored pipeline waits for nobody", () => {
  it("when a node of an earlier target has finished since a fresh backup", async () => {
    const { world, home, edge, held, backUp, resume } = await t([patch("v1"), PLAIN]);
    await home.apply([patch("v2")]);
    await home.api.pauseAll({});
    await world.runFor(MINUTE);
    const file = await backUp();
    held.release();
    await world.runFor(5 * MINUTE);
    expect(edge.node("w1").unschedulable).toBe(false);
    expect(await (await resume(file)).outcome()).toMatchObject({ phase: "Succeeded", ran: 2 });
  });

  it("when a channel has moved on, nor when it then moves back from this pipeline's own work", async () => {
    const { world, backUp, resume, finish } = await t([FOLLOWING, PLAIN], "v1.0.9");
    await finish();
    const file = await backUp();
    world.fleet.channels.set(CHANNEL, "v1.0.10");
    await world.runFor(POLL_MS);
    world.fleet.channels.set(CHANNEL, "v1.0.11");
    const { outcome } = await resume(file);
    expect(await outcome()).toMatchObject({ phase: "Succeeded", ran: 2 });
    world.fleet.channels.set(CHANNEL, "v1.0.10");
    expect(await outcome(POLL_MS)).toMatchObject({ phase: "Succeeded", ran: 4 });
  });
});
