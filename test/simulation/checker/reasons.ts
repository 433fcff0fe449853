import { namesShortWorkload } from "./false-alarms.ts";
import { type Calendars, isFrozen, isOutsideWindow } from "./hours.ts";
import type { Ledger } from "./ledger.ts";
import { runsApiServer } from "./nodes.ts";
import { asTag, millis, minorOf, selects } from "./notation.ts";
import { type Orders, stageOf, stagesOf } from "./orders.ts";
import type { ClusterStatus, Explained, NodeStatus, NodeView, Plan, Reason, Status, UpgradeSpec } from "./product.d.ts";
import type { Registers } from "./registers.ts";
import { RECHECK_MS } from "./tolerances.ts";

// Whether a reason for waiting is true of the world, once the faults have stopped.

export interface World {
  pipeline: string;
  orders: Orders;
  fleet: Ledger[];
  channels: Registers<string>;
  now: number;
}

/** One wait, with one of the forms that its Upgrade may have. */
export interface Claim extends World {
  status: Status;
  spec: UpgradeSpec;
  wait: Explained;
  stage?: string;
  cluster?: ClusterStatus;
  node?: NodeStatus;
}

type OfUpgrade = (claim: Claim) => boolean;
type OfCluster = (claim: Claim, ledger: Ledger) => boolean;

/** A rollout or a stage repeats the reason of whichever cluster holds it up. */
function inCluster(test: OfCluster): OfUpgrade {
  return (claim) =>
    claim.fleet.some((ledger) => (claim.cluster?.name ?? ledger.name) === ledger.name && test(claim, ledger));
}

function plansOf({ orders, spec, now }: Claim): (Plan | undefined)[] {
  return (spec.plans ?? []).flatMap((name) => orders.plans.since(name, now));
}

function channelsOf(claim: Claim): string[] {
  const named = plansOf(claim).flatMap((plan) => (plan?.spec.version === undefined && plan?.spec.channel) || []);
  return claim.spec.kubernetes ? claim.channels.names() : named;
}

/** The message must name the object at fault. */
function namedNodes({ wait }: Claim, ledger: Ledger): NodeView[] {
  return ledger.cluster.nodes().filter(({ name }) => wait.message?.includes(name));
}

function byCalendar(shut: (calendars: Calendars, at: number) => boolean): OfUpgrade {
  return inCluster((claim, { name }) => {
    const { orders, status, now } = claim;
    const plans = plansOf(claim).filter((plan) => plan !== undefined);
    const calendars = orders.calendars(status.upgrade, name, plans, now);
    return calendars.some((each) => [0, 0.1, 0.5, 1].some((part) => shut(each, now - part * RECHECK_MS)));
  });
}

function podWaits(...reasons: string[]): OfUpgrade {
  return inCluster((_, { cluster }) =>
    cluster.jobs().some(({ pods }) => pods.some(({ waiting }) => reasons.includes(waiting?.reason ?? ""))),
  );
}

function staged(kind: "admission" | "forbidden" | "rivals" | "failingChecks" | "deprecatedApis"): OfUpgrade {
  return inCluster((_, { cluster }) => cluster.obstacles()[kind].length > 0);
}

const liveJob = inCluster((_, { cluster, running }) => running.size > 0 || cluster.jobs().some((job) => !job.verdict));

const namedPodLingers = inCluster(({ wait }, { cluster }) =>
  cluster.pods().some(({ name, deletionAt }) => deletionAt !== undefined && wait.message?.includes(name)),
);

function wasDown({ now }: Claim, { lives }: Ledger, { name, ready }: NodeView): boolean {
  return !ready || (lives.get(name)?.lastUpAt ?? 0) > now - RECHECK_MS;
}

const namedNodeWasDown = inCluster((claim, ledger) =>
  namedNodes(claim, ledger).some((node) => wasDown(claim, ledger, node)),
);

/** Another Upgrade has nodes in progress, or has worked here and is said to wait for a node that is down. */
const busy: OfCluster = (claim, ledger) => {
  const { status, wait, pipeline } = claim;
  if (ledger.passages().some(({ upgrade }) => upgrade !== status.upgrade)) return true;
  const worked = [...ledger.engagements.keys()].some((key) => key !== `${pipeline} ${status.upgrade}`);
  // Its first node counts as in progress from the moment that it is recorded, which takes the Lease and no other action.
  const began = worked || (ledger.leaseHolder === pipeline && ledger.cluster.lease() !== null);
  // It has yet to learn that its last node is done.
  if (began && (ledger.cluster.access !== "open" || ledger.awayFrom.has(pipeline))) return true;
  const tried = (name: string): boolean => {
    const life = ledger.lives.get(name);
    return !!life && (life.unfinished || life.finished.size > 0);
  };
  const down = ledger.cluster.nodes().some((node) => wasDown(claim, ledger, node) && tried(node.name));
  return worked && down && /\bdown\b/.test(wait.message ?? "");
};

/** What passes by itself is true only while something is happening, as after a tick or a window's opening. */
const passing: OfUpgrade = (claim) =>
  claim.fleet.some(({ lastHappenedAt }) => lastHappenedAt > claim.now - RECHECK_MS) ||
  Date.parse(claim.wait.since ?? "") > claim.now - RECHECK_MS;

/** Its cluster's own reason, which is judged too, must say why this node's turn does not come. */
const behindOthers: OfUpgrade = (claim) => claim.node !== undefined || passing(claim) || liveJob(claim);

const channelIsDown: OfUpgrade = ({ wait, channels, now }) =>
  [...(wait.message ?? "").matchAll(/https?:\/\/[^\s,;]*[^\s,;.:)]/g)].some(([url]) =>
    channels.since(url, now - RECHECK_MS).some((version) => !version?.startsWith("v1.")),
  );

const wasAborted: OfUpgrade = ({ orders, status }) =>
  orders.acts.some(({ act }) => act.kind === "abort" && act.upgrade === status.upgrade);

/** What was applied leads back to a version that was aborted. */
const staysAborted: OfUpgrade = (claim) => wasAborted(claim) && /\bwas aborted\b/.test(claim.wait.message ?? "");

const tooNew: OfUpgrade = (claim) => {
  const { spec, channels, now, orders, status } = claim;
  const waits = millis(spec.minReleaseAge ?? "0s") + millis(spec.poll ?? "15m") + RECHECK_MS;
  const asked = orders.upgrades.writtenAt(status.upgrade);
  return (
    !!spec.minReleaseAge && channelsOf(claim).some((url) => Math.max(channels.writtenAt(url), asked) + waits > now)
  );
};

const excluded: OfUpgrade = ({ spec, wait }) =>
  (spec.excludeVersions ?? []).some((version) => asTag(wait.message ?? "").includes(asTag(version)));

const planMissing: OfUpgrade = (claim) => plansOf(claim).includes(undefined);

function labelsOf({ orders, now, cluster }: Claim): ReturnType<Orders["clusterLabels"]["since"]>[] {
  return (cluster ? [cluster.name] : orders.clusterLabels.names()).map((name) => orders.clusterLabels.since(name, now));
}

const TRUTHS: Partial<Record<Reason, OfUpgrade>> = {
  Resolving: passing,
  Planning: passing,
  InProgress: (claim) => passing(claim) || liveJob(claim),
  Releasing: passing,
  Verifying: passing,
  Queued: behindOthers,
  WaitingForPlan: behindOthers,
  JobRunning: (claim) => passing(claim) || liveJob(claim),
  WaitingForJob: liveJob,
  JobLost: (claim) => liveJob(claim) || namedPodLingers(claim),
  Draining: (claim) =>
    passing(claim) || inCluster((_, { cluster }) => cluster.pods().some((pod) => pod.deletionAt !== undefined))(claim),
  WaitingForSlot: (claim) =>
    passing(claim) ||
    claim.status.clusters.some((other) => other !== claim.cluster && /Running|Blocked/.test(other.phase)) ||
    claim.fleet.some((other) => other.name !== claim.cluster?.name && other.passages().length > 0),
  WaitingForStage: ({ status: { stages }, stage }) => {
    const place = stages.findIndex(({ name }) => name === stage);
    return stages.slice(0, place).some(({ phase }) => phase !== "Succeeded");
  },
  Soaking: ({ orders, status, wait, now }) => {
    const leftMs = Date.parse(/until (\S+Z)/.exec(wait.message ?? "")?.[1] ?? "") - now;
    const stages = orders.upgrades.presentSince(status.upgrade, -Infinity).flatMap(stagesOf);
    return leftMs > -RECHECK_MS && stages.some(({ soak }) => soak && leftMs <= millis(soak));
  },
  ApprovalNeeded: ({ spec, status, stage }) =>
    stagesOf(spec).some(
      ({ name, approval }) =>
        approval && (stage ?? name) === name && !status.stages.find((each) => each.name === name)?.approvedBy,
    ),
  Paused: ({ orders, status, cluster, fleet, now }) =>
    (cluster ? [cluster] : fleet).some(({ name }) => orders.paused(status.upgrade, name, now).possibly),
  OutsideWindow: byCalendar(isOutsideWindow),
  WindowNeverOpens: byCalendar(isOutsideWindow),
  Frozen: byCalendar(isFrozen),
  NotScheduled: ({ spec }) => spec.schedule !== undefined,
  ReleaseTooNew: tooNew,
  VersionExcluded: excluded,
  ConcurrencyZero: (claim) => plansOf(claim).some((plan) => plan?.spec.concurrency === 0),
  ChannelUnavailable: channelIsDown,
  PlanMissing: planMissing,
  TargetChanged: (claim) =>
    !!claim.spec.schedule ||
    [channelIsDown, tooNew, excluded, planMissing, staysAborted, passing].some((test) => test(claim)),
  NoClustersSelected: (claim) => labelsOf(claim).every((forms) => forms.some((labels) => !stageOf(claim.spec, labels))),
  NotImported: ({ orders, wait, now }) => orders.onlyDeclared(now).some((name) => wait.message?.includes(name)),
  NoStage: (claim) =>
    labelsOf(claim).some((forms) =>
      forms.some((labels) => labels && selects(claim.spec.clusters, labels) && !stageOf(claim.spec, labels)),
    ),
  Unreachable: inCluster(
    ({ pipeline }, { cluster, awayFrom }) => cluster.access === "unreachable" || awayFrom.has(pipeline),
  ),
  Unauthorized: inCluster((_, { cluster }) => cluster.access === "unauthorized"),
  Forbidden: staged("forbidden"),
  PodRejected: staged("admission"),
  RivalController: staged("rivals"),
  ApiServerNotReady: staged("failingChecks"),
  EtcdNotReady: staged("failingChecks"),
  RemovedApiInUse: staged("deprecatedApis"),
  ClusterBusy: inCluster((claim, ledger) => passing(claim) || busy(claim, ledger)),
  HeldByOther: inCluster(
    (claim, { cluster, leaseHolder }) =>
      passing(claim) || (leaseHolder !== claim.pipeline && (cluster.lease()?.remainingMs ?? 0) > 0),
  ),
  NodePressure: inCluster((claim, ledger) => namedNodes(claim, ledger).some(({ pressures }) => pressures?.length)),
  NodeNotReady: namedNodeWasDown,
  NodeFlapping: namedNodeWasDown,
  WorkloadUnhealthy: inCluster(({ wait, now }, ledger) => namesShortWorkload(ledger, wait.message, now - RECHECK_MS)),
  // A cluster can have left a stage only by an order.
  UnresolvedFailure: ({ orders, wait, status }) =>
    orders.clusterLabels
      .names()
      .some((name) => wait.message?.includes(name) && !orders.isSettled(name, status.upgrade)) ||
    new Set(orders.upgrades.since(status.upgrade, -Infinity).map((spec) => JSON.stringify(spec?.stages))).size > 2,
  NothingVerified: ({ spec, status, wait }) =>
    stagesOf(spec).some(
      ({ name, optional }) =>
        !optional &&
        wait.message?.includes(name) &&
        !status.clusters.some(({ stage, phase }) => stage === name && phase === "Succeeded"),
    ),
  WaitingForServers: inCluster(({ status }, { cluster }) => {
    const newest = Math.max(
      ...status.targets.map(({ version }) => (/^v1\.\d+\.\d/.test(version) ? minorOf(version) : 0)),
    );
    return cluster.nodes().some((node) => runsApiServer(node) && minorOf(cluster.apiServerVersion(node.name)) < newest);
  }),
  DisruptionBudget: inCluster(({ wait }, { cluster }) =>
    cluster.obstacles().budgets.some(({ name, healthy, needed }) => healthy <= needed && wait.message?.includes(name)),
  ),
  EtcdTooOld: ({ status }) => status.targets.some(({ version }) => /^v1\.(33|34)\./.test(version)),
  BuildTooOld: inCluster(({ status, wait }, { cluster }) => {
    const way = status.targets.flatMap(({ version, stops = [] }) => [...stops, version]);
    const named = (version: string): boolean => version.includes("+k3s") && wait.message?.includes(version) === true;
    const from = [...way, ...cluster.nodes().map(({ kubeletVersion }) => kubeletVersion)].filter(named);
    return way.filter(named).some((to) => from.some((version) => minorOf(version) < minorOf(to)));
  }),
  ImagePull: podWaits("ImagePullBackOff"),
  Unschedulable: podWaits("Unschedulable"),
  PodNotStarting: liveJob,
  Aborted: wasAborted,
  RolloutFailed: ({ status }) => status.phase === "Failed",
};

/** A reason that the checker has no test for is not taken on trust. */
export function isTrue(claim: Claim): boolean {
  return claim.wait.reason !== undefined && TRUTHS[claim.wait.reason]?.(claim) === true;
}
