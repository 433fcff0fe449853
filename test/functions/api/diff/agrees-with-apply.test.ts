import fc from "fast-check";
import { expect, it } from "vitest";
import { InvalidResources } from "../../../../shared/errors.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { calendar, cluster, OLD, OS_IMAGE, plan, secret, upgrade } from "../../../support/documents.ts";
import { NIGHTLY } from "../../../support/nightly.ts";
import { allOf, CANARY } from "../../../support/sandbox-fleet.ts";
import { type SandboxHome, SandboxWorld } from "../../../support/sandbox-pipeline.ts";
import { applyWith, diffAs, everything, PRUNE } from "./roles.ts";

// Few names and few values, so that one apply often meets what another has stored.

const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const freezes = fc.subarray([
  { name: "now", from: "2027-01-01", to: "2027-01-10" },
  { name: "later", from: "2027-06-01", to: "2027-06-10", scope: "minor" },
  { from: "2028-01-01", to: "2028-01-02" },
]);
const windows = fc.shuffledSubarray([
  { start: "11:00", duration: "5h" },
  { start: "23:00", duration: "1h", days: ["sat"] },
]);
const selector = fc.constantFrom({}, CANARY.clusters);
const word = fc.constantFrom("one", "two");

/** Seldom any, since sealing one is slow on purpose. */
const login = fc.constantFrom(...Array(8).fill(""), "me:one@", "me:two@");

const clusterNamed = (name) =>
  fc
    .tuple(
      some({ timeZone: fc.constantFrom("UTC", "Asia/Tokyo"), paused: fc.boolean(), freezes, windows }),
      fc.option(some({ ring: fc.constantFrom("canary", "rest"), "example.com/site": word }), { nil: undefined }),
    )
    .map(([spec, labels]) => cluster(name, spec, labels));
const calendarNamed = (name) =>
  fc.tuple(selector, some({ freezes, windows })).map(([clusters, spec]) => calendar(name, { clusters, ...spec }));
const secretNamed = (name) => some({ a: word, b: word }).map((values) => secret(name, values));
const planNamed = (name) =>
  some({
    version: fc.constantFrom("1", "2"),
    concurrency: fc.constantFrom(1, 2),
    secrets: fc.constant([{ name: "mounted", ignoreUpdates: false }]),
    upgrade: login.map((text) => ({ ...OS_IMAGE.upgrade, args: [`https://${text}example.com/`] })),
  }).map((spec) => plan(name, { version: "1", ...OS_IMAGE, ...spec }));
const upgradeNamed = (name) =>
  fc
    .tuple(
      fc.shuffledSubarray(["p", "q"], { minLength: 1 }),
      some({
        clusters: selector,
        freezes,
        stages: fc.shuffledSubarray(
          [
            { ...CANARY, optional: true },
            { name: "rest", approval: true },
          ],
          { minLength: 1 },
        ),
        notify: login.map((text) => [
          { webhook: `https://hooks.example.com/${text && `?t=${text}`}`, secret: "signing" },
        ]),
      }),
    )
    .map(([plans, spec]) => upgrade(name, plans, spec));

const often = (arbitrary) => fc.option(arbitrary, { freq: 5, nil: undefined });
const sometimes = (arbitrary) => fc.option(arbitrary, { freq: 2, nil: undefined });
const step = fc.record({
  documents: fc
    .tuple(
      ...[often(planNamed("p")), often(planNamed("q")), often(secretNamed("mounted")), often(secretNamed("signing"))],
      ...[often(upgradeNamed("u")), sometimes(upgradeNamed("v")), sometimes(calendarNamed("c"))],
      ...[sometimes(planNamed("spare")), sometimes(secretNamed("spare"))],
      ...[sometimes(clusterNamed("imported")), sometimes(clusterNamed("declared"))],
    )
    .map((documents) => documents.filter(Boolean))
    .filter((documents) => documents.length > 0),
  flags: fc.constantFrom(
    { applySet: "git", prune: true, pruneClusters: true },
    { applySet: "git", prune: true },
    { applySet: "git", prune: true },
    { applySet: "other", prune: true },
    { applySet: "git" },
    {},
  ),
});

/** A random Upgrade is mostly still in progress, so a short search may prune none. */
const PRUNES_EVERY_KIND = [
  [
    plan("p", { version: "1", ...OS_IMAGE }),
    upgrade("u", ["p"]),
    calendar("c"),
    secret("spare", {}),
    cluster("imported"),
  ],
  [cluster("declared")],
].map((documents) => ({ documents, flags: { ...PRUNE, pruneClusters: true } }));

const titleOf = ({ kind, name, metadata }) => `${kind} ${name ?? metadata.name}`;

/** What `get` shows, which shares no code with a diff. */
async function exported({ api }: SandboxHome): Promise<Map<string, object>> {
  const lists = [api.listClusters, api.listCalendars, api.listPlans, api.listUpgrades, api.listSecrets];
  const items = (await Promise.all(lists.map((list) => allOf(list)))).flat();
  return new Map(items.map((item) => [titleOf(item), JSON.parse(JSON.stringify(item))]));
}

function comparable(item): object {
  const { "fleetroll/name": _name, ...labels } = item?.metadata?.labels ?? {};
  const data = JSON.stringify({ labels, spec: item?.spec ?? {}, data: item?.data ?? {} });
  return JSON.parse(data.replaceAll("(hidden, new)", "(hidden)"));
}

/** Takes each field from its old value to its new one. */
function patched(before, { action, fields }): object {
  const document = structuredClone(before ?? {});
  for (const { path, from, to } of fields.filter((field) => !["applyset", "metadata.namespace"].includes(field.path))) {
    const steps = [...path.matchAll(/\["([^"]+)"\]|[^.[]+/g)].map(([plain, quoted]) => quoted ?? plain);
    const last = steps.pop();
    const parent = steps.reduce((map, key) => (map[key] ??= {}), document);
    // A deleted Secret is not decrypted, and `get` adds a label of its own.
    if (action !== "delete" && !(last === "labels" && from === undefined)) expect(parent[last], path).toEqual(from);
    parent[last] = to;
  }
  return document;
}

const RESULTS = { create: "created", change: "changed", delete: "deleted" };
const seen = new Set<string>();

async function check(world: SandboxWorld, home: SandboxHome, sets: Map<string, string>, { documents, flags }) {
  const [stored, before] = [await everything(home), await exported(home)];
  const rolloutsBefore = (await allOf(home.api.listRollouts)).map(({ name }) => name);
  const { items, problems } = await diffAs("admin", home, documents, flags);
  const forViewer = await diffAs("viewer", home, documents, flags);
  expect(await everything(home)).toBe(stored);
  expect(forViewer.problems).toEqual(problems);
  expect(items.map(titleOf)).toEqual(expect.arrayContaining(forViewer.items.map(titleOf)));

  const applied = await applyWith(home, documents, flags).catch((error) => error);
  if (applied instanceof Error) {
    expect(applied).toBeInstanceOf(InvalidResources);
    expect(problems).toEqual(expect.arrayContaining(applied.problems));
    expect(await exported(home)).toEqual(before);
    return void seen.add("refused");
  }
  expect(problems).toEqual([]);
  const done = applied.items.filter(({ result }) => result !== "unchanged");
  expect(done.map((item) => `${titleOf(item)} ${item.result}`).sort()).toEqual(
    items.map((item) => `${titleOf(item)} ${RESULTS[item.action]}`).sort(),
  );

  const given = documents.map(titleOf);
  const lacking = [...sets].filter(([title, set]) => flags.prune && set === flags.applySet && !given.includes(title));
  const deleted = items.filter(({ action }) => action === "delete").map(titleOf);
  expect(deleted.sort()).toEqual(lacking.map(([title]) => title).sort());
  for (const title of deleted) sets.delete(title);
  for (const title of flags.applySet ? given : []) sets.set(title, flags.applySet);

  const after = await exported(home);
  for (const title of new Set([...before.keys(), ...after.keys()])) {
    const item = items.find((each) => titleOf(each) === title);
    expect(after.has(title), title).toBe(item?.action !== "delete");
    if (item) seen.add(`${item.kind} ${item.action}`);
    if (after.has(title))
      expect(comparable(item ? patched(before.get(title), item) : before.get(title)), title).toEqual(
        comparable(after.get(title)),
      );
    const named = done.find((each) => titleOf(each) === title)?.fields ?? [];
    for (const { path } of item?.action === "change" ? item.fields : [])
      expect(
        named.filter((name) => name.startsWith(path)),
        path,
      ).not.toEqual([]);
  }
  for (const role of ["admin", "viewer"] as const)
    expect(await diffAs(role, home, documents, flags)).toMatchObject({ items: [], problems: [], clusterEffects: [] });

  await world.runFor(MINUTE);
  const announced = items.flatMap(({ effects }) =>
    effects.flatMap((text) => /^Starts the new rollout (\S+)/.exec(text)?.[1] ?? []),
  );
  const started = (await allOf(home.api.listRollouts)).flatMap(({ name }) =>
    rolloutsBefore.includes(name) ? [] : name,
  );
  expect(announced.sort()).toEqual(started.sort());
}

it("apply does what diff has said, and leaves nothing to differ", {
  timeout: NIGHTLY ? 1_800_000 : undefined,
}, async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 7 }), async (steps) => {
      const world = new SandboxWorld();
      try {
        const home = await world.addHome();
        home.outside.web.request = async () => ({ status: 200, headers: {}, body: "" });
        await world.addCluster({
          name: "imported",
          nodes: [{ name: "s1", roles: ["control-plane"], version: OLD }],
          jobMs: 0,
        });
        const sets = new Map<string, string>();
        for (const each of steps) await check(world, home, sets, each);
      } finally {
        await world.close();
      }
    }),
    { seed: 1, numRuns: NIGHTLY ? 200 : 12, endOnFailure: true, examples: [[PRUNES_EVERY_KIND]] },
  );
  const kinds = ["Calendar", "Cluster", "Plan", "Secret", "Upgrade"];
  const cases = kinds.flatMap((kind) => Object.keys(RESULTS).map((action) => `${kind} ${action}`));
  expect([...seen].sort()).toEqual([...cases, "refused"].sort());
});
