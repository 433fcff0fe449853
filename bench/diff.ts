import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { stringify } from "yaml";
import { CLI_FILE } from "../test/support/cli.ts";
import { plan, upgrade } from "../test/support/documents.ts";
import { eventually } from "../test/support/eventually.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { measureNode, median } from "./measure.ts";
import { markdownTable, type Verdict, verdictTable } from "./report.ts";
import { startServe } from "./serve.ts";

const ZONES = ["Europe/Berlin", "Europe/London", "America/New_York", "America/Chicago", "Asia/Tokyo", "Asia/Kolkata"];
const SET = ["--prune", "--applyset", "fleet"];
const SETTING_UP_MS = 900_000;
const LIMITS = { seconds: 15, megabytes: 512 };
/** Twelve times the cost for ten times the clusters. */
const GROWTH = 1.2;

function nameOf(index: number): string {
  return `store-${String(index).padStart(5, "0")}`;
}

/** No two are alike, so that nothing is grouped in the output. The edit also moves one in ten out of the Calendar. */
function clusterDocument(index: number, edited: boolean): object {
  const labels = {
    kind: edited && index % 10 === 1 ? "outlet" : "store",
    ring: index % 100 === 0 ? "canary" : "production",
    region: `region-${index % 6}`,
    "example.com/cost-centre": `cc-${edited ? "b" : "a"}${index}`,
  };
  const annotations = { "example.com/address": `${index} High Street`, "example.com/owner": `team-${index % 40}` };
  const day = `2090-06-${String(1 + (index % 28)).padStart(2, "0")}`;
  const spec = {
    timeZone: ZONES[index % ZONES.length],
    windows: [{ start: `0${index % 4}:00`, duration: "4h" }],
    freezes: [{ name: "stocktake", from: day, to: day, reason: "The tills are counted" }],
  };
  return { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: nameOf(index), labels, annotations }, spec };
}

function writeFleet(clusters: number, edited: boolean): string {
  const folder = join(scratchFolder(), "fleet");
  const freezes = edited ? [] : [{ name: "holidays", from: "2020-01-01", to: "2090-01-01" }];
  const spec = { clusters: { matchLabels: { kind: "store" } }, freezes };
  const stages = [{ name: "canary", clusters: { matchLabels: { ring: "canary" } } }, { name: "production" }];
  const files = {
    calendar: [{ apiVersion: "fleetroll/v1", kind: "Calendar", metadata: { name: "retail" }, spec }],
    upgrade: [plan("k3s"), upgrade("k3s", ["k3s"], { stages })],
    clusters: Array.from({ length: clusters }, (_, index) => clusterDocument(index, edited)),
  };
  mkdirSync(folder);
  for (const [name, documents] of Object.entries(files))
    writeFileSync(join(folder, `${name}.yaml`), documents.map((each) => stringify(each)).join("---\n"));
  return folder;
}

/** Leaves a home whose clusters are imported, and in a rollout. They have agents that never call, so none is dialled. */
async function prepareHome(folder: string, clusters: number, files: string): Promise<string> {
  const serve = await startServe(undefined, folder);
  const names = Array.from({ length: clusters }, (_, index) => nameOf(index));
  await pMap(names, (name) => serve.ask("/v1/agents", { name }), { concurrency: 8 });
  await measureNode([CLI_FILE, "apply", "-f", files, ...SET, "--server", serve.origin], {
    FLEETROLL_TOKEN: serve.token,
  });
  await eventually(async () => {
    const { counts = {} } = JSON.parse(await serve.ask("/v1/upgrades/k3s/status?summary=true"));
    return Object.values<number>(counts).reduce((sum, each) => sum + each, 0) === clusters;
  }, SETTING_UP_MS);
  const { token } = JSON.parse(await serve.ask("/v1/tokens", { name: "pull-request", role: "viewer" }));
  await serve.stop();
  return token;
}

interface Figures {
  title: string;
  seconds: number;
  megabytes: number;
}

async function measureSize(clusters: number, rounds: number): Promise<{ figures: Figures[]; fileBytes: number }> {
  const [folder, unchanged, edited] = [scratchFolder(), writeFleet(clusters, false), writeFleet(clusters, true)];
  const viewer = await prepareHome(folder, clusters, unchanged);
  const lifts = `(2020-01-01 to 2090-01-01) on ${clusters} clusters`;

  async function measure(title: string, files: string, where: string[], env = {}): Promise<Figures> {
    const expected = files === edited ? [lifts, `${clusters + 1} to change.`] : ["No changes."];
    const runs = [];
    for (let round = 0; round < rounds; round++) {
      const run = await measureNode([CLI_FILE, "diff", "-f", files, ...SET, ...where], env);
      if (!expected.every((text) => run.output.includes(text)))
        throw new Error(`${title}:\n${run.output.slice(0, 2000)}`);
      runs.push(run);
    }
    const megabytes = Math.max(...runs.map((run) => run.megabytes));
    return { title, seconds: median(runs.map((run) => run.seconds)), megabytes };
  }

  const home = ["--home", join(folder, "home")];
  const figures = [
    await measure("A home, no change", unchanged, home),
    await measure("A home, all changed", edited, home),
  ];
  const serve = await startServe(undefined, folder);
  const remote = await measure("`serve`, all changed", edited, ["--server", serve.origin], { FLEETROLL_TOKEN: viewer });
  const { megabytes } = await serve.stop();
  figures.push({ ...remote, megabytes: Math.max(remote.megabytes, megabytes) });
  return { figures, fileBytes: statSync(join(edited, "clusters.yaml")).size };
}

/** The built `fleetroll diff`, from YAML files, for a tenth of `clusters` and for all of them. */
export async function diffReport(clusters: number, rounds: number): Promise<string> {
  const tenth = Math.ceil(clusters / 10);
  const [small, large] = [await measureSize(tenth, rounds), await measureSize(clusters, rounds)];
  const cells = ({ seconds, megabytes }: Figures): string => `${seconds.toFixed(1)} s, ${megabytes.toFixed(0)} MB`;
  const pairs = large.figures.map((figures, index) => ({ figures, before: small.figures[index] ?? figures }));
  const worst = (figure: (pair: (typeof pairs)[number]) => number): number => Math.max(...pairs.map(figure));
  const atMost = (measure: string, value: number, limit: number, unit: string): Verdict => ({
    measure,
    value: `${value.toFixed(1)} ${unit}`,
    target: `at most ${limit.toFixed(0)} ${unit}`,
    met: value <= limit,
  });
  const growth = (GROWTH * clusters) / tenth;
  return [
    `The Clusters' file has ${(large.fileBytes / 1e6).toFixed(1)} MB. Times are medians of ${rounds}, and memory is the highest; with \`serve\`, of either process. Load average: ${loadavg()[1]?.toFixed(1)}.`,
    markdownTable(
      ["diff", `${tenth} Clusters`, `${clusters} Clusters`],
      pairs.map(({ figures, before }) => [figures.title, cells(before), cells(figures)]),
    ),
    verdictTable([
      atMost(
        "The slowest",
        worst(({ figures }) => figures.seconds),
        LIMITS.seconds,
        "s",
      ),
      atMost(
        "The largest",
        worst(({ figures }) => figures.megabytes),
        LIMITS.megabytes,
        "MB",
      ),
      atMost(
        "Growth of time",
        worst(({ figures, before }) => figures.seconds / before.seconds),
        growth,
        "times",
      ),
      atMost(
        "Growth of memory",
        worst(({ figures, before }) => figures.megabytes / before.megabytes),
        growth,
        "times",
      ),
    ]),
  ].join("\n\n");
}
