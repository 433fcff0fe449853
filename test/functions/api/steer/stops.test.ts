import { setImmediate } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { ClusterError } from "../../../../shared/errors.ts";
import type { HandlerContext } from "../../../../shared/handler-context.ts";
import type { Api } from "../../../../shared/model/api/operations.ts";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { MINUTE, SECOND } from "../../../../shared/time/clock.ts";
import { confinedApi } from "../../../support/confined.ts";
import { cluster } from "../../../support/documents.ts";
import { documents, type TestFleet, useRings } from "../../../support/sandbox-fleet.ts";
import { timesOf } from "../../../support/sandbox-history.ts";

const paused = resourceSchema.parse(cluster("prod-1", { paused: true }, {}));
const STOPS: [string, (api: Api) => Promise<unknown>][] = [
  ["pause", (api) => api.pause({ upgrade: "up" })],
  ["pause --all", (api) => api.pauseAll({})],
  ["abort", (api) => api.abort({ upgrade: "up" })],
  ["a Cluster's paused: true", (api) => api.apply({ resources: [paused] })],
  ["deleting the Upgrade", (api) => api.delete({ kind: "upgrades", name: "up" })],
  ["deleting the Plan", (api) => api.delete({ kind: "plans", name: "k3s" })],
  ["deleting the Cluster", (api) => api.delete({ kind: "clusters", name: "prod-1" })],
];

/** The API of another process on the same home. */
function apiWith({ home }: TestFleet, own: Partial<HandlerContext>): Api {
  return confinedApi({ ...createHandlerContext(home.home, home.outside), ...own }, "tester", (error) =>
    home.errors.push(error),
  );
}

/** Starts a rollout whose first cordon goes through `intercept` on its way to the cluster. */
async function startWith(t: TestFleet, intercept: () => Promise<void>): Promise<void> {
  const { connect } = t.home.outside;
  let first = true;
  t.home.outside.connect = (credential) => {
    const client = connect(credential);
    return {
      ...client,
      async act(action, expiresAt) {
        if (first && action.kind === "patchNode" && action.unschedulable) {
          first = false;
          await intercept();
        }
        return client.act(action, expiresAt);
      },
    };
  };
  await t.world.runFor(0);
  await t.home.restart();
  await t.home.apply(documents({}, { cordon: true }));
}

describe.each(STOPS)("%s", (_name, stop) => {
  it("returns once a cordon in flight has landed, and the Job decided with it is not sent", async () => {
    const t = await useRings(["prod-1"]);
    const cluster = t.clusters["prod-1"];
    let onSleep: () => void;
    const waiting = new Promise<void>((resolve) => {
      onSleep = resolve;
    });
    const api = apiWith(t, { sleep: () => setImmediate(onSleep()) });
    let cordonsAtReturn: Promise<number> | undefined;
    await startWith(t, () => {
      cordonsAtReturn = stop(api).then(() => timesOf(cluster, "cordon").length);
      return Promise.race([waiting, cordonsAtReturn.then(() => {})]);
    });
    await t.world.runUntil(() => cordonsAtReturn);
    expect(await cordonsAtReturn).toBe(1);
    await t.world.runFor(5 * MINUTE);
    expect([t.touched(), cluster.node("s1").unschedulable]).toEqual([[], false]);
  });

  it("does not wait for a node whose upgrade has begun", async () => {
    const t = await useRings(["prod-1"]);
    await t.home.apply(documents());
    await t.untilPodRuns("prod-1");
    await expect(stop(apiWith(t, { sleep: () => Promise.reject(new Error("It waited")) }))).resolves.toBeDefined();
  });
});

describe("after a cordon that got no answer, and a crash", () => {
  async function crashed(): Promise<{ t: TestFleet; sleep: HandlerContext["sleep"]; waitedMs(): number }> {
    const t = await useRings(["prod-1"]);
    let sent = false;
    await startWith(t, () => {
      sent = true;
      return Promise.reject(new ClusterError("Unreachable", "No answer."));
    });
    await t.world.runUntil(() => sent);
    await t.home.stop();
    const since = t.world.timeline.now();
    return { t, sleep: (ms) => t.world.runFor(ms), waitedMs: () => t.world.timeline.now() - since };
  }

  it("pause waits until that has expired, and no longer", async () => {
    const { t, sleep, waitedMs } = await crashed();
    await apiWith(t, { sleep }).pause({ upgrade: "up" });
    expect(waitedMs()).toBeGreaterThan(10 * SECOND);
    expect(waitedMs()).toBeLessThanOrEqual(30 * SECOND);
  });

  it("pause returns at once if it knows that no process runs the home", async () => {
    const { t, sleep, waitedMs } = await crashed();
    await apiWith(t, { sleep, handlersRun: () => false }).pause({ upgrade: "up" });
    expect(waitedMs()).toBe(0);
  });
});
