import pMap from "p-map";
import type { Home } from "../../runtime/embedded/home/home.ts";
import { type HomeLock, lockHolder, tryLock } from "../../runtime/embedded/home/lock.ts";
import { Sleeper } from "../../runtime/embedded/sleeper.ts";
import type { Api, ImportInput } from "../../shared/model/api/operations.ts";
import type { ClusterStatus, Status } from "../../shared/model/api/views.ts";
import { CALL_DEADLINE_MS } from "../../shared/model/cluster-client.ts";
import type { Message } from "../../shared/model/messages.ts";
import { slotPool } from "../../shared/model/records/rollout.ts";
import { listOf } from "../../shared/text/wording.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { parseTimeout } from "../arguments.ts";
import { EXIT } from "../exit.ts";
import { type Format, say, warn } from "../output/print.ts";
import { isMidStep, printStatuses } from "../output/status.ts";
import {
  type ClusterFlags,
  loadClusters,
  type RunInput,
  type RunInputFlags,
  readRunInput,
  withLocations,
} from "../run-input.ts";
import { listAll, type PipelineFlags, REAL_WORLD, type Session, withSession } from "../session.ts";
import { type LocalRunner, startLocalRunner } from "../watch/local-runner.ts";
import { callWithTimeout, exitCodeFor, FIRST_ANSWER_MS, RolloutWatcher, type WatchResult } from "../watch/watcher.ts";

const LOCK_POLL_MS = 200;
const MAX_NAMED = 20;
const IMPORTS_AT_ONCE = 32;
/** However short the timeout, the pipeline gets this long to find out why it waits. */
const FIRST_STATUS_MS = SECOND;
const NOT_STARTED =
  "The timeout has run out before the pipeline answered, and the rollout may or may not have started. To continue, run the same command again.";

export interface RunOptions extends PipelineFlags, ClusterFlags, RunInputFlags {
  timeout?: string;
}

type LockResult = HomeLock | "served" | "timed-out" | "interrupted";

/** Waits for another `run`, whose files this one would replace. With a `serve`, no lock is needed: it does the work. */
async function waitForLock({ path }: Home, deadline = Infinity): Promise<LockResult> {
  const sleeper = new Sleeper();
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = true;
    sleeper.wake();
  };
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    for (let first = true; !interrupted; first = false) {
      const lock = tryLock(path, "run");
      if (lock) return lock;
      const holder = lockHolder(path);
      if (holder?.command === "serve") return "served";
      const which = holder ? ` (${holder.command}, process ${holder.pid})` : "";
      if (first) say(`Another fleetroll${which} is working in ${path}. Waiting for it to end.`);
      if (Date.now() >= deadline) return "timed-out";
      await sleeper.sleep(LOCK_POLL_MS);
    }
    return "interrupted";
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}

type Stop = "interrupted" | "timed-out";

function nodesMidStep(clusters: ClusterStatus[]): string[] {
  return clusters.flatMap(({ name, nodes }) =>
    nodes.filter(isMidStep).map((node) => `${name}/${node.name} (${node.phase})`),
  );
}

function formatStop(outcome: Stop): string {
  return outcome === "interrupted" ? "Interrupted." : "The timeout has run out.";
}

function resumeHints(outcome: Stop, statuses: Status[], ranLocally: boolean): string[] {
  const stopped = formatStop(outcome);
  const unfinished = statuses.filter(({ ended }) => !ended);
  if (!ranLocally) {
    const commands = unfinished.map(({ upgrade }) => `fleetroll status ${upgrade} --watch`);
    return [`${stopped} The rollout continues without this command. To follow it: ${commands.join("; ")}`];
  }
  const busy = unfinished.filter(({ clusters }) => nodesMidStep(clusters).length > 0);
  if (busy.length === 0) return [`${stopped} No node is mid-step. To resume, run the same command again.`];
  const nodes = nodesMidStep(busy.flatMap(({ clusters }) => clusters));
  const aborts = busy.map(({ upgrade }) => `fleetroll abort ${upgrade}`);
  return [
    `${stopped} Mid-step: ${listOf(nodes, MAX_NAMED)}. A Job that has started keeps running, and a cordon stays.`,
    `To resume, run the same command again. To uncordon the nodes instead, unless their upgrade has started: ${aborts.join("; ")}`,
  ];
}

/** What was stored: the names that the Upgrades were given, and those of the clusters. */
interface Started {
  upgrades: string[];
  scope: string[] | undefined;
}

/** This command does not resume earlier runs, so it reports the nodes that they may have left cordoned. */
async function earlierRunWarnings(api: Api, scope: string[]): Promise<string[]> {
  const upgrades = await listAll((after) => api.listUpgrades({ after }));
  const runs = upgrades.filter(({ status }) => status.clusters && status.phase !== "Succeeded");
  const statuses = await Promise.all(runs.map(({ metadata }) => api.status({ upgrade: metadata.name })));
  const nodes = nodesMidStep(statuses.flatMap(({ clusters }) => clusters).filter(({ name }) => !scope.includes(name)));
  if (nodes.length === 0) return [];
  return [
    `An earlier run left ${listOf(nodes, MAX_NAMED)} mid-step, and perhaps cordoned. This one changes nothing there. To finish it, repeat that run afterwards.`,
  ];
}

async function importAndApply(
  api: Api,
  { input, resources, ignore }: RunInput,
  clusters: ImportInput[] | undefined,
  runsLocally: boolean,
): Promise<Started> {
  // No credential is stored for files that cannot be applied.
  await withLocations(input, api.apply({ resources, run: { clusters: [] }, dryRun: true }));
  const importOne = async (given: ImportInput): Promise<string> => {
    const { cluster, warnings } = await api.importCluster(given);
    warn(...warnings, ...(cluster.status.message ? [`${cluster.metadata.name}: ${cluster.status.message}`] : []));
    return cluster.metadata.name;
  };
  const scope = clusters && (await pMap(clusters, importOne, { concurrency: IMPORTS_AT_ONCE }));
  const abandoned = scope && runsLocally ? await earlierRunWarnings(api, scope) : [];
  const run = { clusters: scope, ignore };
  const { items, notes, warnings } = await withLocations(input, api.apply({ resources, run }));
  say(...notes);
  warn(...warnings, ...abandoned);
  return { upgrades: items.filter(({ kind }) => kind === "Upgrade").map(({ name }) => name), scope };
}

function messageFilter({ upgrades, scope }: Started): (message: Message) => boolean {
  const clusters = scope && new Set(scope);
  return (message) =>
    (!("upgrade" in message) || upgrades.includes(message.upgrade)) &&
    (!("cluster" in message) || message.cluster === undefined || (clusters?.has(message.cluster) ?? true)) &&
    (message.type !== "observe-cluster" || (message.fromRun ?? false) === (scope !== undefined));
}

async function runInSession(
  { api, home, metered }: Session,
  start: (runsLocally: boolean) => Promise<Started>,
  deadline: number | undefined,
  format: Format,
): Promise<number> {
  const lockResult = home ? await waitForLock(home, deadline) : "served";
  if (lockResult === "timed-out" || lockResult === "interrupted") {
    say(`${formatStop(lockResult)} Nothing was applied.`);
    return lockResult === "timed-out" ? EXIT.timedOut : EXIT.interrupted;
  }
  let lock = lockResult === "served" ? undefined : lockResult;
  let runner: LocalRunner | undefined;
  let watched: WatchResult | undefined;
  try {
    // Unlike a server, a home cannot stop answering, and its calls to clusters have their own deadline.
    const minMs = home ? CALL_DEADLINE_MS : FIRST_ANSWER_MS;
    const started = await callWithTimeout(() => start(lock !== undefined), { deadline, minMs, message: NOT_STARTED });
    const { upgrades } = started;
    const wants = messageFilter(started);
    const watcher = new RolloutWatcher();
    const beforePoll = (): boolean => {
      // If the `serve` that was doing the work ends, this process takes over.
      lock ??= home && lockHolder(home.path) === undefined ? tryLock(home.path, "run") : undefined;
      runner ??= home && lock && startLocalRunner(home, REAL_WORLD, watcher, wants);
      return runner !== undefined;
    };
    const own = slotPool({ scope: started.scope && [...new Set(started.scope)].sort() });
    const runApi: Api = { ...api, status: (input) => api.status({ ...input, run: own }) };
    watched = await watcher.watch(runApi, {
      upgrades,
      deadline: deadline && Math.max(deadline, Date.now() + FIRST_STATUS_MS),
      metered,
      beforePoll,
    });
  } finally {
    await runner?.end(watched?.outcome);
    lock?.release();
  }
  await printStatuses(watched.statuses, format);
  if (watched.outcome !== "ended") say(...resumeHints(watched.outcome, watched.statuses, runner !== undefined));
  return exitCodeFor(watched);
}

export async function run(options: RunOptions): Promise<number> {
  const deadline = parseTimeout(options.timeout);
  const input = await readRunInput(options);
  const clusters = await loadClusters(options, deadline);
  return withSession(options, clusters ? "create" : "existing", (session) => {
    const start = (runsLocally: boolean): Promise<Started> => importAndApply(session.api, input, clusters, runsLocally);
    return runInSession(session, start, deadline, options.output);
  });
}
