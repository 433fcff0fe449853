import pMap from "p-map";
import { lockHolder, tryLock } from "../../runtime/embedded/home/lock.ts";
import type { Api, ImportInput } from "../../shared/model/api/operations.ts";
import { CALL_DEADLINE_MS } from "../../shared/model/cluster-client.ts";
import type { Message } from "../../shared/model/messages.ts";
import { slotPool } from "../../shared/model/records/rollout.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { allItems } from "../all-items.ts";
import { EXIT } from "../exit.ts";
import { say, warn } from "../output/messages.ts";
import { howToResume, leftMidStep, stoppedText } from "../output/resume-text.ts";
import { type Format, printStatuses } from "../output/statuses.ts";
import { REAL_WORLD } from "../real-world.ts";
import { type Session, type Whereabouts, withSession } from "../session.ts";
import { waitForLock } from "../wait-for-lock.ts";
import { exitCodeOf, type Followed, Follower } from "../watch/follow.ts";
import { FIRST_ANSWER_MS, inTime } from "../watch/in-time.ts";
import { type Work, workHere } from "../watch/work-here.ts";
import { deadlineOf } from "./deadline.ts";
import { type ClusterFlags, namedClusters } from "./named-clusters.ts";
import { type GivenWork, located, readWork, type WorkFlags } from "./resources.ts";

const IMPORTS_AT_ONCE = 32;
/** However short the timeout, the pipeline gets this long to find out why it waits. */
const FIRST_LOOK_MS = SECOND;
const NOT_STARTED =
  "The timeout has run out before the pipeline answered, and the rollout may have started or not. To go on, run the same command again.";

export interface RunOptions extends Whereabouts, ClusterFlags, WorkFlags {
  timeout?: string;
  output?: Format;
}

/** What was stored: the names that the Upgrades were given, and those of the clusters. */
interface Started {
  upgrades: string[];
  scope: string[] | undefined;
}

/** This command does no work for earlier runs, which must not leave a cordon unsaid. */
async function leftByEarlierRuns(api: Api, scope: string[]): Promise<string[]> {
  const upgrades = await allItems((after) => api.listUpgrades({ after }));
  const runs = upgrades.filter(({ status }) => status.clusters && status.phase !== "Succeeded");
  return leftMidStep(await Promise.all(runs.map(({ metadata }) => api.status({ upgrade: metadata.name }))), scope);
}

async function importAndApply(
  api: Api,
  { input, resources, ignore }: GivenWork,
  clusters: ImportInput[] | undefined,
  worksHere: boolean,
): Promise<Started> {
  // No credential is stored for files that cannot be applied.
  await located(input, api.apply({ resources, run: { clusters: [] }, dryRun: true }));
  const names: string[] = [];
  await pMap(
    [...(clusters ?? []).entries()],
    async ([index, given]) => {
      const { cluster, warnings } = await api.importCluster(given);
      names[index] = cluster.metadata.name;
      warn(...warnings, ...(cluster.status.message ? [`${cluster.metadata.name}: ${cluster.status.message}`] : []));
    },
    { concurrency: IMPORTS_AT_ONCE },
  );
  const scope = clusters && names;
  const abandoned = scope && worksHere ? await leftByEarlierRuns(api, scope) : [];
  const { items, notes, warnings } = await located(input, api.apply({ resources, run: { clusters: scope, ignore } }));
  say(...notes);
  warn(...warnings, ...abandoned);
  return { upgrades: items.filter(({ kind }) => kind === "Upgrade").map(({ name }) => name), scope };
}

function wanted({ upgrades, scope }: Started): (message: Message) => boolean {
  const clusters = scope && new Set(scope);
  return (message) =>
    (!("upgrade" in message) || upgrades.includes(message.upgrade)) &&
    (!("cluster" in message) || message.cluster === undefined || (clusters?.has(message.cluster) ?? true)) &&
    (message.type !== "observe-cluster" || (message.fromRun ?? false) === (scope !== undefined));
}

async function runIn(
  { api, home, metered }: Session,
  start: (worksHere: boolean) => Promise<Started>,
  deadline: number | undefined,
  format: Format,
): Promise<number> {
  const turn = home ? await waitForLock(home, deadline) : "served";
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
    const started = await inTime(() => start(lock !== undefined), { deadline, leastMs, ifLate: NOT_STARTED });
    const { upgrades } = started;
    const wants = wanted(started);
    const follower = new Follower();
    const beforeLook = (): boolean => {
      // If the `serve` that was doing the work ends, this process goes on with it.
      lock ??= home && lockHolder(home.path) === undefined ? tryLock(home.path, "run") : undefined;
      work ??= home && lock && workHere(home, REAL_WORLD, follower, wants);
      return work !== undefined;
    };
    const own = slotPool({ scope: started.scope && [...new Set(started.scope)].sort() });
    const ofThisRun: Api = { ...api, status: (input) => api.status({ ...input, run: own }) };
    followed = await follower.follow(ofThisRun, {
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
  const work = await readWork(options);
  const clusters = await namedClusters(options, deadline);
  return withSession(options, clusters ? "create" : "existing", (session) =>
    runIn(session, (worksHere) => importAndApply(session.api, work, clusters, worksHere), deadline, options.output),
  );
}
