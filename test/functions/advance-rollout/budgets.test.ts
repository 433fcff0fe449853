import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { budgetsOf } from "../../../shared/engine/strategy.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEWER } from "../../support/documents.ts";
import { documents, FAILS, KILLS, numbered, type TestFleet, useRings } from "../../support/sandbox-fleet.ts";
import { mostAtOnce, timesOf } from "../../support/sandbox-history.ts";
import { HEALTH_CHECK, setHealth } from "./health-check.ts";

const SEED = 20270104;

describe("a release that kills every cluster it touches", () => {
  const spec = { stages: [{ name: "prod", concurrency: 2, maxFailures: 1, maxUnreachable: "100%" }] };
  const MOST = 3;
  const meddling: Record<string, (t: TestFleet) => Promise<unknown>> = {
    "a restart": ({ home }) => home.restart(),
    "another run": ({ home }) => home.apply(documents(spec), {}),
    "an edited Plan": ({ home }) => home.apply(documents(spec, { concurrency: 2 })),
    "an edited Upgrade": ({ home }) => home.apply(documents({ ...spec, poll: "1m" })),
    "a superseding rollout of the same version": ({ home }) =>
      home.apply(documents(spec, { serviceAccountName: "other" })),
    "a run on named clusters": ({ home, all }) =>
      home.apply(documents(spec), { clusters: all().map(({ name }) => name) }),
    "a retry": ({ api }) => api.retry({ upgrade: "up" }),
  };

  const RUN_BEFORE = { "another run": {}, "a run on named clusters": { clusters: numbered("prod", 6) } };

  async function useDoomed(run?: object) {
    const t = await useRings(numbered("prod", 7));
    for (const cluster of t.all()) cluster.script(KILLS);
    await t.home.apply(documents(spec), run);
    return t;
  }

  it.each(Object.entries(meddling))("stops within concurrency plus maxFailures, despite %s", async (name, meddle) => {
    for (const moment of ["Unreachable", "LostDuringUpgrade"]) {
      const t = await useDoomed(RUN_BEFORE[name]);
      await t.untilReason(moment);
      await meddle(t);
      await t.world.runFor(10 * MINUTE);
      expect(t.touched().length, `given at ${moment}`).toBeLessThanOrEqual(MOST);
      expect(await t.status()).toMatchObject({ phase: "Failed", reason: "LostDuringUpgrade", ended: true });
    }
  });

  it("keeps its slots from a newer release, and spends that one's budget", async () => {
    const { home, ended, touched, untilReason } = await useDoomed();
    await untilReason("Unreachable");
    await home.apply(documents(spec, { version: NEWER }));
    expect(await ended()).toMatchObject({ rollout: "up-2", phase: "Failed" });
    expect(touched().length).toBeLessThanOrEqual(MOST);
  });

  it("does not bar the release that fixes it", async () => {
    const { home, ended, all, touched } = await useDoomed();
    await ended();
    const lost = touched().length;
    for (const cluster of all()) cluster.script({});
    await home.apply(documents(spec, { version: NEWER }));
    expect(await ended()).toMatchObject({ phase: "Succeeded", deferred: lost });
  });

  it("stops also when each cluster dies while its checks are awaited", async () => {
    const { home, world, all, status, touched } = await useRings(numbered("prod", 5));
    for (const cluster of all()) {
      setHealth(cluster, "good");
      cluster.script({ apiAway: { from: "end", afterMs: 30 * SECOND } });
      cluster.client().watch(() => timesOf(cluster, "podStarted").length > 0 && setHealth(cluster, "bad"));
    }
    await home.apply(documents({ ...spec, checks: [HEALTH_CHECK] }));
    await world.runFor(20 * MINUTE);
    expect(touched().length).toBeLessThanOrEqual(MOST);
    expect(await status()).toMatchObject({ phase: "Failed", reason: "LostDuringUpgrade" });
  });
});

it("rounds a percentage down, and a concurrency never below 1", () => {
  const sizes = fc.oneof(
    fc.nat(300),
    fc.nat(10).map((thousands) => thousands * 1000),
  );
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 999 }), sizes, (perMille, size) => {
      const share = `${perMille / 10}%`;
      const whole = Number((BigInt(perMille) * BigInt(size)) / 1000n);
      const budgets = budgetsOf({ name: "s", concurrency: share, maxFailures: share, maxUnreachable: share }, size);
      expect(budgets).toEqual({ concurrency: whole || 1, failures: whole, unreachable: whole });
    }),
    { seed: SEED, numRuns: 2000 },
  );
});

describe("any fleet", () => {
  const stage = fc.record({
    fates: fc.array(fc.constantFrom("sound", "sound", "sound", "sound", "fails", "dies", "away"), { maxLength: 4 }),
    concurrency: fc.integer({ min: 1, max: 3 }),
    maxFailures: fc.nat(2),
    maxUnreachable: fc.nat(1),
    soakSeconds: fc.constantFrom(0, 40),
  });
  const upset = fc.record({ afterSeconds: fc.nat(20), what: fc.constantFrom("restart", "run", "edit", "pause") });
  const fleets = fc
    .array(stage, { minLength: 1, maxLength: 3 })
    .filter((stages) => stages.some(({ fates }) => fates.includes("sound")));

  // What is expected follows from the fates alone, and what happened is read from the clusters' own histories.
  it("keeps to its stages' order, soaks and budgets, and ends as its clusters' fates demand", async () => {
    const property = fc.asyncProperty(fleets, fc.array(upset, { maxLength: 3 }), async (rings, upsets) => {
      const names = rings.map(({ fates }, ring) => numbered(`r${ring}`, fates.length));
      const { home, api, world, clusters, status } = await useRings(names.flat());
      const stages = rings.map(({ fates, soakSeconds, ...budgets }, ring) => {
        for (const [index, fate] of fates.entries()) {
          const cluster = clusters[`r${ring}-${index + 1}`];
          if (fate === "away") cluster.takeApiAway();
          else if (fate !== "sound") cluster.script(fate === "dies" ? KILLS : FAILS);
        }
        return {
          name: `r${ring}`,
          clusters: { matchLabels: { ring: `r${ring}` } },
          soak: `${soakSeconds}s`,
          ...budgets,
        };
      });
      const run = upsets.some(({ what }) => what === "run") ? {} : undefined;
      await home.apply(documents({ stages }), run);
      for (const [index, { afterSeconds, what }] of upsets.entries()) {
        await world.runFor(afterSeconds * SECOND);
        if (what === "restart") await home.restart();
        if (what === "run") await home.apply(documents({ stages }), {});
        if (what === "edit") await home.apply(documents({ stages, poll: `${index + 1}m` }), run);
        if (what !== "pause") continue;
        await api.pause({ upgrade: "up" });
        await world.runFor(10 * SECOND);
        await api.resume({ upgrade: "up" });
      }
      await world.runFor(30 * MINUTE);

      let outcome = "Succeeded";
      let opensAt = 0;
      for (const [ring, { fates, concurrency, maxFailures, maxUnreachable, soakSeconds }] of rings.entries()) {
        const inRing = (names[ring] ?? []).map((name) => clusters[name]);
        const fated = (...which: string[]) => inRing.filter((_cluster, index) => which.includes(fates[index] ?? ""));
        const cordons = inRing.flatMap((cluster) => timesOf(cluster, "cordon"));
        if (outcome !== "Succeeded") {
          expect(inRing.flatMap((cluster) => Object.keys(cluster.counts().actions))).toEqual([]);
          continue;
        }
        expect(Math.min(...cordons)).toBeGreaterThanOrEqual(opensAt);
        expect(mostAtOnce(fated("sound"))).toBeLessThanOrEqual(concurrency);
        const harmed = fated("fails", "dies").filter((cluster) => timesOf(cluster, "cordon").length > 0);
        expect(harmed.length).toBeLessThanOrEqual(concurrency + maxFailures);
        if (fated("fails", "dies").length > maxFailures) outcome = "Failed";
        else if (fated("away").length > maxUnreachable) outcome = "Running";
        else if (fated("sound").length === 0 && rings.slice(ring + 1).some((later) => later.fates.length > 0))
          outcome = "NothingVerified";
        const uncordons = fated("sound").flatMap((cluster) => timesOf(cluster, "uncordon"));
        if (outcome !== "Failed") expect(uncordons).toHaveLength(fated("sound").length);
        opensAt = Math.max(opensAt, ...uncordons.map((at) => at + soakSeconds * SECOND));
      }
      const { phase, reason, clusters: reported } = await status();
      expect(outcome === "NothingVerified" ? reason : phase).toBe(outcome);
      expect(reason === undefined).toBe(outcome === "Succeeded");
      expect(reported.filter((cluster) => cluster.phase !== "Succeeded" && !cluster.message)).toEqual([]);
    });
    await fc.assert(property, { seed: SEED, numRuns: 20, endOnFailure: true });
  });
});
