import { REASONS } from "../../shared/model/reasons.ts";
import { AGENT_FAULTS } from "./agents/faults.ts";
import { BAD_RELEASES } from "./faults/bad-releases.ts";
import { CALL_FAULTS, type Counts, countIn } from "./faults/call-faults.ts";
import { CLUSTER_FAULTS } from "./faults/cluster-faults.ts";
import { EXCEPTIONS } from "./faults/exceptions.ts";
import { GOING_BACK_FAULTS } from "./faults/going-back.ts";
import { USER_FAULTS } from "./faults/user-faults.ts";
import { HOOK_FAULTS } from "./hooks.ts";
import { TIMED_FAULTS } from "./scenario.ts";
import { type Options, type Result, simulate } from "./simulate.ts";

export const FAULTS = [
  ...Object.keys(CALL_FAULTS),
  ...TIMED_FAULTS,
  ...[CLUSTER_FAULTS, USER_FAULTS, BAD_RELEASES].flatMap(Object.keys),
];
const SHORT_TRACE = 30;
const PAIRS_OF_COLUMNS = 4;

const figure = (amount: number): string => amount.toLocaleString("en");

/** The result of many seeds. Faults and reasons are counted by the seeds that reached them. */
export interface Summary {
  totals: Counts;
  faults: Counts;
  reasons: Counts;
  failed: number[];
}

export function sumOf(summaries: Summary[]): Summary {
  const sum: Summary = { totals: {}, faults: {}, reasons: {}, failed: summaries.flatMap(({ failed }) => failed) };
  for (const part of ["totals", "faults", "reasons"] as const) {
    for (const [name, amount] of summaries.flatMap((each) => Object.entries(each[part])))
      countIn(sum[part], name, amount);
  }
  return sum;
}

export function verdictOf({ seed, violations }: Result): string {
  if (violations.length === 0) return `Seed ${seed} kept every promise.`;
  return violations
    .slice(0, 3)
    .map(({ promise, message }) => `Seed ${seed} broke ${promise}: ${message}`)
    .join("\n");
}

/** Runs the seed again, this time with its trace. */
async function failureOf(seed: number, options: Options): Promise<string> {
  const result = await simulate(seed, { ...options, trace: true });
  const lines = result.trace.filter(({ detail }) => !detail).slice(-SHORT_TRACE);
  const whole = `  For all of it: npm run simulate -- ${options.agents ? "--agents " : ""}${options.theme ? `--theme ${options.theme} ` : ""}--seed ${seed}`;
  return [verdictOf(result), ...lines.map(({ text }) => `  ${text.slice(0, 200)}`), whole].join("\n");
}

export async function runSeeds(
  seeds: number[],
  onFailure: (text: string) => void,
  options: Options = {},
): Promise<Summary> {
  const summary = sumOf([]);
  const before = process.cpuUsage();
  for (const seed of seeds) {
    const {
      violations,
      faults,
      reasons,
      seed: _seed,
      trace: _trace,
      ...totals
    } = await simulate(seed, options).catch((cause) => {
      throw new Error(`The simulation itself failed at seed ${seed}`, { cause });
    });
    for (const [name, amount] of Object.entries({ seeds: 1, ...totals })) countIn(summary.totals, name, amount);
    for (const name of Object.keys(faults)) countIn(summary.faults, name);
    for (const name of Object.keys(reasons)) countIn(summary.reasons, name);
    if (violations.length === 0) continue;
    summary.failed.push(seed);
    onFailure(await failureOf(seed, options));
  }
  const { user, system } = process.cpuUsage(before);
  summary.totals.cpuMs = (user + system) / 1000;
  return summary;
}

/** A Markdown table: the most often reached first, down one column and then the next. */
function reachOf(title: string, names: readonly string[], counts: Counts): string[] {
  const reached = names.filter((name) => counts[name]).sort((a, b) => counts[b] - counts[a]);
  const height = Math.ceil(reached.length / PAIRS_OF_COLUMNS);
  const columns = Array.from({ length: PAIRS_OF_COLUMNS }, (_, pair) =>
    reached.slice(pair * height, (pair + 1) * height),
  )
    .flatMap((part) => [
      [title, ...part],
      ["Seeds", ...part.map((name) => figure(counts[name]))],
    ])
    .map(([head, ...cells]) => {
      const width = Math.max(head.length, ...cells.map(({ length }) => length));
      return [head, "-".repeat(width), ...cells, ""].map((cell) => cell.padEnd(width));
    });
  const rows = Array.from({ length: height + 2 }, (_, row) => columns.map((cells) => cells[row] ?? cells.at(-1)));
  const never = names.filter((name) => !counts[name]);
  return [...rows.map((cells) => `| ${cells.join(" | ")} |`), "", `Never reached: ${never.join(", ") || "none"}.`, ""];
}

export function reportOf({ totals, faults, reasons, failed }: Summary, { agents, theme }: Options = {}): string {
  const { seeds, steps, upgrades, reverts, rollbacks, patches, reboots, cpuMs } = totals;
  const ofTheme =
    { "going-back": GOING_BACK_FAULTS, exceptions: Object.keys(EXCEPTIONS), hooks: HOOK_FAULTS }[theme] ?? [];
  const possible = [...FAULTS, ...(agents ? AGENT_FAULTS : []), ...ofTheme];
  return [
    ...reachOf("Fault", possible, faults),
    ...reachOf("Reason code", REASONS, reasons),
    `${figure(seeds)} seeds, ${figure(steps)} steps, ${figure(upgrades)} node upgrades, ${Math.round(cpuMs / seeds)} ms of CPU a seed.`,
    ...(theme === "going-back" ? [`${figure(reverts)} reverts, ${figure(rollbacks)} Jobs that took a node back.`] : []),
    ...(theme === "os" ? [`${figure(patches)} nodes patched, ${figure(reboots)} reboots.`] : []),
    failed.length === 0 ? "Every seed kept every promise." : `Failed: ${failed.toSorted((a, b) => a - b).join(" ")}`,
  ].join("\n");
}
