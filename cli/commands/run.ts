import { setTimeout as sleep } from "node:timers/promises";
import type { Api, ImportInput } from "../../shared/model/api/operations.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { chunksOf } from "../../shared/model/chunks.ts";
import type { Message } from "../../shared/model/messages.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { listOf } from "../../shared/model/wording.ts";
import { EXIT } from "../exit-codes.ts";
import type { Home } from "../home/home.ts";
import { type HomeLock, lockHolder, tryLock } from "../home/lock.ts";
import { type ReadResources, readResources } from "../input/read-resources.ts";
import { say, warn } from "../output/messages.ts";
import { type Format, printStatuses } from "../output/statuses.ts";
import { REAL_WORLD } from "../runner/pipeline.ts";
import { type Session, type Whereabouts, withSession } from "../session.ts";
import { exitCodeOf, type Followed, Follower } from "../watch/follow.ts";
import { type Work, workHere } from "../watch/work-here.ts";
import { deadlineOf } from "./deadline.ts";
import { type ClusterFlags, namedClusters } from "./named-clusters.ts";
import { located, withUpgrade } from "./resources.ts";

const LOCK_POLL_MS = 200;
const IMPORTS_AT_ONCE = 32;

export interface RunOptions extends Whereabouts, ClusterFlags {
  file: string[];
  set: string[];
  timeout?: string;
  output?: Format;
}

/** Another `run` is waited for, since this one's files would replace its own. A `serve` does the work for both. */
async function takeTurn(home: Home, deadline = Infinity): Promise<HomeLock | "served" | "timed-out"> {
  for (let told = false; Date.now() < deadline || !told; await sleep(LOCK_POLL_MS)) {
    const lock = tryLock(home.path, "run");
    if (lock) return lock;
    const holder = lockHolder(home.path);
    if (holder?.command === "serve") return "served";
    if (!told)
      say(
        `Another fleetroll${holder ? ` (${holder.command}, process ${holder.pid})` : ""} is working in ${home.path}. Waiting for it to end.`,
      );
    told = true;
  }
  return "timed-out";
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
  for (const chunk of chunksOf(clusters ?? [], IMPORTS_AT_ONCE)) {
    for (const { cluster, warnings } of await Promise.all(chunk.map(api.importCluster))) {
      names.push(cluster.metadata.name);
      warn(...warnings);
    }
  }
  const scope = clusters && names;
  const { notes, warnings } = await located(input, api.apply({ resources, run: { clusters: scope } }));
  say(...notes);
  warn(...warnings);
  return scope;
}

function wanted(upgrades: string[], scope: string[] | undefined): (message: Message) => boolean {
  const clusters = scope && new Set(scope);
  return (message) =>
    (!("upgrade" in message) || upgrades.includes(message.upgrade)) &&
    (!("cluster" in message) || (clusters?.has(message.cluster) ?? true));
}

function midStep(statuses: Status[]): string[] {
  const resting = ["Pending", "Succeeded", "Failed", "Skipped"];
  return statuses.flatMap(({ clusters }) =>
    clusters.flatMap(({ name, nodes }) =>
      nodes.flatMap((node) => (resting.includes(node.phase) ? [] : `${name}/${node.name} (${node.phase})`)),
    ),
  );
}

function howToResume({ how, statuses }: Followed, workedHere: boolean): string[] {
  const stopped = how === "interrupted" ? "Interrupted." : "The timeout has run out.";
  const upgrade = statuses.find(({ ended }) => !ended)?.upgrade;
  if (!workedHere)
    return [`${stopped} The rollout goes on without this command. To follow it: fleetroll status ${upgrade} --watch`];
  const nodes = midStep(statuses);
  if (nodes.length === 0) return [`${stopped} No node is mid-step. To resume, run the same command again.`];
  return [
    `${stopped} Mid-step: ${listOf(nodes, 20)}. A Job that has started goes on, and a cordon stays.`,
    `To resume, run the same command again. To give the nodes back instead: fleetroll abort ${upgrade}`,
  ];
}

async function runIn(
  { api, home }: Session,
  start: () => Promise<string[] | undefined>,
  upgrades: string[],
  deadline: number | undefined,
  format: Format,
): Promise<number> {
  const turn = home ? await takeTurn(home, deadline) : "served";
  if (turn === "timed-out") {
    say("The timeout has run out, and nothing was applied.");
    return EXIT.timedOut;
  }
  let lock = turn === "served" ? undefined : turn;
  let work: Work | undefined;
  let followed: Followed | undefined;
  try {
    const wants = wanted(upgrades, await start());
    const follower = new Follower();
    const beforeLook = (): boolean => {
      // If the `serve` that was doing the work ends, this process goes on with it.
      lock ??= home && lockHolder(home.path) === undefined ? tryLock(home.path, "run") : undefined;
      work ??= home && lock && workHere(home, REAL_WORLD, follower, wants);
      return work !== undefined;
    };
    followed = await follower.follow(api, { upgrades, deadline, beforeLook });
  } finally {
    await work?.end(followed?.how);
    lock?.release();
  }
  await printStatuses(followed.statuses, format);
  if (followed.how !== "ended") say(...howToResume(followed, work !== undefined));
  return exitCodeOf(followed);
}

export async function run(options: RunOptions): Promise<number> {
  const deadline = deadlineOf(options.timeout);
  const input = await readResources({ files: options.file, set: options.set });
  warn(...input.warnings);
  const resources = withUpgrade(input.resources);
  const upgrades = resources.filter(({ kind }) => kind === "Upgrade").map(({ metadata }) => metadata.name);
  const clusters = await namedClusters(options);
  return withSession(options, clusters ? "create" : "existing", (session) =>
    runIn(session, () => importAndApply(session.api, input, resources, clusters), upgrades, deadline, options.output),
  );
}
