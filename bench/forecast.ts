import { writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { stringify } from "yaml";
import { REAL_WORLD } from "../cli/session.ts";
import { apiFor } from "../functions/api/api.ts";
import { openHome } from "../runtime/embedded/home/home.ts";
import { createHandlerContext } from "../runtime/embedded/pipeline.ts";
import { joinRollout } from "../shared/engine/cluster-state.ts";
import { inventoryNodeOf, withChangedNodes } from "../shared/engine/inventory.ts";
import { forecastSchema } from "../shared/model/api/forecast.ts";
import type { NodeView } from "../shared/model/observations.ts";
import type { ClusterRecord } from "../shared/model/records/cluster-record.ts";
import { resourceSchema } from "../shared/model/resource.ts";
import { resolveTarget } from "../shared/resolve/resolve-target.ts";
import { putClusterRollout } from "../shared/state/cluster-rollouts.ts";
import { keys } from "../shared/state/keys.ts";
import { putInventoryNodes } from "../shared/state/node-inventory.ts";
import { CLUSTER, ROLLOUT } from "../shared/state/record-types.ts";
import { putRecord, type Transaction, transact } from "../shared/state/transaction.ts";
import { DAY, isoTime } from "../shared/time/clock.ts";
import { CLI_FILE } from "../test/support/cli.ts";
import { calendar, recipeUpgrade } from "../test/support/documents.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { measureNode, median } from "./measure.ts";
import { markdownTable, verdictTable } from "./report.ts";

const LIMITS = { seconds: 5, megabytes: 512 };
const ZONES = ["Europe/Berlin", "Europe/London", "America/New_York", "America/Chicago", "Asia/Tokyo", "Asia/Kolkata"];
const BUILDS = [
  ["k3s", "+k3s1"],
  ["k3s", "+k3s1"],
  ["rke2", "+rke2r1"],
  ["kubeadm", ""],
] as const;
const SIZES = [1, 1, 1, 2, 3, 3, 4, 5, 6, 9, 20];

function dayFromNow(days: number): string {
  return isoTime(Date.now() + days * DAY).slice(0, 10);
}

function nodeOf(cluster: string, index: number, server: boolean, kubeletVersion: string): NodeView {
  const name = `${cluster}-node-${index}`;
  const labels = {
    ...{ "kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux" },
    ...{ "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "example.com/rack": `r${index}` },
    ...(server && { "node-role.kubernetes.io/control-plane": "true" }),
  };
  const state = { ready: true, unschedulable: false, cordonedByOther: false };
  return { name, uid: name, resourceVersion: "1", annotations: {}, kubeletVersion, labels, ...state };
}

function ringOf(index: number): string {
  return index % 200 === 0 ? "canary" : index % 10 === 0 ? "early" : "production";
}

/** Of three distributions, two minors and eleven sizes, each with its own zone, window and stocktake. One in 97 is held. */
function putCluster(transaction: Transaction, index: number): void {
  const [name, now] = [`store-${String(index).padStart(5, "0")}`, Date.now()];
  const [distribution, build] = BUILDS[index % BUILDS.length] ?? BUILDS[0];
  const [version, size] = [
    `v1.${32 + (index % 3 === 0 ? 0 : 1)}.${index % 7}${build}`,
    SIZES[index % SIZES.length] ?? 1,
  ];
  const nodes = Array.from({ length: size }, (_, each) => nodeOf(name, each, each < (size > 4 ? 3 : 1), version));
  const inventory = withChangedNodes(
    { distribution, version, nodes: 0, kubelets: {}, at: now },
    [],
    nodes.map(inventoryNodeOf),
  );
  const stocktake = dayFromNow(1 + (index % 29));
  const spec = {
    timeZone: ZONES[index % ZONES.length],
    windows: [{ start: `0${index % 5}:00`, duration: "4h" }],
    freezes: [{ name: "stocktake", from: stocktake, to: stocktake }],
  };
  const hold = index % 97 === 1 ? { until: now + (index % 40) * DAY, by: "bench", at: now } : undefined;
  const labels = { ring: ringOf(index) };
  const cluster: ClusterRecord = {
    name,
    labels,
    spec,
    hold,
    server: name,
    credentialId: name,
    importedAt: now,
    inventory,
  };
  transaction.put(CLUSTER, cluster, undefined);
  putInventoryNodes(transaction, cluster, nodes, []);
  // As on a day in mid-rollout. Playing that many upgrades would take many minutes.
  const place = { upgrade: "up", cluster: name, rollout: 1, stage: ringOf(index), look: 0 };
  const why = { reason: "OutsideWindow", message: "Outside its window." } as const;
  const state =
    place.stage === "production" ? { standing: "blocked" as const, why } : { standing: "succeeded" as const };
  putClusterRollout(transaction, { ...joinRollout(place, now), ...state }, undefined);
}

function documents(version: string, concurrency: number): object[] {
  const stages = [
    { name: "canary", clusters: { matchLabels: { ring: "canary" } }, concurrency: 5, soak: "1d" },
    { name: "early", clusters: { matchLabels: { ring: "early" } }, concurrency: 20, soak: "2d" },
    { name: "production", concurrency },
  ];
  const freezes = [{ name: "sales", from: dayFromNow(10), to: dayFromNow(24) }];
  return [recipeUpgrade({ version, via: ["v1.33.9"] }, { stages }), calendar("retail", { freezes })];
}

async function prepareHome(clusters: number): Promise<string> {
  const home = await openHome(join(scratchFolder(), "home"), "create");
  const context = createHandlerContext(home, REAL_WORLD);
  const indexes = Array.from({ length: clusters }, (_, index) => index);
  await pMap(indexes, (index) => transact(context, (each) => putCluster(each, index)), { concurrency: 50 });
  await apiFor(context, "bench").apply({
    resources: documents("v1.34.7", 50).map((each) => resourceSchema.parse(each)),
  });
  await resolveTarget(context, { upgrade: "up" });
  const rollout = await context.table.get(ROLLOUT, keys.rollout("up", 1));
  if (!rollout) throw new Error("No rollout has started");
  const stages = ["canary", "early"].map((name) => ({ name, passedAt: rollout.createdAt, proved: true }));
  await putRecord(
    context,
    ROLLOUT,
    { ...rollout, phase: "Running", enrolling: undefined, worked: true, stages },
    rollout,
  );
  await home.close();
  return home.path;
}

/** The built `fleetroll forecast` on a home, with its search for what limits the pace. */
export async function forecastReport(clusters: number, rounds: number): Promise<string> {
  const home = await prepareHome(clusters);
  const fileOf = (version: string, concurrency: number): string[] => {
    const file = join(scratchFolder(), "upgrade.yaml");
    writeFileSync(
      file,
      documents(version, concurrency)
        .map((each) => stringify(each))
        .join("---\n"),
    );
    return ["-f", file];
  };
  const cases = {
    "A rollout under way, 50 clusters at a time": ["up"],
    "`-f`, a new version, 50 at a time": fileOf("v1.34.8", 50),
    "`-f`, a new version, 2 at a time": fileOf("v1.34.8", 2),
  };
  const rows: { title: string; seconds: number; megabytes: number; days: number }[] = [];
  for (const [title, words] of Object.entries(cases)) {
    const runs = [];
    for (let round = 0; round < rounds; round++)
      runs.push(await measureNode([CLI_FILE, "forecast", ...words, "--home", home, "-o", "json"]));
    const { end, stages, limits } = forecastSchema.parse(JSON.parse(runs[0]?.output.split("\n")[0] ?? ""));
    if (!end || limits.length === 0 || stages.reduce((sum, stage) => sum + stage.clusters, 0) !== clusters)
      throw new Error(`${title}:\n${runs[0]?.output}`);
    const [seconds, megabytes] = [
      median(runs.map((run) => run.seconds)),
      Math.max(...runs.map((run) => run.megabytes)),
    ];
    rows.push({ title, seconds, megabytes, days: (Date.parse(end) - Date.now()) / DAY });
  }
  const verdicts = (["seconds", "megabytes"] as const).map((figure) => {
    const [worst, unit] = [Math.max(...rows.map((row) => row[figure])), figure === "seconds" ? "s" : "MB"];
    const measure = figure === "seconds" ? "The slowest" : "The largest";
    return {
      measure,
      value: `${worst.toFixed(1)} ${unit}`,
      target: `at most ${LIMITS[figure]} ${unit}`,
      met: worst <= LIMITS[figure],
    };
  });
  return [
    `Times are medians of ${rounds}, start-up included, and memory is the highest. Load average: ${loadavg()[1]?.toFixed(1)}.`,
    markdownTable(
      [`forecast, ${clusters} clusters`, "Days forecast", "Time", "Memory"],
      rows.map(({ title, days, seconds, megabytes }) => [
        title,
        days.toFixed(0),
        `${seconds.toFixed(1)} s`,
        `${megabytes.toFixed(0)} MB`,
      ]),
    ),
    verdictTable(verdicts),
  ].join("\n\n");
}
