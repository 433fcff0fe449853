import { expect, it, onTestFinished } from "vitest";
import { PIPELINE } from "../../functions/pipeline.ts";
import { ACCESS } from "../../runtime/lambda/access.ts";
import { QUEUES } from "../../shared/model/messages.ts";
import { resourceSchema } from "../../shared/model/resource.ts";
import { keys } from "../../shared/state/keys.ts";
import { PROGRESS_KEY } from "../../shared/state/migration/migrate.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { covers } from "../support/confined.ts";
import { CHANNEL, NEW, OLD, plan, secret, upgrade } from "../support/documents.ts";
import { SandboxWorld } from "../support/sandbox-pipeline.ts";

const DOCUMENTS = [
  secret("shop", { token: "hunter2" }),
  plan("k3s", { channel: CHANNEL }),
  upgrade("up", ["k3s"], {
    checks: [{ name: "shop", http: { url: "https://shop.example.com" }, secret: "shop" }],
    notify: [{ webhook: "https://hooks.example.com", secret: "shop", events: ["Succeeded"] }],
    stages: [{ name: "all", approval: true }],
  }),
];

/** A preview, an approval that has to resolve the channel itself, and a rollout with a check and a notification. */
async function rollOut(): Promise<void> {
  const world = new SandboxWorld();
  try {
    const home = await world.addHome();
    const called = new Set();
    home.outside.web.request = async ({ host }) => {
      called.add(host);
      return { status: 200, headers: {}, body: "" };
    };
    world.fleet.channels.set(CHANNEL, NEW);
    await world.addCluster({ name: "edge", nodes: [{ name: "s1", roles: ["control-plane"], version: OLD }] });
    await home.api.preview({ resources: DOCUMENTS.map((document) => resourceSchema.parse(document)) });
    await home.stop();
    await home.apply(DOCUMENTS);
    await home.api.approve({ upgrade: "up", stage: "all" });
    await home.restart();
    await world.runFor(10 * MINUTE);
    expect(await home.status("up")).toMatchObject({ phase: "Succeeded" });
    expect([...called]).toEqual(["shop.example.com", "hooks.example.com"]);
  } finally {
    await world.close();
  }
}

it("a rollout stays within what each function may do", rollOut);

it.each([
  ["step-cluster", "reads", "revisions", "read the partition revisions"],
  ["advance-rollout", "writes", "roster#*", "write to the partition roster#up#1"],
  ["plan-cluster", "decrypts", "credential", "decrypt a credential"],
  ["step-cluster", "decrypts", "secret", "decrypt a secret"],
  ["notify", "decrypts", "secret", "decrypt a secret"],
  ["notify", "callsOut", undefined, "call a cluster or a web server"],
  ["sweep", "due", undefined, "read the index of what is due"],
  ["api-viewer", "reads", "upgrades", "read the partition upgrades"],
  ["api-operator", "writes", "revisions", "write to the partition revisions"],
  ["api-admin", "decrypts", "secret", "decrypt a secret"],
  ["api-admin", "encrypts", "credential", "encrypt a credential"],
])("the harness fails it if %s loses its %s %s", async (name, field, entry, deed) => {
  const before = ACCESS[name];
  ACCESS[name] = { ...before, [field]: entry && before[field].filter((each) => each !== entry) };
  onTestFinished(() => {
    ACCESS[name] = before;
  });
  await expect(rollOut()).rejects.toThrow(`On AWS, ${name} may not ${deed}.`);
});

it.each([
  ["step-cluster", "plan-cluster", "step-cluster"],
  ["api", "advance-rollout", "api-operator"],
])("the harness fails it if the table lacks the message from %s to %s", async (name, queue, sender) => {
  const before = PIPELINE[name];
  PIPELINE[name] = { ...before, sends: before.sends.filter((each) => each !== queue) };
  onTestFinished(() => {
    PIPELINE[name] = before;
  });
  await expect(rollOut()).rejects.toThrow(`On AWS, ${sender} may not send to ${queue}.`);
});

it.each(QUEUES)("%s may record a message loop, which happens only on Lambda", (name) => {
  for (const { partition } of [keys.runaway("{}"), keys.event(0, "id")]) {
    expect(covers(ACCESS[name].writes, partition)).toBe(true);
  }
});

it.each(QUEUES)("%s may ask whether the table has been migrated, which it does only on Lambda", (name) => {
  expect(covers(ACCESS[name].reads, PROGRESS_KEY.partition)).toBe(true);
});
