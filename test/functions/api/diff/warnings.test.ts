import { expect, it } from "vitest";
import { formatApplied } from "../../../../cli/commands/apply.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { calendar, plan, recipeUpgrade, secret, upgrade } from "../../../support/documents.ts";
import { CANARY, FAILS, useFleet } from "../../../support/sandbox-fleet.ts";
import { applyWith, diffAs, PRUNE } from "./roles.ts";

const NOBODY = { clusters: { matchLabels: { kind: "none" } } };
const up = (spec = {}) => upgrade("up", ["k3s"], spec);
const SIGNED = [plan("k3s"), up({ notify: [{ webhook: "https://hooks.example.com/in", secret: "cmdb" }] })];

it.each([
  ["Calendar retail selects no cluster", [calendar("retail", NOBODY)]],
  ["Upgrade up selects no cluster", [plan("k3s"), up(NOBODY)]],
  ["Stage canary of Upgrade up has no cluster", [plan("k3s"), up({ stages: [CANARY, { name: "rest" }] })]],
  ["would be a downgrade", [recipeUpgrade({ version: "v1.30.1+k3s1" })]],
  ["uses the Secret cmdb, which is not stored", SIGNED],
])("warns as apply does: %s", async (words, documents) => {
  const { home, world } = await useFleet();
  await world.runFor(MINUTE);
  const { warnings } = await diffAs("viewer", home, documents);
  expect(warnings).toEqual([expect.stringContaining(words)]);
  expect((await home.apply(documents)).warnings).toEqual(warnings);
});

it("tells only an admin that a Secret has no signing key", async () => {
  const { home } = await useFleet();
  const documents = [...SIGNED, secret("cmdb", { other: "x" })];
  expect((await diffAs("viewer", home, documents)).warnings).toEqual([]);
  const { warnings } = await diffAs("admin", home, documents);
  expect(warnings).toEqual([expect.stringContaining("cmdb")]);
  expect((await home.apply(documents)).warnings).toEqual(warnings);
});

it("warns of the nodes that a pruned Upgrade leaves cordoned", async () => {
  const t = await useFleet();
  t.clusters.edge.script(FAILS);
  await applyWith(t.home, [plan("k3s", { cordon: true }), up({ strategy: { retries: 0 } })], PRUNE);
  expect(await t.ended()).toMatchObject({ phase: "Failed" });
  const { warnings } = await diffAs("viewer", t.home, [plan("k3s")], PRUNE);
  expect(warnings).toEqual([expect.stringContaining("Left cordoned after a failure: edge/")]);
  expect((await applyWith(t.home, [plan("k3s")], PRUNE)).warnings).toEqual(warnings);
});

it("tells a Secret that moves to another namespace from the one that it replaces", async () => {
  const { home } = await useFleet({});
  const placed = (namespace) => [{ ...secret("cmdb", { key: "x" }), metadata: { name: "cmdb", namespace } }];
  await applyWith(home, placed("old"), PRUNE);
  const { items } = await applyWith(home, placed("new"), PRUNE);
  expect(items.map(formatApplied)).toEqual(["Secret new/cmdb created", "Secret old/cmdb deleted"]);
  const messages = (await home.api.listEvents({})).items.map(({ message }) => message);
  expect(messages).toContain("Secret old/cmdb was pruned from the set git.");
});
