import { wrongAlerts } from "./alerts.ts";
import { BUDGET } from "./budget.ts";
import { CALENDAR } from "./calendar.ts";
import type { Change, Rule } from "./change.ts";
import { CommandLog, VersionedValues } from "./commands.ts";
import type { Checker, CheckerSetup, PromiseName, SentAction, StoredEvent, Violation } from "./contract.ts";
import { doneThoughLost, EVIDENCE } from "./evidence.ts";
import { checkFinalState, strandedNodes } from "./final-state.ts";
import { GOING_BACK, isArmedFirst, misjudgedRevert, releaseStaysStopped, revertedStaysReverted } from "./going-back.ts";
import { doneThoughHarmed, failedForNothing, forgetRecovered, healthyOn, isChore, UNHARMED } from "./health.ts";
import { checkDelivery, doneWithoutHooks, hooksComeFirst, repeatedHookJob, unendedHooks } from "./hooks.ts";
import { CORDONS, ONCE, QUORUM, SKEW, VERIFIED } from "./node-rules.ts";
import { asTag, finishedLabel, isRollback, layerOf, recipePart, stepMark, unsupported } from "./notation.ts";
import { rebootsOnlyWhenDue } from "./os-patches.ts";
import type { Action, NodeView } from "./product.d.ts";
import { ADMISSION_MS, CACHE_MS, DECISION_MS, ROUND_TRIPS_PER_DECISION } from "./tolerances.ts";
import { type NodeRun, TrackedCluster, type TrackedNode } from "./tracked-cluster.ts";

export function createChecker({ clock, clusters, clockSkewMs, flapping }: CheckerSetup): Checker {
  const found: Violation[] = [];
  const fleet = clusters.map((cluster) => new TrackedCluster(cluster, flapping, (violation) => found.push(violation)));
  const homes = new Map<string, CommandLog>();
  const channels = new VersionedValues<string>(clock);
  const firstSeen: ActionContext["firstSeen"] = new Map();
  const notedJobs = new Set<string>();
  const openedStages = new Set<string>();
  const stopsAtSending = new WeakMap<Action, CommandLog["entries"]>();
  let sampledAt = -Infinity;

  function commandsOf(pipeline: string): CommandLog {
    const commands = homes.get(pipeline) ?? new CommandLog(clock);
    homes.set(pipeline, commands);
    return commands;
  }

  function sample(tracked: TrackedCluster, now: number): void {
    tracked.catchUp(now);
    tracked.workloads.sample(now);
    forgetRecovered(tracked);
  }

  function afterStep(): Violation[] {
    const now = clock.now();
    // Without an action or a fault, workloads change only as time passes.
    for (const tracked of fleet) now === sampledAt ? tracked.catchUp(now) : sample(tracked, now);
    sampledAt = now;
    return found.splice(0);
  }

  function resample(): void {
    for (const tracked of fleet) {
      sample(tracked, clock.now());
      tracked.nodes(clock.now());
    }
  }

  function eventStored(stored: StoredEvent): void {
    const { pipeline, handledSince, event } = stored;
    const { type, upgrade, node, rollout = "", stage = "" } = event;
    const tracked = fleet.find(({ name }) => name === event.cluster);
    if (!tracked) return;
    const [commands, now] = [commandsOf(pipeline), clock.now()];
    const start = { rollout, stage, since: handledSince, reportedAt: now };
    if (type === "NodeStarted") tracked.starts.set(`${pipeline} ${upgrade} ${node}`, start);
    if (type === "NodeGivenBack") tracked.starts.delete(`${pipeline} ${upgrade} ${node}`);
    const ended = /^Node(Failed|GivenBack)$/.test(type) ? tracked.upgraded.get(node ?? "") : undefined;
    tracked.catchUp(now);
    if (ended && (ended.lostAt ?? ended.revertedAt) !== undefined) ended.noticedAt ??= now;
    found.push(...[misjudgedRevert(stored, tracked, now) ?? []].flat());
    for (const [promise, message] of [
      ["Unharmed", doneThoughHarmed(stored, tracked, commands, now) ?? failedForNothing(stored, tracked)],
      ["Evidence", doneThoughLost(stored, tracked, commands) ?? doneWithoutHooks(stored, tracked, commands)],
    ] as const) {
      if (message) found.push({ promise, message });
    }
  }

  return {
    afterStep,
    resample,
    eventStored,
    actionSent: ({ pipeline, upgrade, cluster, action }) =>
      void stopsAtSending.set(action, commandsOf(pipeline).stops(upgrade, cluster)),
    commandBegins: (pipeline, command) => commandsOf(pipeline).begin(command),
    channelMoved: (url, version) => channels.write(url, version)("acknowledged"),
    jobNoted: (name) => void notedJobs.add(name),
    hookCalled(delivery) {
      const tracked = fleet.find(({ name }) => name === delivery.data.cluster) ?? unsupported("a hook of no cluster");
      found.push(...checkDelivery(delivery, tracked, commandsOf(delivery.pipeline), clock.now()));
      tracked.hookDeliveries.push(delivery);
    },
    watchLags(cluster) {
      for (const tracked of fleet) if (tracked.name === cluster) tracked.staleMs = CACHE_MS;
    },
    agentAway(pipeline, cluster, away) {
      fleet.find(({ name }) => name === cluster)?.awayFrom[away ? "add" : "delete"](pipeline);
    },

    actionLands(sent) {
      const now = clock.now();
      const tracked = fleet.find(({ name }) => name === sent.cluster) ?? unsupported(`the cluster ${sent.cluster}`);
      tracked.catchUp(now);
      const target = targetOf(sent, tracked);
      const before = target === undefined ? undefined : tracked.nodes(now).find(({ name }) => name === target);
      return (outcome) => {
        const ofHook = sent.action.kind === "createJob" && target === undefined;
        tracked.hookJobRefused ||= ofHook && outcome?.result === "refused";
        if (outcome?.result !== "done") return;
        if (ofHook) found.push(...repeatedHookJob(sent, tracked, commandsOf(sent.pipeline)));
        if (sent.action.kind === "putLease") tracked.leaseHolder = sent.pipeline;
        const commands = commandsOf(sent.pipeline);
        const stops = stopsAtSending.get(sent.action) ?? [];
        const context = { sent, commands, tracked, fleet, firstSeen, notedJobs, openedStages, stops, now, clockSkewMs };
        if (before) found.push(...checkAction(context, before));
        if (sent.action.kind === "removePod") tracked.workloads.evicted.add(sent.action.uid);
        if (before || sent.action.kind === "restartDeployment") sample(tracked, now);
      };
    },

    async atEnd(finalStates) {
      const now = clock.now();
      const violations = afterStep();
      for (const tracked of fleet) tracked.nodes(now);
      for (const finalState of finalStates) {
        const context = {
          pipeline: finalState.pipeline,
          commands: commandsOf(finalState.pipeline),
          fleet,
          channels,
          now,
        };
        violations.push(...(await checkFinalState(finalState, context)), ...(await strandedNodes(finalState, context)));
        violations.push(...(await unendedHooks(finalState, context)), ...(await wrongAlerts(finalState)));
      }
      return violations;
    },
  };
}

const RULES: [PromiseName, Rule[]][] = [
  ["Budget", BUDGET],
  ["Quorum", QUORUM],
  ["Skew", [...SKEW, ...GOING_BACK]],
  ["Once", [...ONCE, revertedStaysReverted, rebootsOnlyWhenDue]],
  ["Verified", VERIFIED],
  ["Cordons", CORDONS],
  ["Calendar", [...CALENDAR, releaseStaysStopped]],
  ["Unharmed", [...UNHARMED, isArmedFirst]],
  ["Evidence", [...EVIDENCE, hooksComeFirst]],
];

type ActionContext = Pick<
  Change,
  | "sent"
  | "commands"
  | "tracked"
  | "fleet"
  | "firstSeen"
  | "notedJobs"
  | "openedStages"
  | "stops"
  | "now"
  | "clockSkewMs"
>;

/** The node that the action affects, for the kinds of action that can break a promise. */
function targetOf({ action }: SentAction, { cluster }: TrackedCluster): string | undefined {
  if (action.kind === "patchNode") return action.name;
  if (action.kind === "createJob") return action.job.metadata.annotations["fleetroll/node"];
  return action.kind === "removePod" ? cluster.pods().find(({ uid }) => uid === action.uid)?.node : undefined;
}

/** Checks an action that has changed that node against every rule, and then records it. */
function checkAction(context: ActionContext, before: NodeView): Violation[] {
  const change = describeChange(context, before);
  if (!change) return [];
  const violations = RULES.flatMap(([promise, rules]) =>
    rules.flatMap((rule) => rule(change) ?? []).map((message) => ({ promise, message })),
  );
  remember(change);
  return violations;
}

function describeChange(context: ActionContext, before: NodeView): Change | undefined {
  const { sent, tracked, commands, firstSeen, now, clockSkewMs } = context;
  const { action, pipeline, upgrade } = sent;
  const nodes = tracked.nodes(now);
  const node = nodes.find(({ name }) => name === before.name);
  const state = tracked.states.get(before.name);
  if (!node || !state) return undefined;

  const mark = stepMark(node);
  const opens = mark !== undefined && (mark.plan !== state.nodeRun?.plan || mark.hash !== state.nodeRun.hash);
  if (opens) {
    const startKey = `${pipeline} ${upgrade} ${node.name}`;
    const start = isChore(mark.plan) ? undefined : tracked.starts.get(startKey);
    tracked.starts.delete(startKey);
    const awaited = start ? healthyOn(tracked, node.name, start.since) : new Set<string>();
    // What a failed attempt broke must still come back after the next attempt.
    const failed = tracked.upgraded.get(node.name);
    // A rollback is not held to what its release broke.
    const afresh = isRollback(mark.plan) && !isRollback(failed?.plan ?? "");
    if (failed?.uid === node.uid && failed.finishedAt === undefined && !afresh)
      for (const name of failed.awaited) awaited.add(name);
    const about = { node: node.name, uid: node.uid, pipeline, upgrade, start, awaited };
    state.nodeRun = {
      ...mark,
      ...about,
      since: now,
      takenDown: false,
      upgradeJobs: [],
      timerMs: 0,
      bootId: node.bootId,
    };
    if (isRollback(mark.plan)) {
      tracked.rolledBackAt.set(`${pipeline} ${upgrade} ${mark.target}`, now);
      tracked.rollbackRollouts.add(`${pipeline} ${start?.rollout}`);
    }
    if (!firstSeen.has(mark.run)) firstSeen.set(mark.run, { pipeline, upgrade, at: now });
    const key = `${pipeline} ${upgrade}`;
    if (!tracked.firstWorkedAt.has(key)) tracked.firstWorkedAt.set(key, now);
  }
  const { nodeRun } = state;
  if (nodeRun) Object.assign(nodeRun, { pipeline, upgrade }, mark);

  const decisionMs = DECISION_MS + ROUND_TRIPS_PER_DECISION * (sent.roundTripMs ?? 0);
  const job = action.kind === "createJob" ? action.job : undefined;
  const written = action.kind === "patchNode" ? Object.entries({ ...action.labels, ...action.annotations }) : [];
  return {
    ...context,
    ...{ before, node, nodes, state, nodeRun, job, opens },
    decidedSince: Math.max(sent.handledSince, now - decisionMs - clockSkewMs),
    label: `${tracked.name}/${node.name}`,
    plans: nodeRun ? commands.plans.presentSince(nodeRun.plan, nodeRun.since - ADMISSION_MS) : [],
    closes: nodeRun !== undefined && mark === undefined,
    cordons: node.unschedulable && !before.unschedulable,
    uncordons: before.unschedulable && !node.unschedulable,
    createsUpgradeJob: job?.spec.template.spec.containers[0].name === "upgrade",
    finishes: written.some(
      ([key, value]) => value !== null && /^(plan\.upgrade\.cattle\.io|upgraded\.fleetroll)\//.test(key),
    ),
  };
}

/** Notes where a release has found the node. A rollback undoes what its release has finished, and the reverse. */
function rememberDirection({ finished, origins, lastTargets, versions }: TrackedNode, { plan, target }: NodeRun): void {
  const layer = layerOf(plan);
  if (!layer) return;
  for (const other of finished.keys())
    if (recipePart(other) && isRollback(other) !== isRollback(plan)) finished.delete(other);
  if (isRollback(plan) || lastTargets[layer] === target) return;
  lastTargets[layer] = target;
  origins.set(`${layer} ${target}`, [...(origins.get(`${layer} ${target}`) ?? []), versions[layer]]);
}

function remember({
  nodeRun,
  state,
  node,
  job,
  createsUpgradeJob,
  cordons,
  finishes,
  closes,
  tracked,
  now,
}: Change): void {
  if (!nodeRun) return;
  if (cordons || createsUpgradeJob) nodeRun.takenDown = true;
  if (job && createsUpgradeJob) {
    nodeRun.upgradeJobs.push(job.metadata.name);
    state.unfinished = true;
    if (layerOf(nodeRun.plan) === "kubelet") state.kubeletUnfinished = true;
    state.finished.delete(nodeRun.plan);
    state.results.delete(nodeRun.plan);
    rememberDirection(state, nodeRun);
  }
  if (finishes) {
    state.finished.set(nodeRun.plan, { ...nodeRun, hash: finishedLabel(node, nodeRun.plan) ?? "" });
    state.everFinished.add(`${nodeRun.plan} ${asTag(nodeRun.version)}`);
    if (!isChore(nodeRun.plan)) state.unfinished = false;
    if (layerOf(nodeRun.plan) === "kubelet") state.kubeletUnfinished = false;
    nodeRun.finishedAt = now;
    const rollout = `${nodeRun.pipeline} ${nodeRun.start?.rollout}`;
    if (!tracked.firstFinishes.has(rollout)) tracked.firstFinishes.set(rollout, now);
  }
  if (!closes) return;
  state.nodeRun = undefined;
  tracked.runEnds.push(now);
}
