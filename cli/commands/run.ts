import type { Api, ImportInput } from "../../shared/model/api/operations.ts";
import { SECOND } from "../../shared/model/clock.ts";
import { CALL_DEADLINE_MS } from "../../shared/model/cluster-link.ts";
import { UserError } from "../../shared/model/errors.ts";
import { inParallel } from "../../shared/model/in-parallel.ts";
import type { Message } from "../../shared/model/messages.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { EXIT } from "../exit-codes.ts";
import { lockHolder, tryLock } from "../home/lock.ts";
import type { ReadResources } from "../input/read-resources.ts";
import { say, warn } from "../output/messages.ts";
import { howToResume, leftMidStep, stoppedText } from "../output/resume-text.ts";
import { type Format, printStatuses } from "../output/statuses.ts";
import { REAL_WORLD } from "../runner/pipeline.ts";
import { takeTurn } from "../runner/take-turn.ts";
import { type Session, type Whereabouts, withSession } from "../session.ts";
import { exitCodeOf, type Followed, Follower } from "../watch/follow.ts";
import { FIRST_ANSWER_MS, inTime } from "../watch/in-time.ts";
import { type Work, workHere } from "../watch/work-here.ts";
import { deadlineOf } from "./deadline.ts";
import { type ClusterFlags, namedClusters } from "./named-clusters.ts";
import { located, readWork, type WorkFlags } from "./resources.ts";

const IMPORTS_AT_ONCE = 32;
/** However short the timeout, the pipeline gets this long to find out why it waits. */
const FIRST_LOOK_MS = SECOND;
const NOT_STARTED =
  "The timeout has run out before the pipeline answered, and the rollout may have started or not. To go on, run the same command again.";

export interface RunOptions extends Whereabouts, ClusterFlags, WorkFlags {
  timeout?: string;
  output?: Format;
}

/** This `run` takes its Upgrades away from the clusters that it does not name, which must not leave a cordon unsaid. */
async function abandonedBy(api: Api, upgrades: string[], scope: string[]): Promise<string[]> {
  const known = await Promise.all(upgrades.map((name) => api.status({ upgrade: name }).catch(unlessNotFound)));
  return leftMidStep(known.flat(), scope);
}

function unlessNotFound(error: unknown): [] {
  if (error instanceof UserError && error.code === "not-found") return [];
  throw error;
}

function upgradesIn(resources: Resource[]): string[] {
  return resources.filter(({ kind }) => kind === "Upgrade").map(({ metadata }) => metadata.name);
}

async function importAndApply(
  api: Api,
  input: ReadResources,
  resources: Resource[],
  clusters: ImportInput[] | undefined,
): Promise<string[] | undefined> {
  // Nothing is imported for files that cannot be applied.
  await located(input, api.apply({ resources: resources.filter(({ kind }) => kind !== "Cluster"), dryRun: true }));
  const names: string[] = [];
  await inParallel([...(clusters ?? []).entries()], IMPORTS_AT_ONCE, async ([index, given]) => {
    const { cluster, warnings } = await api.importCluster(given);
    names[index] = cluster.metadata.name;
    warn(...warnings, ...(cluster.status.message ? [`${cluster.metadata.name}: ${cluster.status.message}`] : []));
  });
  const scope = clusters && names;
  const abandoned = scope ? await abandonedBy(api, upgradesIn(resources), scope) : [];
  const { notes, warnings } = await located(input, api.apply({ resources, run: { clusters: scope } }));
  say(...notes);
  warn(...warnings, ...abandoned);
  return scope;
}

function wanted(upgrades: string[], scope: string[] | undefined): (message: Message) => boolean {
  const clusters = scope && new Set(scope);
  return (message) =>
    (!("upgrade" in message) || upgrades.includes(message.upgrade)) &&
    (!("cluster" in message) || message.cluster === undefined || (clusters?.has(message.cluster) ?? true));
}

async function runIn(
  { api, home, metered }: Session,
  start: () => Promise<string[] | undefined>,
  upgrades: string[],
  deadline: number | undefined,
  format: Format,
): Promise<number> {
  const turn = home ? await takeTurn(home, deadline) : "served";
  if (turn === "timed-out" || turn === "interrupted") {
    say(`${stoppedText(turn)} Nothing was applied.`);
    return turn === "timed-out" ? EXIT.timedOut : EXIT.interrupted;
  }
  let lock = turn === "served" ? undefined : turn;
  let work: Work | undefined;
  let followed: Followed | undefined;
  try {
    // A home cannot fall silent as a server can, and its calls to clusters have their own limit.
    const leastMs = home ? CALL_DEADLINE_MS : FIRST_ANSWER_MS;
    const wants = wanted(upgrades, await inTime(start, { deadline, leastMs, ifLate: NOT_STARTED }));
    const follower = new Follower();
    const beforeLook = (): boolean => {
      // If the `serve` that was doing the work ends, this process goes on with it.
      lock ??= home && lockHolder(home.path) === undefined ? tryLock(home.path, "run") : undefined;
      work ??= home && lock && workHere(home, REAL_WORLD, follower, wants);
      return work !== undefined;
    };
    followed = await follower.follow(api, {
      upgrades,
      deadline: deadline && Math.max(deadline, Date.now() + FIRST_LOOK_MS),
      metered,
      beforeLook,
    });
  } finally {
    await work?.end(followed?.how);
    lock?.release();
  }
  await printStatuses(followed.statuses, format);
  if (followed.how !== "ended") say(...howToResume(followed.how, followed.statuses, work !== undefined));
  return exitCodeOf(followed);
}

export async function run(options: RunOptions): Promise<number> {
  const deadline = deadlineOf(options.timeout);
  const { input, resources } = await readWork(options);
  const upgrades = upgradesIn(resources);
  const clusters = await namedClusters(options, deadline);
  return withSession(options, clusters ? "create" : "existing", (session) =>
    runIn(session, () => importAndApply(session.api, input, resources, clusters), upgrades, deadline, options.output),
  );
}
