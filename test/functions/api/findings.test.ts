import { describe, expect, it, vi } from "vitest";
import { previewAllPages } from "../../../cli/commands/plan.ts";
import { formatCoverage } from "../../../cli/output/findings.ts";
import { formatPreview } from "../../../cli/output/preview.ts";
import { formatStatus } from "../../../cli/output/status.ts";
import type { NodeSetup } from "../../../sandbox/cluster.ts";
import { isAnalysisDue, observedIn, whatHolds } from "../../../shared/engine/rollout/analysis.ts";
import type { Counts } from "../../../shared/engine/rollout/assess-stage.ts";
import { findCoverage, type StagedCluster } from "../../../shared/engine/rollout/coverage.ts";
import type { Coverage } from "../../../shared/model/api/findings.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD, recipeUpgrade, SERVERS } from "../../support/documents.ts";
import { aContext } from "../../support/engine.ts";
import { server, worker } from "../../support/nodes.ts";
import { UPGRADE } from "../../support/sandbox-cluster.ts";
import { CANARY, documents, FAILS, numbered, useFleet } from "../../support/sandbox-fleet.ts";

const USUAL = { arch: "amd64", osImage: "Ubuntu 24.04.1 LTS", kernel: "6.8.0-45", runtime: "containerd://2.0.5-k3s2" };
const ARM = { arch: "arm64" };
const STAGES = [CANARY, { name: "prod", approval: true }];

type Machine = Partial<typeof USUAL> & { version?: string; labels?: Record<string, string> };

function nodeOn(node: NodeSetup, { version = OLD, labels: _labels, ...machine }: Machine): NodeSetup {
  const { arch, ...shows } = { ...USUAL, ...machine };
  return { ...node, version, shows, labels: { "kubernetes.io/arch": arch } };
}

/** Each cluster has a usual server and one worker, which is the given machine. Its name begins with its ring. */
async function useMachines(fleet: Record<string, Machine>) {
  const t = await useFleet({});
  for (const [name, machine] of Object.entries(fleet)) {
    const nodes = [
      nodeOn(server("s1", { roles: ["control-plane"] }), { version: machine.version }),
      nodeOn(worker("w1"), machine),
    ];
    const labels = { ring: name.split("-")[0], ...machine.labels };
    t.clusters[name] = await t.world.addCluster({ name, nodes, jobMs: 5 * SECOND }, labels);
  }
  async function plan(files: object[]) {
    const resources = files.map((each) => resourceSchema.parse(each));
    return (await previewAllPages(t.api, { resources, asApply: true }))[0];
  }
  return { ...t, plan };
}

function kindsIn({ coverage }: { coverage?: Coverage }): string[] | undefined {
  return coverage?.uncovered.map(({ stage, trait, value, nodes }) => `${stage} ${trait} ${value} ${nodes}`);
}

describe("what earlier stages do not cover", () => {
  it("is the same in a plan and in a status, before and after the canary has moved", async () => {
    const t = await useMachines({
      "canary-1": {},
      "prod-1": { ...ARM, osImage: "Ubuntu 24.04.3 LTS", kernel: "6.8.0-79", runtime: "containerd://2.0.7" },
      "prod-2": { ...ARM, osImage: "Rocky Linux 9.4", kernel: "5.14.0-427.el9", runtime: "cri-o://1.33.2" },
      "prod-3": { ...ARM, version: "v1.34.0+k3s1" },
    });
    const files = documents({ stages: STAGES });
    const planned = await t.plan(files);
    expect(kindsIn(planned)).toEqual(
      ["architecture arm64 3", "minor v1.34 2", "os Rocky Linux 9.4 1", "kernel 5.14 1", "runtime cri-o 1.33 1"].map(
        (kind) => `prod ${kind}`,
      ),
    );
    const sentence =
      "  No stage before prod tries the architecture arm64. It is on 3 nodes in 3 clusters, such as prod-1 and prod-2.";
    expect(formatPreview([planned])).toContain(sentence);

    await t.home.apply(files);
    await t.untilPodRuns("canary-1");
    expect((await t.status()).coverage).toEqual(planned.coverage);
    t.clusters["canary-1"].show("w1", { kernel: "5.14.0-1", runtime: "cri-o://1.33.2" });
    await t.untilReason("ApprovalNeeded");
    expect(formatStatus(await t.status())).toContain(sentence);
    expect((await t.status()).coverage).toEqual(planned.coverage);
    expect((await t.plan(files)).coverage).toEqual(planned.coverage);

    await t.api.approve({ ...UPGRADE, stage: "prod" });
    expect((await t.ended()).coverage).toBeUndefined();
  });

  it.each(["held", "skipped", "unreachable", "at the target"])("has no cover from a canary that is %s", async (how) => {
    const version = how === "at the target" ? NEW : OLD;
    const t = await useMachines({ "canary-1": {}, "canary-2": { ...ARM, version }, "prod-1": ARM });
    const files = documents({ stages: [{ ...CANARY, concurrency: 1, maxUnreachable: 1 }, STAGES[1]] });
    if (how === "held") await t.api.hold({ cluster: "canary-2", until: "2028-01-01" });
    if (how === "unreachable") t.clusters["canary-2"].takeApiAway({});
    await t.home.apply(files);
    await t.untilPodRuns("canary-1");
    if (how === "skipped") await t.api.skip({ ...UPGRADE, cluster: "canary-2" });
    await t.untilReason("ApprovalNeeded");
    expect([await t.status(), await t.plan(files)].map(kindsIn)).toEqual(Array(2).fill(["prod architecture arm64 1"]));
  });

  it("has no cover from a node that was skipped, whose cordon explain then tells of", async () => {
    const t = await useMachines({ "canary-1": ARM, "prod-1": ARM });
    t.clusters["canary-1"].script({ ...FAILS, node: "w1" });
    const files = documents({ stages: STAGES }, { cordon: true });
    await t.home.apply(files);
    expect((await t.ended()).coverage).toBeUndefined();
    await t.api.skip({ ...UPGRADE, cluster: "canary-1", node: "w1" });
    await t.untilReason("ApprovalNeeded");
    expect([await t.status(), await t.plan(files)].map(kindsIn)).toEqual(Array(2).fill(["prod architecture arm64 1"]));
    expect((await t.api.explain({ cluster: "canary-1" })).warnings).toEqual([
      expect.stringContaining("kubectl uncordon w1"),
    ]);
  });

  it("names a kind at the first stage that has it, and counts a held cluster there", async () => {
    const t = await useMachines({ "canary-1": {}, "early-1": ARM, "prod-1": ARM, "prod-2": { kernel: "4.18.0" } });
    await t.api.hold({ cluster: "prod-2", until: "2028-01-01" });
    const early = { name: "early", clusters: { matchLabels: { ring: "early" } }, approval: true };
    const files = [recipeUpgrade({ version: NEW }, { stages: [CANARY, early, { name: "prod" }] })];
    const planned = await t.plan(files);
    await t.home.apply(files);
    await t.untilReason("ApprovalNeeded");
    expect([planned, await t.status()].map(kindsIn)).toEqual(
      Array(2).fill(["early architecture arm64 1", "prod kernel 4.18 1"]),
    );
  });

  it("leaves out nodes that no Plan selects, and clusters that have the target", async () => {
    const t = await useMachines({ "canary-1": {}, "prod-1": ARM, "prod-2": { version: NEW } });
    const files = documents({ stages: STAGES }, { nodeSelector: SERVERS });
    await t.home.apply(files);
    await t.untilReason("ApprovalNeeded");
    expect([await t.status(), await t.plan(files)].map(kindsIn)).toEqual([undefined, undefined]);
  });
});

it("says nothing is uncovered after a stage whose nodes are not known, and lists at most 50 kinds", () => {
  const canary = { name: "a", stage: "canary", kinds: undefined, covers: true, exposed: false };
  const stores = numbered("store", 60).map(
    (name): StagedCluster => ({ name, stage: "prod", kinds: [["os", name, 1]], covers: true, exposed: true }),
  );
  expect(findCoverage(["canary", "prod"], [canary, ...stores])).toEqual({ uncovered: [], omitted: 0, unread: 1 });
  const coverage = findCoverage(["canary", "prod"], [{ ...canary, kinds: [] }, ...stores]);
  expect(coverage).toMatchObject({ uncovered: { length: 50 }, omitted: 10 });
  expect(formatCoverage(coverage).slice(10)).toEqual([expect.stringContaining("And 52 more kinds")]);
});

describe("what failures have in common", () => {
  async function failing(fleet: Record<string, Machine>, failed: string[], node = "w1") {
    const t = await useMachines(fleet);
    for (const name of failed) t.clusters[name].script({ ...FAILS, node });
    await t.home.apply(documents({ stages: [{ ...CANARY, concurrency: 1, maxFailures: 5 }, STAGES[1]] }));
    return t.statusAfter(10 * MINUTE);
  }

  it("is a kind of their failed nodes, or a label, that no upgraded cluster has", async () => {
    const odd = { ...ARM, labels: { vendor: "acme" } };
    const fleet = {
      "canary-1": {},
      "canary-2": odd,
      "canary-3": { ...odd, kernel: "5.4.0" },
      "canary-4": { ...ARM, version: NEW },
    };
    const status = await failing({ ...fleet, "prod-1": ARM, "prod-2": ARM, "prod-3": {} }, ["canary-2", "canary-3"]);
    expect(status.commonToFailures).toMatchObject([
      { trait: "architecture", value: "arm64", failed: 2, ofFailed: 2, succeeded: 1, waiting: 2 },
      { trait: "label", value: "vendor=acme", waiting: 0 },
    ]);
    expect(formatStatus(status)).toContain(
      "  Both failed clusters have the architecture arm64, and the upgraded cluster does not. 2 waiting clusters have it too.",
    );
  });

  it.each<[string, Record<string, Machine>, string[], string?]>([
    ["nothing has succeeded", { "canary-1": ARM, "canary-2": ARM }, ["canary-1", "canary-2"]],
    ["an upgraded cluster has it too", { "canary-1": ARM, "canary-2": ARM }, ["canary-2"]],
    ["another node has failed", { "canary-1": {}, "canary-2": ARM }, ["canary-2"], "s1"],
    [
      "they share nothing",
      { "canary-1": {}, "canary-2": ARM, "canary-3": { kernel: "5.4" } },
      ["canary-2", "canary-3"],
    ],
    ["a label only names the cluster", { "canary-1": {}, "canary-2": { labels: { store: "2" } } }, ["canary-2"]],
  ])("is not guessed when %s", async (_title, fleet, failed, node) => {
    const status = await failing({ ...fleet, "prod-1": ARM }, failed, node);
    expect([status.counts.Failed, status.commonToFailures]).toEqual([failed.length, undefined]);
  });
});

it("a status that is polled does not unpack the same nodes again, and still sees a change at once", async () => {
  const t = await useMachines({ "canary-1": {}, "prod-1": ARM });
  await t.home.apply(documents({ stages: [{ ...CANARY, soak: "1h" }, { name: "prod" }] }));
  await t.untilReason("Soaking");
  const first = kindsIn(await t.status());
  const query = vi.spyOn(t.home.home.store, "query");
  expect([first, kindsIn(await t.status())]).toEqual(Array(2).fill(["prod architecture arm64 1"]));
  expect(query.mock.calls.map(([{ partition }]) => partition)).not.toContain(ranges.nodeInventory().partition);
  await t.api.skip({ ...UPGRADE, cluster: "prod-1" });
  expect(kindsIn(await t.status())).toBeUndefined();
});

it("a large fleet is analysed in the background, and its status reads no cluster for that", async () => {
  const prod = numbered("prod", 120).map((name, index) => [name, index % 2 === 0 ? ARM : {}]);
  const t = await useMachines({ "canary-1": {}, ...Object.fromEntries(prod) });
  const freezes = [{ from: "2027-01-01", to: "2027-01-17" }];
  const files = documents({ stages: STAGES, freezes });
  const planned = await t.plan(files);
  expect(kindsIn(planned)).toEqual(["prod architecture arm64 60"]);
  await t.home.apply(files);
  await t.world.runFor(3 * MINUTE);

  const reads = [vi.spyOn(t.home.home.store, "get"), vi.spyOn(t.home.home.store, "query")];
  const status = await t.api.status({ ...UPGRADE, summary: true });
  const count = reads.flatMap(({ mock }) => mock.calls).length;
  expect([count > 0, count < 20]).toEqual([true, true]);
  expect(status).toMatchObject({ coverage: planned.coverage, waiting: { until: "2027-01-18T00:00:00.000Z" } });
  expect((await t.statusAfter(5 * MINUTE)).analysedAt).toBe(status.analysedAt);

  await t.home.apply(documents({ freezes }));
  expect(await t.status()).toMatchObject({ coverage: undefined, analysedAt: undefined });
  expect(await t.statusAfter(3 * MINUTE)).toMatchObject({ coverage: undefined, analysedAt: expect.any(String) });
});

it("a stored analysis loses what failures share when they change, and any time that has passed", () => {
  const { upgrade, rollout, now } = aContext();
  const counted = (counts: Counts, after = 0) => ({
    upgrade,
    rollout,
    now: now + after,
    stateCounts: new Map([["all", counts]]),
  });
  const then = { failed: 2, waiting: 9998 };
  const findings = { commonToFailures: [], estimatedEndAt: now + 30 * MINUTE, warnings: [] };
  const stored = { upgrade: "up", rollout: 1, at: now, observed: observedIn(counted(then)), findings, openings: [] };
  const moved = { failed: 2, waiting: 9997, succeeded: 1 };
  expect(whatHolds(counted(moved), stored).findings).toEqual(findings);
  expect(whatHolds(counted({ failed: 1, waiting: 9999 }, 31 * MINUTE), stored).findings).toEqual({ warnings: [] });
  const cases = [
    counted(moved, 9 * MINUTE),
    counted(moved, 10 * MINUTE),
    counted(then, 29 * MINUTE),
    counted(then, 30 * MINUTE),
  ];
  expect(cases.map((each) => isAnalysisDue(each, stored))).toEqual([false, true, false, true]);
  expect(isAnalysisDue(counted({ failed: 3, waiting: 9997 }), stored)).toBe(true);
});
