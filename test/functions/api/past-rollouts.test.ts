import { describe, expect, it } from "vitest";
import { pinCommands, withoutCommands } from "../../../shared/engine/conditions/commands.ts";
import { displayPhase } from "../../../shared/model/phases.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEWER } from "../../support/documents.ts";
import { UPGRADE } from "../../support/sandbox-cluster.ts";
import { CANARY, documents, FAILS, useRings } from "../../support/sandbox-fleet.ts";

const STEERING = /fleetroll (abort|approve|expedite|pause|resume|retry|rollback|skip)/;
const STAGES = [CANARY, { name: "prod", approval: true }];

describe("a command in a message", () => {
  it.each([
    "To go on: fleetroll retry a.b PIN",
    "Try: fleetroll retry a.b c.d/e.f PIN. Or: fleetroll skip a.b c.d PIN",
    "Or: fleetroll skip a.b --stage s PIN To try",
    "Try: fleetroll rollback a.b edge/NODE PIN. Or: fleetroll explain edge",
    "Or: fleetroll skip a.b CLUSTER PIN, or: fleetroll resume --all",
    "It was paused (run fleetroll resume a.b when the sale is over). To go on: fleetroll resume a.b PIN",
    "First: fleetroll abort other. To undo one: fleetroll rollback UPGRADE",
  ])("is pinned once, if it is fleetroll's own and for that Upgrade: %s", (expected) => {
    const pinned = pinCommands(expected.replaceAll(" PIN", ""), "a.b-7");
    expect([pinned, pinCommands(pinned, "a.b-8")]).toEqual(
      Array(2).fill(expected.replaceAll("PIN", "--rollout a.b-7")),
    );
  });

  it("is left out with its sentence, unless nothing else is said", () => {
    const message = "It has failed. Fix it: fleetroll retry up edge. To see why: fleetroll explain edge";
    expect(withoutCommands(message, "up-1")).toBe("It has failed. To see why: fleetroll explain edge");
    const quoting = "It was aborted by ann (fleetroll retry up did not help).";
    expect(withoutCommands(`${quoting} To go on: fleetroll retry up`, "up-1")).toBe(quoting);
    expect(withoutCommands("Try: fleetroll retry up", "up-1")).toBe("Try: fleetroll retry up --rollout up-1");
  });
});

it("a notification's command is refused once a newer rollout asks for the same approval", async () => {
  const t = await useRings(["canary-1", "prod-1"]);
  const spec = { stages: STAGES, notify: [{ webhook: "https://hooks.example.com/" }] };
  await t.home.apply(documents(spec));
  await t.untilReason("ApprovalNeeded");
  await t.home.apply(documents(spec, { version: NEWER }));
  const { message } = await t.statusAfter(10 * MINUTE);
  const commands = t.posts.map(({ data }) => data.message.split(": ").at(-1));
  expect(commands).toEqual(["up-1", "up-2"].map((name) => `fleetroll approve up prod --rollout ${name}`));
  expect(message).toContain(commands[1]);
  await expect(t.api.approve({ ...UPGRADE, stage: "prod", rollout: "up-1" })).rejects.toThrow("not the newest");
  await t.api.approve({ ...UPGRADE, stage: "prod", rollout: "up-2" });
  expect((await t.ended()).phase).toBe("Succeeded");
});

it("a plan's command does not approve the rollout that the files would replace", async () => {
  const t = await useRings(["canary-1", "prod-1"]);
  await t.home.apply(documents({ stages: STAGES }));
  await t.untilReason("ApprovalNeeded");
  const resources = documents({ stages: STAGES }, { version: NEWER }).map((each) => resourceSchema.parse(each));
  const { waits } = (await t.api.preview({ resources })).items[0].clusters[1];
  expect(waits.at(-1)?.message).toMatch(/fleetroll approve up prod --rollout up-2$/);
});

describe("an older rollout", () => {
  it("keeps its own stages and counts, and says that its clusters have moved on", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.home.apply(documents({ stages: STAGES }));
    await t.untilReason("ApprovalNeeded");
    await t.home.apply(documents({}, { version: NEWER }));
    await t.ended();
    const old = await t.api.status({ ...UPGRADE, rollout: "up-1" });
    expect(old).toMatchObject({ rollout: "up-1", newest: "up-2", phase: "Superseded", ended: true, clusters: [] });
    expect(old.revision).toBeUndefined();
    expect(old.stages.map((stage) => [stage.name, displayPhase(stage), stage.counts])).toEqual([
      ["canary", "Succeeded", { Succeeded: 1 }],
      ["prod", "Stopped", { Skipped: 1 }],
    ]);
    expect(old.warnings).toEqual([
      expect.stringMatching(/^Not listed: 2 clusters that a newer rollout has taken over/),
    ]);
    expect(await t.api.status({ ...UPGRADE, rollout: "up-2" })).toEqual(await t.status());
  });

  it("still says why it failed, and gives no command, in a status, a list or an explanation", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.clusters["canary-1"].script(FAILS);
    await t.home.apply(documents({ stages: STAGES }));
    expect((await t.ended()).message).toMatch(/fleetroll retry up canary-1\/s1 --rollout up-1$/);
    await t.home.apply(documents({ clusters: { matchLabels: { ring: "prod" } } }, { version: NEWER }));
    await t.ended();
    const old = await t.api.status({ ...UPGRADE, rollout: "up-1" });
    const failure = { phase: "Failed", reason: "JobFailed", message: expect.stringContaining("exit") };
    expect(old).toMatchObject({ ...failure, stages: [failure, { stopped: true }], clusters: [{ nodes: [failure] }] });
    const others = [
      await t.api.listRollouts({}),
      await t.api.explain({ cluster: "canary-1" }),
      await t.api.listNodes({}),
    ];
    expect(JSON.stringify([old, ...others])).not.toMatch(STEERING);
    const events = (await t.events()).filter(({ message }) => STEERING.test(message));
    expect(events.map(({ message }) => message.split(" ").at(-1))).toEqual(["up-1", "up-1", "up-1"]);
  });

  it("keeps its own stages when its Upgrade's name is used again, also before that has a rollout", async () => {
    const t = await useRings(["canary-1"]);
    await t.home.apply(documents({ stages: [CANARY] }));
    await t.ended();
    await t.api.delete({ kind: "upgrades", name: "up" });
    await t.home.apply(documents({ schedule: { cron: "0 2 * * 6" } }));
    const { stages, newest, revision } = await t.api.status({ ...UPGRADE, rollout: "up-1" });
    expect([stages, newest, revision]).toMatchObject([[{ name: "canary", phase: "Succeeded" }], undefined, undefined]);
  });

  it.each(["up-9", "other-1", "1", "up-01"])("is not found as %s", async (rollout) => {
    const t = await useRings(["canary-1"]);
    await t.home.apply(documents());
    await t.ended();
    await expect(t.api.status({ ...UPGRADE, rollout })).rejects.toThrow("fleetroll get rollouts up");
  });
});
