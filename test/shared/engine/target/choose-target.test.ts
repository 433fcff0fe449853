import { describe, expect, it } from "vitest";
import { chooseTarget } from "../../../../shared/engine/target/choose-target.ts";
import { applyChoice } from "../../../../shared/engine/target/resolution.ts";
import { planSource, recipeSource } from "../../../../shared/engine/target/sources.ts";
import { HOUR } from "../../../../shared/time/clock.ts";
import { aContext, aPlan, NEW, NOW, OLD } from "../../../support/engine.ts";

const NEWER = "v1.34.2+k3s1";
const CHANNEL = "https://releases.example.com/channels/stable";

const sourceOf = (spec, metadata) => planSource({ plan: aPlan(spec, metadata), digest: "revision-1", secrets: {} });
const pinned = (version, name = "agent-plan") => sourceOf({ version }, { name });
const answering = (version, since = 0) => ({ url: CHANNEL, readAt: NOW, answer: { version, since } });
const following = (channel) => ({ ...sourceOf({ version: undefined, channel: CHANNEL }), channel });
const DOWN = { url: CHANNEL, readAt: NOW, problem: { message: "It timed out.", since: NOW } };

/** Chooses a target and stores the result, as `resolve-channel` does. Pass the result as `earlier` to go on from it. */
function resolve(sources, { spec, earlier, phase, now = NOW, ...changes } = {}) {
  const rollout = earlier?.rollout && { ...earlier.rollout, phase: phase ?? earlier.rollout.phase };
  const upgrade = { ...aContext({ spec }).upgrade, appliedAt: NOW - 1, newest: rollout?.number ?? 0 };
  const stored = { upgrade, rollout, resolution: earlier?.resolution };
  const context = { now, ...stored, sources, missing: [], stopChannels: [], ...changes };
  const choice = chooseTarget(context);
  const { started, previous, resolution } = applyChoice(context, choice, "id");
  const starts = started?.plans.map(({ version }) => version);
  return { ...choice, starts, previous, resolution, rollout: started ?? previous };
}

describe("a first target", () => {
  it("is the Plan's version, or its channel's", () => {
    expect(resolve([pinned(OLD, "a"), following(answering(NEW))]).starts).toEqual([OLD, NEW]);
  });

  it.each([
    ["PlanMissing", [], { missing: ["agent-plan"] }],
    ["VersionExcluded", [pinned(NEW)], { spec: { excludeVersions: [NEW] } }],
    ["ChannelUnavailable", [pinned(NEW, "a"), following(DOWN)], {}],
    ["ChannelUnavailable", [following(answering("login"))], {}],
    ["ReleaseTooNew", [following(answering(NEW, NOW - HOUR + 1))], { spec: { minReleaseAge: "1h" } }],
    ["NotScheduled", [pinned(NEW)], { spec: { schedule: { cron: "0 13 * * *" } } }],
  ])("waits with %s", (reason, sources, options) => {
    expect(resolve(sources, options)).toMatchObject({ starts: undefined, waiting: { reason } });
  });
});

describe("a running target", () => {
  const earlier = resolve([following(answering(NEW))]);

  it.each([
    ["gives the same version", answering(NEW), []],
    ["goes back", answering(OLD), [expect.stringContaining(`The target stays ${NEW}`)]],
    ["is down", DOWN, ["ChannelUnavailable: It timed out."]],
  ])("stays when its channel %s", (_title, channel, warnings) => {
    const expected = { starts: undefined, waiting: undefined, keep: [{ version: NEW }], warnings };
    expect(resolve([following(channel)], { earlier })).toMatchObject(expected);
  });

  it("is superseded by a newer release", () => {
    const expected = { starts: [NEWER], previous: { phase: "Superseded" } };
    expect(resolve([following(answering(NEWER))], { earlier })).toMatchObject(expected);
  });

  it("is suspended when its Plan names a version that cannot start", () => {
    const { rollout } = resolve([pinned(NEWER)], { earlier, spec: { excludeVersions: [NEWER] } });
    expect(rollout.held.reason).toBe("TargetChanged");
  });
});

describe("a schedule", () => {
  const spec = { schedule: { cron: "0 * * * *", repeat: true } };
  const earlier = resolve([pinned(NEW)], { spec });

  it.each([
    ["Succeeded", NOW + 3 * HOUR, NOW + 3 * HOUR],
    ["Running", undefined, NOW],
    ["Aborted", undefined, NOW + 3 * HOUR],
  ])("that repeats treats three missed times as one, after a rollout that is %s", (phase, tick, through) => {
    const { start, resolution } = resolve([pinned(NEW)], { spec, earlier, phase, now: NOW + 3 * HOUR });
    expect([start?.tick, resolution.ticks.through]).toEqual([tick, through]);
  });

  it("saves its time for a release that was too new", () => {
    const spec = { schedule: { cron: "0 12 * * *" }, minReleaseAge: "1h" };
    const earlier = resolve([following(answering(NEW, NOW))], { spec });
    const now = NOW + HOUR;
    const later = resolve([following({ ...answering(NEW, NOW), readAt: now })], { spec, earlier, now });
    expect([earlier.starts, later.starts]).toEqual([undefined, [NEW]]);
  });
});

describe("an aborted version", () => {
  const aborted = { earlier: resolve([pinned(NEW)]), phase: "Aborted" };

  it.each([
    ["its Plan's hash changes", sourceOf({ serviceAccountName: "other" })],
    ["its Plan is renamed", pinned(NEW, "other")],
  ])("stays stopped when %s", (_title, source) => {
    expect(resolve([source], aborted)).toMatchObject({ starts: undefined, waiting: { reason: "Aborted" } });
  });

  it("does not stop another build, and is still stopped after that", () => {
    const earlier = resolve([pinned("v1.34.1+k3s2")], aborted);
    expect(earlier.starts).toEqual(["v1.34.1+k3s2"]);
    expect(resolve([pinned(NEW)], { earlier }).waiting.reason).toBe("Aborted");
  });

  it("is not that of a Plan which had already succeeded unchanged", () => {
    const withOs = (version) => [pinned(OLD), pinned(version, "other")];
    const second = resolve(withOs(NEW), { earlier: resolve(withOs(OLD)), phase: "Succeeded" });
    expect(resolve(withOs(NEWER), { earlier: second, phase: "Aborted" }).starts).toEqual([OLD, NEWER]);
  });
});

describe("a recipe", () => {
  const recipes = (kubernetes, oldest, changes) => {
    const sources = Object.keys(oldest).map((distribution) => recipeSource(kubernetes, distribution));
    return resolve(sources, { spec: { kubernetes }, fleetVersions: { oldest }, ...changes });
  };

  it("starts for one distribution although another has no version", () => {
    const expected = { starts: [NEW], gaps: { rke2: { reason: "NoTarget" } } };
    expect(recipes({ version: NEW }, { k3s: 33, rke2: 33 })).toMatchObject(expected);
  });

  it.each([
    [OLD, [OLD], undefined],
    [NEW, [], "ChannelUnavailable"],
  ])("whose channel for the minor in between answers %s has the stops %j", (version, stops, reason) => {
    const { channelsToRead } = recipes({ version: NEW }, { k3s: 32 });
    expect(channelsToRead).toEqual([expect.stringMatching(/v1\.33$/)]);
    const stopChannels = [{ ...answering(version), url: channelsToRead[0] }];
    const { start, gaps } = recipes({ version: NEW }, { k3s: 32 }, { stopChannels });
    expect([start.plans[0].stops, gaps.k3s?.reason]).toEqual([stops, reason]);
  });
});
