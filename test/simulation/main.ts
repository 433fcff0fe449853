import { fork } from "node:child_process";
import { parseArgs } from "node:util";
import { reportForecasts } from "./forecast.ts";
import { THEMES, type Theme } from "./generate-fleet.ts";
import { reportOf, runSeeds, type Summary, sumOf, verdictOf } from "./report.ts";
import { simulate } from "./simulate.ts";

const USAGE =
  "Usage: npm run simulate -- --seeds N [--from S] [--jobs N], or --seed S. Both take [--skew MS] [--agents] [--theme going-back|os|exceptions|hooks], or else [--forecast]";
const LEAST = { seed: 0, seeds: 1, from: 0, jobs: 1, skew: 0 };

function readFlags(): Partial<typeof LEAST> & { agents?: boolean; forecast?: boolean; theme?: Theme } {
  try {
    const options = Object.fromEntries(Object.keys(LEAST).map((name) => [name, { type: "string" }]));
    const { values } = parseArgs({
      options: { ...options, agents: { type: "boolean" }, forecast: { type: "boolean" }, theme: { type: "string" } },
    });
    const { agents, forecast, theme, ...numbers } = values;
    if (theme !== undefined && !THEMES.includes(theme))
      throw new Error(`--theme takes ${THEMES.join(" or ")}, not "${theme}".`);
    const flags = Object.entries(numbers).map(([name, text]) => {
      if (/^\d{1,9}$/.test(text) && Number(text) >= LEAST[name]) return [name, Number(text)];
      throw new Error(`--${name} takes a whole number from ${LEAST[name]}, of at most nine digits, not "${text}".`);
    });
    const given = Object.fromEntries(flags);
    if ("seed" in given === "seeds" in given) throw new Error("Give either --seeds or --seed.");
    return { ...given, agents, forecast, theme };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(1);
  }
}

function inAnotherProcess(from: number, seeds: number, skew: number | undefined): Promise<Summary> {
  const flags = ["--from", from, "--seeds", seeds, ...(skew === undefined ? [] : ["--skew", skew])];
  return new Promise((resolve, reject) => {
    fork(import.meta.filename, [
      ...flags.map(String),
      ...(agents ? ["--agents"] : []),
      ...(theme ? ["--theme", theme] : []),
    ])
      .on("message", resolve)
      .on("close", () => reject(new Error(`The process for the seeds from ${from} ended without a result`)));
  });
}

const { seed, seeds, from = 1, jobs = 1, skew, agents, forecast, theme } = readFlags();
if (forecast) {
  const chosen = seed === undefined ? Array.from({ length: seeds }, (_, index) => from + index) : [seed];
  process.exitCode = (await reportForecasts(chosen)) > 0 ? 1 : 0;
} else if (seed !== undefined) {
  const result = await simulate(seed, { trace: true, clockSkewMs: skew, agents, theme });
  console.log([...result.trace.map(({ text }) => text), verdictOf(result)].join("\n"));
  process.exitCode = result.violations.length > 0 ? 1 : 0;
} else {
  const share = Math.ceil(seeds / jobs);
  const others: Promise<Summary>[] = [];
  for (let done = share; done < seeds; done += share) {
    others.push(inAnotherProcess(from + done, Math.min(share, seeds - done), skew));
  }
  const own = Array.from({ length: share }, (_, index) => from + index);
  const summary = sumOf(
    await Promise.all([
      runSeeds(own, (text) => console.log(`${text}\n`), { clockSkewMs: skew, agents, theme }),
      ...others,
    ]),
  );
  if (process.send) process.send(summary, () => process.disconnect());
  else console.log(reportOf(summary, { agents, theme }));
  process.exitCode = summary.failed.length > 0 ? 1 : 0;
}
