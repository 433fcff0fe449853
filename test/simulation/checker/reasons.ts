import { type Calendars, isFrozen, isOutsideWindow } from "./calendar.ts";
import { type CommandLog, stageOf, stagesOf, type VersionedValues } from "./commands.ts";
import { namesShortWorkload } from "./health.ts";
import { hasHookTrouble } from "./hooks.ts";
import { asTag, millis, minorOf, runsApiServer, selects } from "./notation.ts";
import type { ClusterStatus, Explained, NodeStatus, NodeView, Plan, Reason, Status, UpgradeSpec } from "./product.d.ts";
import { DECISION_MS, DRAIN_PAUSE_MS, IN_FLIGHT_MS, RECHECK_MS } from "./tolerances.ts";
import type { TrackedCluster } from "./tracked-cluster.ts";

// Whether a reported reason for waiting is true, once the faults have stopped. It goes by the reason code, and takes
// from the message only the names, URLs and times in it, never its wording.

export interface FinalContext {
  pipeline: string;
  commands: CommandLog;
  fleet: TrackedCluster[];
  channels: VersionedValues<string>;
  now: number;
}

/** One reported wait, with one of the versions that its Upgrade may have. */
export interface ReportedWait extends FinalContext {
  status: Status;
  spec: UpgradeSpec;
  wait: Explained;
  stage?: string;
  cluster?: ClusterStatus;
  node?: NodeStatus;
}

type ReasonTest = (report: ReportedWait) => boolean;
type ClusterTest = (report: ReportedWait, tracked: TrackedCluster) => boolean;

/** A rollout or a stage repeats the reason of whichever cluster blocks it. */
function inCluster(test: ClusterTest): ReasonTest {
  return (report) =>
    report.fleet.some((tracked) => (report.cluster?.name ?? tracked.name) === tracked.name && test(report, tracked));
}

function plansOf({ commands, spec, now }: ReportedWait): (Plan | undefined)[] {
  return (spec.plans ?? []).flatMap((name) => commands.plans.since(name, now));
}

function channelsOf(report: ReportedWait): string[] {
  const named = plansOf(report).flatMap((plan) => (plan?.spec.version === undefined && plan?.spec.channel) || []);
  return report.spec.kubernetes ? report.channels.names() : named;
}

/** The message must name the object at fault. */
function namedNodes({ wait }: ReportedWait, tracked: TrackedCluster): NodeView[] {
  return tracked.cluster.nodes().filter(({ name }) => wait.message?.includes(name));
}

function byCalendar(isClosed: (calendars: Calendars, at: number) => boolean): ReasonTest {
  return inCluster((report, { name }) => {
    const { commands, status, now } = report;
    const plans = plansOf(report).filter((plan) => plan !== undefined);
    const calendars = commands.calendars(status.upgrade, name, plans, now);
    return calendars.some((each) => [0, 0.1, 0.5, 1].some((part) => isClosed(each, now - part * RECHECK_MS)));
  });
}

function podWaits(...reasons: string[]): ReasonTest {
  return inCluster((_, { cluster }) =>
    cluster.jobs().some(({ pods }) => pods.some(({ waiting }) => reasons.includes(waiting?.reason ?? ""))),
  );
}

function hasObstacle(kind: "admission" | "forbidden" | "rivals" | "failingChecks" | "deprecatedApis"): ReasonTest {
  return inCluster((_, { cluster }) => cluster.obstacles()[kind].length > 0);
}

const liveJob = inCluster((_, { cluster, running }) => running.size > 0 || cluster.jobs().some((job) => !job.verdict));

const namedPodLingers = inCluster(({ wait }, { cluster }) =>
  cluster.pods().some(({ name, deletionAt }) => deletionAt !== undefined && wait.message?.includes(name)),
);

function wasDown({ now }: ReportedWait, { states }: TrackedCluster, { name, ready }: NodeView): boolean {
  return !ready || (states.get(name)?.lastUpAt ?? 0) > now - RECHECK_MS;
}

const namedNodeWasDown = inCluster((report, tracked) =>
  namedNodes(report, tracked).some((node) => wasDown(report, tracked, node)),
);

const heldByOther: ClusterTest = ({ pipeline }, { cluster, leaseHolder }) =>
  leaseHolder !== pipeline && (cluster.lease()?.remainingMs ?? 0) > 0;

/** Another Upgrade has nodes in progress, or is waiting for a node that is down since it upgraded it. */
const busy: ClusterTest = (report, tracked) => {
  const { status, pipeline } = report;
  if (tracked.nodeRuns().some(({ upgrade }) => upgrade !== status.upgrade)) return true;
  const others = [...tracked.firstWorkedAt.keys()].filter((key) => key !== `${pipeline} ${status.upgrade}`);
  const worked = others.length > 0;
  // Its first node is in progress once that is recorded, and by then it has only taken the Lease.
  const began = worked || (tracked.leaseHolder === pipeline && tracked.cluster.lease() !== null);
  // It cannot know yet that its last node is done.
  if (began && (tracked.cluster.access !== "open" || tracked.awayFrom.has(pipeline))) return true;
  // Nor that another pipeline has taken its node over, for as long as that one holds the Lease.
  if (others.some((key) => key.startsWith(`${pipeline} `)) && heldByOther(report, tracked)) return true;
  const tried = (name: string): boolean => {
    const state = tracked.states.get(name);
    return !!state && (state.unfinished || state.finished.size > 0);
  };
  const down = tracked.cluster.nodes().some((node) => wasDown(report, tracked, node) && tried(node.name));
  return worked && down;
};

/** A transient reason is true only while something is happening, such as after a schedule fires or a window opens. */
const transient: ReasonTest = (report) =>
  report.fleet.some(({ lastHappenedAt }) => lastHappenedAt > report.now - RECHECK_MS) ||
  Date.parse(report.wait.since ?? "") > report.now - RECHECK_MS;

/** For a node, its cluster's reason says why it does not start, and that reason is checked too. */
const behindOthers: ReasonTest = (report) => report.node !== undefined || transient(report) || liveJob(report);

const channelIsDown: ReasonTest = ({ wait, channels, now }) =>
  [...(wait.message ?? "").matchAll(/https?:\/\/[^\s,;]*[^\s,;.:)]/g)].some(([url]) =>
    channels.since(url, now - RECHECK_MS).some((version) => !version?.startsWith("v1.")),
  );

const wasAborted: ReasonTest = ({ commands, status }) =>
  commands.entries.some(
    ({ command }) => (command.kind === "abort" || command.kind === "rollback") && command.upgrade === status.upgrade,
  );

/** The applied target is a version that was aborted. */
const staysAborted: ReasonTest = (report) => wasAborted(report) && /abort|rolled back/i.test(report.wait.message ?? "");

const tooNew: ReasonTest = (report) => {
  const { spec, channels, now, commands, status } = report;
  const waits = millis(spec.minReleaseAge ?? "0s") + millis(spec.poll ?? "15m") + RECHECK_MS;
  const asked = commands.upgrades.writtenAt(status.upgrade);
  return (
    !!spec.minReleaseAge && channelsOf(report).some((url) => Math.max(channels.writtenAt(url), asked) + waits > now)
  );
};

const excluded: ReasonTest = ({ spec, wait }) =>
  (spec.excludeVersions ?? []).some((version) => asTag(wait.message ?? "").includes(asTag(version)));

const planMissing: ReasonTest = (report) => plansOf(report).includes(undefined);

function labelsOf({ commands, now, cluster }: ReportedWait): ReturnType<CommandLog["clusterLabels"]["since"]>[] {
  return (cluster ? [cluster.name] : commands.clusterLabels.names()).map((name) =>
    commands.clusterLabels.since(name, now),
  );
}

const mayChangeMinor = inCluster(({ status }, { cluster }) =>
  status.targets.some(
    ({ version }) =>
      version.startsWith("v1.") && cluster.nodes().some((node) => minorOf(node.kubeletVersion) !== minorOf(version)),
  ),
);

const waitsForWindow: ReasonTest = (report) => !report.status.rollback && byCalendar(isOutsideWindow)(report);

const REASON_TESTS: Partial<Record<Reason, ReasonTest>> = {
  Resolving: transient,
  Planning: transient,
  InProgress: (report) => transient(report) || liveJob(report),
  Releasing: transient,
  Verifying: transient,
  Queued: behindOthers,
  WaitingForPlan: behindOthers,
  JobRunning: (report) => transient(report) || liveJob(report),
  HookRunning: (report) => transient(report) || liveJob(report),
  HookFailed: inCluster((_, tracked) => hasHookTrouble(tracked)),
  WaitingForJob: liveJob,
  JobLost: (report) => liveJob(report) || namedPodLingers(report),
  Draining: (report) =>
    transient(report) ||
    inCluster((_, { cluster }) => cluster.pods().some((pod) => pod.deletionAt !== undefined))(report),
  WaitingForSlot: (report) =>
    transient(report) ||
    report.status.clusters.some((other) => other !== report.cluster && /Running|Blocked/.test(other.phase)) ||
    report.fleet.some((other) => other.name !== report.cluster?.name && other.nodeRuns().length > 0),
  WaitingForStage: ({ status: { stages, rollback }, stage, cluster }) => {
    if (rollback || cluster?.expedited) return false;
    const label = stages.findIndex(({ name }) => name === stage);
    return stages.slice(0, label).some(({ phase }) => phase !== "Succeeded");
  },
  Soaking: ({ commands, status, wait, now }) => {
    const [, day, time] = /(\d{4}-[\d-]+) ([\d:]+) UTC/.exec(wait.message ?? "") ?? [];
    const leftMs = Date.parse(`${day}T${time}Z`) - now;
    const stages = commands.upgrades.presentSince(status.upgrade, -Infinity).flatMap(stagesOf);
    return leftMs > -RECHECK_MS && stages.some(({ soak }) => soak && leftMs <= millis(soak));
  },
  ApprovalNeeded: ({ spec, status, stage }) =>
    !status.rollback &&
    stagesOf(spec).some(
      ({ name, approval }) =>
        approval && (stage ?? name) === name && !status.stages.find((each) => each.name === name)?.approvedBy,
    ),
  Paused: ({ commands, status, cluster, fleet, now }) =>
    (cluster ? [cluster] : fleet).some(({ name }) => commands.paused(status.upgrade, name, now).possibly),
  OutsideWindow: waitsForWindow,
  WindowNeverOpens: waitsForWindow,
  Frozen: (report) => byCalendar((calendars, at) => isFrozen(calendars, at, mayChangeMinor(report)))(report),
  Held: inCluster(({ commands, now }, { name }) =>
    commands.holds.since(name, now - RECHECK_MS).some((until = 0) => until > now - RECHECK_MS),
  ),
  NotScheduled: ({ spec }) => spec.schedule !== undefined,
  ReleaseTooNew: tooNew,
  VersionExcluded: excluded,
  ConcurrencyZero: (report) => plansOf(report).some((plan) => plan?.spec.concurrency === 0),
  ChannelUnavailable: channelIsDown,
  PlanMissing: planMissing,
  TargetChanged: (report) =>
    !!report.spec.schedule ||
    [channelIsDown, tooNew, excluded, planMissing, staysAborted, transient].some((test) => test(report)),
  NoClustersSelected: (report) =>
    labelsOf(report).every((versions) => versions.some((labels) => !stageOf(report.spec, labels))),
  NotImported: ({ commands, wait, now }) => commands.onlyDeclared(now).some((name) => wait.message?.includes(name)),
  NoStage: (report) =>
    labelsOf(report).some((versions) =>
      versions.some((labels) => labels && selects(report.spec.clusters, labels) && !stageOf(report.spec, labels)),
    ),
  Unreachable: inCluster(
    ({ pipeline, now }, { cluster, awayFrom, lastAwayAt }) =>
      cluster.access === "unreachable" ||
      awayFrom.has(pipeline) ||
      // An agent on a flapping node may have come back this moment.
      (cluster.access === "open" && lastAwayAt > now - IN_FLIGHT_MS),
  ),
  Unauthorized: inCluster((_, { cluster }) => cluster.access === "unauthorized"),
  Forbidden: hasObstacle("forbidden"),
  PodRejected: hasObstacle("admission"),
  RivalController: hasObstacle("rivals"),
  ApiServerNotReady: hasObstacle("failingChecks"),
  EtcdNotReady: hasObstacle("failingChecks"),
  RemovedApiInUse: hasObstacle("deprecatedApis"),
  ClusterBusy: inCluster((report, tracked) => transient(report) || busy(report, tracked)),
  HeldByOther: inCluster((report, tracked) => transient(report) || heldByOther(report, tracked)),
  NodePressure: inCluster((report, tracked) => namedNodes(report, tracked).some(({ pressures }) => pressures?.length)),
  NodeNotReady: namedNodeWasDown,
  NodeFlapping: namedNodeWasDown,
  // Over a slow link, a node that flaps has changed again before each patch arrives.
  RequestRefused: inCluster((report, tracked) =>
    namedNodes(report, tracked).some(({ name }) =>
      tracked.cluster.history.some(
        ({ type, node, at }) => type === "nodeNotReady" && node === name && at > report.now - DECISION_MS,
      ),
    ),
  ),
  WorkloadUnhealthy: inCluster(({ wait, now }, tracked) => namesShortWorkload(tracked, wait.message, now - RECHECK_MS)),
  // A cluster can leave a stage only through a user's command.
  UnresolvedFailure: ({ commands, wait, status }) =>
    commands.clusterLabels
      .names()
      .some((name) => wait.message?.includes(name) && !commands.isSettled(name, status.upgrade)) ||
    new Set(commands.upgrades.since(status.upgrade, -Infinity).map((spec) => JSON.stringify(spec?.stages))).size > 2,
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
  DisruptionBudget: inCluster(({ wait, now }, { cluster }) => {
    // The uncordon of a drain that was given up may let the evicted pods return, which relaxes the budget.
    const last = cluster.history.findLast(({ type }) => ["cordon", "uncordon", "evictionRefused"].includes(type));
    const refused = cluster.history.findLast(({ type }) => type === "evictionRefused");
    const givenUp =
      last?.type === "uncordon" && refused !== undefined && refused.at > now - DRAIN_PAUSE_MS - RECHECK_MS;
    const named = cluster.obstacles().budgets.filter(({ name }) => wait.message?.includes(name));
    return named.some(({ healthy, needed }) => healthy <= needed || givenUp);
  }),
  EtcdTooOld: ({ status }) => status.targets.some(({ version }) => /^v1\.(33|34)\./.test(version)),
  BuildTooOld: inCluster(({ status, wait }, { cluster }) => {
    const path = status.targets.flatMap(({ version, stops = [] }) => [...stops, version]);
    const named = (version: string): boolean => version.includes("+k3s") && wait.message?.includes(version) === true;
    const from = [...path, ...cluster.nodes().map(({ kubeletVersion }) => kubeletVersion)].filter(named);
    return path.filter(named).some((to) => from.some((version) => minorOf(version) < minorOf(to)));
  }),
  ImagePull: podWaits("ImagePullBackOff"),
  Unschedulable: podWaits("Unschedulable"),
  PodNotStarting: liveJob,
  Aborted: wasAborted,
  RolloutFailed: ({ status }) => status.phase === "Failed",
};

/** A reason that has no test here counts as false. */
export function isTrue(report: ReportedWait): boolean {
  return report.wait.reason !== undefined && REASON_TESTS[report.wait.reason]?.(report) === true;
}
