import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { CANARY, documents, NEWER, numbered, type Stores, useStores } from "../../support/stores.ts";

const HEALTH = { apiVersion: "example.com/v1", kind: "Health" };
const CHECKS = [{ name: "health", timeout: "1m", resource: { ...HEALTH, expression: "object.well" } }];
const SOAKED = [{ ...CANARY, soak: "1h" }, { name: "prod" }];

function setWell(stores: Stores, name: string, well: boolean): void {
  stores.store(name).putObject({ ...HEALTH, metadata: { name: "shop" }, well });
}

describe("the end of a soak", () => {
  it.each([
    ["stops answering", (stores: Stores) => stores.store("canary-1").takeApiAway(), "Unreachable"],
    ["loses its node", (stores: Stores) => stores.store("canary-1").setReady("server", false), "NodeNotReady"],
    ["fails its check", (stores: Stores) => setWell(stores, "canary-1", false), "CheckFailed"],
  ])("is not reached by a canary that %s in its last second", async (_what, harm, reason) => {
    const stores = await useStores(["canary-1", "prod-1"]);
    for (const { name } of stores.all()) setWell(stores, name, true);
    await stores.home.apply(documents({ stages: SOAKED, checks: CHECKS }));
    await stores.untilReason("Soaking");
    await stores.world.runFor(HOUR - SECOND);
    harm(stores);
    await stores.world.runFor(30 * SECOND);
    expect([(await stores.status()).reason, stores.touched()]).toEqual([reason, ["canary-1"]]);
  });

  it("brings a node that joined meanwhile to the target first", async () => {
    const stores = await useStores(["canary-1", "prod-1"]);
    await stores.home.apply(documents({ stages: SOAKED }));
    await stores.untilReason("Soaking");
    stores.store("canary-1").addNode({ name: "late", version: OLD });
    await stores.world.runUntil(() => stores.touched().includes("prod-1"), 3 * HOUR);
    expect(stores.store("canary-1").node("late").kubeletVersion).toBe(NEW);
  });

  it("is not called hollow when its canary falls ill later", async () => {
    const stores = await useStores(["canary-1", "prod-1"]);
    await stores.home.apply(documents({ stages: SOAKED }));
    await stores.ended();
    stores.store("canary-1").addNode({ name: "late", version: OLD, ready: false });
    await stores.api.clusterChanged({ cluster: "canary-1" });
    await stores.world.runFor(MINUTE);
    expect(await stores.status()).toMatchObject({ warnings: [], stages: [{ reason: "NodeNotReady" }, {}] });
  });
});

describe("a cluster that is unwell after its upgrade", () => {
  it.each([
    ["its API", { apiAway: { from: "end", afterMs: 3 * SECOND } }],
    ["its node", { reboot: { afterMs: 3 * SECOND } }],
  ] as const)("lets no more start, when the release takes %s down just after it is verified", async (_what, script) => {
    const stores = await useStores(numbered("prod", 6));
    for (const cluster of stores.all()) cluster.script(script);
    await stores.home.apply(documents({ stages: [{ name: "prod", soak: "1m" }] }));
    await stores.world.runFor(20 * MINUTE);
    // The second had started before the first showed anything.
    expect(stores.touched()).toEqual(["prod-1", "prod-2"]);
  });

  it("is not deleted without a word about the stage that it held up", async () => {
    const stores = await useStores(["canary-1", "prod-1"]);
    await stores.home.apply(documents({ stages: SOAKED }));
    await stores.untilReason("Soaking");
    stores.store("canary-1").setReady("server", false);
    await stores.untilReason("NodeNotReady");
    const { warnings } = await stores.api.delete({ kind: "clusters", name: "canary-1" });
    expect(warnings).toEqual([expect.stringContaining("fleetroll pause fleet")]);
  });

  it("lets no other start when it is retried while its check still fails", async () => {
    const stores = await useStores(numbered("prod", 3));
    for (const { name } of stores.all()) setWell(stores, name, true);
    await stores.home.apply(documents({ checks: CHECKS }));
    await stores.untilPodRuns("prod-1");
    setWell(stores, "prod-1", false);
    await stores.ended();
    await stores.api.retry({ upgrade: "fleet" });
    expect(await stores.ended()).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
    expect(stores.touched()).toEqual(["prod-1"]);
  });
});

describe("a fleet that is on the target already", () => {
  const stages = [
    { ...CANARY, soak: "1h" },
    { name: "prod", approval: true, clusters: { matchLabels: { ring: "prod" } } },
    { name: "rest" },
  ];

  it("succeeds with no soak, and asks for no approval", async () => {
    const stores = await useStores(["canary-1", "prod-1", "rest-1"]);
    await stores.home.apply(documents({ stages }, { version: OLD }));
    expect(await stores.ended(MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
    expect(await stores.events("ApprovalNeeded")).toEqual([]);
  });

  it("but for one cluster, keeps the soak and the approval before that one", async () => {
    const stores = await useStores(["canary-1", "prod-1", "rest-1"]);
    for (const name of ["canary-1", "prod-1"]) stores.store(name).setVersion("server", NEW);
    await stores.home.apply(documents({ stages }));
    await stores.world.runFor(50 * MINUTE);
    expect(await stores.status()).toMatchObject({ reason: "Soaking" });
    await stores.world.runFor(HOUR);
    expect([(await stores.status()).reason, stores.touched()]).toEqual(["ApprovalNeeded", []]);
    await stores.api.approve({ upgrade: "fleet", stage: "prod" });
    expect([(await stores.ended()).phase, stores.touched()]).toEqual(["Succeeded", ["rest-1"]]);
  });
});

it("aborts the rollout that an apply is about to make, and not the one before", async () => {
  const stores = await useStores(["prod-1"]);
  await stores.home.apply(documents());
  await stores.ended();
  await stores.home.apply(documents({}, { version: NEWER }));
  await stores.api.abort({ upgrade: "fleet" });
  expect(await stores.ended()).toMatchObject({ rollout: "fleet-2", phase: "Aborted" });
  expect(stores.store("prod-1").node("server").kubeletVersion).toBe(NEW);
});
