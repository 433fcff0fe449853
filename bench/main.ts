// `npm run bench [-- PART... FLAG...]`. It exits with 1 when a target is missed. Sizes: `upgrades` takes --rounds;
// `workloads` --workload-nodes; `scale` --clusters, --nodes, --idle-seconds and --profile FOLDER; `dashboard`
// --clusters; `https` --in-flight and --job-seconds; `agents` --agents; `agent-memory` --idle-seconds; `notice`
// --notice-clusters, --idle-seconds and --wait-seconds; `large-fleet` --clusters and --busy-ms; `small-quota` --rounds.
// `diff` and `forecast` take --clusters and --rounds; `reports` --clusters.
// AGENT_NODE names the agents' Node, and FLEETROLL_TEST_CLI another build of the command to measure.

import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { CONTROL_PLANE, whatIsMissing } from "../test/support/binaries.ts";
import { type ControlPlane, startControlPlane } from "../test/support/control-plane.ts";
import { agentCostReport, agentMemoryReport, agentsReport } from "./agents/report.ts";
import { bundleRows } from "./aws/bundles.ts";
import { costReport } from "./aws/costs.ts";
import { dashboardReport } from "./dashboard.ts";
import { diffReport } from "./diff.ts";
import { forecastReport } from "./forecast.ts";
import { noticeReport } from "./https/notice.ts";
import { httpsReport } from "./https/rollout.ts";
import { median } from "./measure.ts";
import { largeFleetReport, smallQuotaReport } from "./model/report.ts";
import { isMissed, type Row, table } from "./report.ts";
import { reportsReport } from "./reports.ts";
import { scaleParts } from "./scale/parts.ts";
import { measureStartUp } from "./start-up.ts";
import { type Contender, measureUpgrade, type Size, type UpgradeFigures } from "./upgrade.ts";
import { workloadsReport } from "./workloads.ts";

const SMALL: Size = { nodes: 10, concurrency: 1 };
const LARGE: Size = { nodes: 100, concurrency: 10 };

function refuse(message: string): never {
  console.error(message);
  process.exit(1);
}

async function startUpRows(): Promise<Row[]> {
  const { node, help, validate } = await measureStartUp();
  const runs = [
    { measure: "--help", seconds: help, times: 3 },
    { measure: "validate", seconds: validate, times: 8 },
  ];
  return runs.map(({ measure, seconds, times }) => ({
    measure,
    unit: "ms",
    baseline: node * 1000,
    fleetroll: seconds * 1000,
    target: { limit: times * node * 1000, text: `at most ${times} times; is ${(seconds / node).toFixed(1)}` },
  }));
}

async function upgradeRows(cluster: ControlPlane, size: Size, rounds: number): Promise<Row[]> {
  const title = `${size.nodes} nodes, ${size.concurrency} at a time`;
  const runs: Record<Contender, UpgradeFigures[]> = { script: [], fleetroll: [] };
  for (let round = 1; round <= rounds; round++) {
    const contenders: Contender[] = round % 2 === 1 ? ["script", "fleetroll"] : ["fleetroll", "script"];
    for (const contender of contenders) {
      const figures = await measureUpgrade(cluster, contender, size);
      console.error(`${title}, round ${round} of ${rounds}: ${contender} took ${figures.seconds.toFixed(2)} s`);
      runs[contender].push(figures);
    }
  }

  function compare(figure: keyof UpgradeFigures, sumUp = median): Pick<Row, "baseline" | "fleetroll"> {
    const of = (contender: Contender): number => sumUp(runs[contender].map((run) => run[figure]));
    return { baseline: of("script"), fleetroll: of("fleetroll") };
  }

  const time = compare("seconds");
  return [
    { measure: `${title}: time`, unit: "s", ...time, target: { limit: time.baseline, text: "no slower" } },
    {
      measure: `${title}: API requests per node`,
      unit: "",
      ...compare("requestsPerNode"),
      target: size === LARGE ? { limit: 10, text: "at most 10" } : undefined,
    },
    {
      measure: `${title}: peak memory`,
      unit: "MB",
      ...compare("megabytes", (values) => Math.max(...values)),
      target: { limit: 200, text: "at most 200 MB" },
    },
  ];
}

function report(baselineName: string, rows: Row[]): string {
  if (rows.some(isMissed)) process.exitCode = 1;
  return table(baselineName, rows);
}

async function upgradeReport(rounds: number): Promise<string> {
  const upgrades: Row[] = [];
  const cluster = await startControlPlane();
  try {
    // Unmeasured, so that neither contender meets controllers that are still starting.
    await measureUpgrade(cluster, "script", { nodes: 10, concurrency: 10 });
    for (const size of [SMALL, LARGE]) upgrades.push(...(await upgradeRows(cluster, size, rounds)));
  } finally {
    await cluster.stop();
  }
  const note = `Medians of ${rounds}, start-up included; memory is the highest. Every node was upgraded and uncordoned.`;
  return `${note}\n\n${report("Bare script", upgrades)}`;
}

const { values, positionals } = parseArgs({
  options: {
    rounds: { type: "string", default: "3" },
    clusters: { type: "string", default: "100,1000,10000" },
    nodes: { type: "string", default: "500,5000" },
    "workload-nodes": { type: "string", default: "50,500" },
    "idle-seconds": { type: "string", default: "180" },
    agents: { type: "string", default: "5000" },
    "notice-clusters": { type: "string", default: "1000,10000" },
    "wait-seconds": { type: "string" },
    "busy-ms": { type: "string", default: "5,10,20" },
    profile: { type: "string" },
    "in-flight": { type: "string", default: "500" },
    "job-seconds": { type: "string", default: "10" },
  },
  allowPositionals: true,
});

function wholeNumber(flag: string, text: string): number {
  const number = Number(text);
  return Number.isInteger(number) && number >= 1 ? number : refuse(`--${flag} takes a whole number, 1 or more.`);
}

function sizes(flag: "clusters" | "nodes" | "workload-nodes" | "notice-clusters" | "busy-ms"): number[] {
  const given = values[flag].split(",").map((text) => wholeNumber(flag, text));
  return given.sort((a, b) => a - b);
}

/** `scale` stands for every part whose name begins with `scale-`. */
function covers(word: string, part: string): boolean {
  return word === part || (word === "scale" && part.startsWith("scale-"));
}

function isChosen(part: string): boolean {
  return positionals.length === 0 || positionals.some((word) => covers(word, part));
}

const rounds = wholeNumber("rounds", values.rounds);

// Start-up and loading come first: the control plane would compete for the cores.
const PARTS: Record<string, () => Promise<string>> = {
  "start-up": async () => report("node -e 0", await startUpRows()),
  bundles: async () => report("node -e 0", await bundleRows()),
  upgrades: () => upgradeReport(rounds),
  workloads: () => workloadsReport(sizes("workload-nodes")),
  costs: costReport,
  agents: () => agentsReport(wholeNumber("agents", values.agents)),
  "agent-memory": () => agentMemoryReport(wholeNumber("idle-seconds", values["idle-seconds"])),
  "agent-costs": agentCostReport,
  dashboard: () => dashboardReport(Math.max(...sizes("clusters"))),
  diff: () => diffReport(Math.max(...sizes("clusters")), rounds),
  reports: () => reportsReport(Math.max(...sizes("clusters"))),
  forecast: () => forecastReport(Math.max(...sizes("clusters")), rounds),
  https: () =>
    httpsReport(wholeNumber("in-flight", values["in-flight"]), wholeNumber("job-seconds", values["job-seconds"])),
  notice: () =>
    noticeReport({
      clusters: sizes("notice-clusters"),
      idleSeconds: wholeNumber("idle-seconds", values["idle-seconds"]),
      waitSeconds:
        values["wait-seconds"] === undefined ? undefined : wholeNumber("wait-seconds", values["wait-seconds"]),
    }),
  "large-fleet": () => largeFleetReport(Math.max(...sizes("clusters")), sizes("busy-ms")),
  "small-quota": () => smallQuotaReport(rounds),
  ...scaleParts({
    clusters: sizes("clusters"),
    nodes: sizes("nodes"),
    idleSeconds: isChosen("scale-idle") ? wholeNumber("idle-seconds", values["idle-seconds"]) : undefined,
    profile: values.profile,
  }),
};
const chosen = Object.keys(PARTS).filter(isChosen);

if (positionals.some((word) => !chosen.some((part) => covers(word, part))))
  refuse(`The parts are ${Object.keys(PARTS).join(", ")}.`);
const needsCluster = ["upgrades", "workloads", "agents", "agent-memory"].some((part) => chosen.includes(part));
const missing = needsCluster ? whatIsMissing(...CONTROL_PLANE) : undefined;
if (missing) refuse(missing);

console.log(`Node ${process.version} on ${availableParallelism()} cores of ${cpus()[0]?.model}.`);
for (const name of chosen) console.log(`\n${await PARTS[name]()}`);
