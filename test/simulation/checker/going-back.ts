import { type Change, type Rule, versionToChange, wasKnown } from "./change.ts";
import type { CommandLog } from "./commands.ts";
import type { StoredEvent, Violation } from "./contract.ts";
import {
  compareVersions,
  failures,
  isRollback,
  isServer,
  layerOf,
  millis,
  minorOf,
  recipePart,
  SECOND,
  variableOf,
} from "./notation.ts";
import type { NodeView, Status, UpgradeSpec } from "./product.d.ts";
import type { FinalContext } from "./reasons.ts";
import { ADMISSION_MS } from "./tolerances.ts";
import type { TrackedCluster } from "./tracked-cluster.ts";

// Reverts and rollbacks, the only two ways in which a version may go down.

function revertOf({ kubernetes }: UpgradeSpec): { afterMs: number; restoreSnapshot: boolean } {
  const { after = "10m", restoreSnapshot = false } = typeof kubernetes?.revert === "object" ? kubernetes.revert : {};
  return { afterMs: kubernetes?.revert === false ? 0 : millis(after), restoreSnapshot };
}

/** For how long the run's timer must be set, under each version that the Upgrade may have. 0 means no timer. */
function dueTimers({ commands, sent, nodeRun, node, nodes, tracked, state }: Change): number[] {
  if (!nodeRun) return [];
  const hasData = isServer(node) && nodeRun.version.includes("+");
  const oneWay = hasData && minorOf(state.versions.kubelet) !== minorOf(nodeRun.version);
  const alone = nodes.filter(isServer).length === 1;
  const counts = tracked.lastLeftAt >= nodeRun.since - ADMISSION_MS ? [alone, false] : [alone];
  return commands.upgrades
    .presentSince(sent.upgrade, nodeRun.since - ADMISSION_MS)
    .map(revertOf)
    .flatMap(({ afterMs, restoreSnapshot }) =>
      counts.map((lone) => (!oneWay || (lone && restoreSnapshot) ? afterMs : 0)),
    );
}

const armsOnlyWhereSafe: Rule = (change) => {
  const afterMs = Number(variableOf(change.job, "REVERT_AFTER") ?? 0) * SECOND;
  const due = afterMs > 0 ? dueTimers(change) : [];
  if (due.length === 0 || due.includes(afterMs)) return undefined;
  return `${change.label} got a revert timer of ${afterMs} ms, where ${due[0] || "none"} is due.`;
};

export const isArmedFirst: Rule = (change) => {
  const { createsUpgradeJob, nodeRun, state, label } = change;
  if (!createsUpgradeJob || !nodeRun || isRollback(nodeRun.plan) || layerOf(nodeRun.plan) !== "kubelet")
    return undefined;
  if (nodeRun.timerMs > 0 || compareVersions(state.versions.kubelet, nodeRun.version) >= 0) return undefined;
  const due = dueTimers(change);
  return due.length === 0 || due.includes(0) ? undefined : `${label} got its upgrade Job with no revert timer armed.`;
};

/** A retry, or an edit that changes what the node would get, is a person's decision to try again. */
export const revertedStaysReverted: Rule = ({ opens, nodeRun, tracked, commands, node, label }) => {
  const last = opens ? tracked.upgraded.get(node.name) : undefined;
  if (!nodeRun || last?.uid !== node.uid || last.noticedAt === undefined || last.revertedAt === undefined)
    return undefined;
  if (last.plan !== nodeRun.plan || last.hash !== nodeRun.hash || last.version !== nodeRun.version) return undefined;
  if (commands.mayHaveRetried(nodeRun.upgrade, last.since)) return undefined;
  return `${label} had reverted from ${nodeRun.version}, and was given it again with no retry.`;
};

/** What is wrong with the failure of a node that has a timer, or that is said to have reverted. */
export function misjudgedRevert({ event }: StoredEvent, tracked: TrackedCluster, now: number): Violation | undefined {
  const { type, reason, node = "" } = event;
  const [run, state] = [tracked.upgraded.get(node), tracked.states.get(node)];
  if (type !== "NodeFailed" || !state) return undefined;
  const label = `${tracked.name}/${node}`;
  // A node that was away, and is back on its old version, counts as reverted.
  const wasAway = Math.max(state.lastDownAt, tracked.lastAwayAt) >= (run?.begunAt ?? Infinity);
  if (reason === "Reverted" && state.revertedAt === undefined && !wasAway)
    return { promise: "Evidence", message: `${label} was failed as Reverted, and has never reverted.` };
  const away = run?.uid === state.uid && run.timerMs > 0 && run.crashedAt !== undefined && run.revertedAt === undefined;
  if (!away || now >= (run.begunAt ?? now) + run.timerMs) return undefined;
  return { promise: "Budget", message: `${label} lost its slot as ${reason} before its timer could take it back.` };
}

/** The versions that the node had when a rollout to that target first came to it. */
function originsOf(tracked: TrackedCluster, node: string, layer: string, target: string | undefined): string[] {
  return tracked.states.get(node)?.origins.get(`${layer} ${target}`) ?? [];
}

function isAheadOfOrigin(tracked: TrackedCluster, { name, kubeletVersion }: NodeView, target?: string): boolean {
  const origins = originsOf(tracked, name, "kubelet", target);
  const isAhead = origins.length > 0 && origins.every((origin) => compareVersions(kubeletVersion, origin) > 0);
  // One that has since got another release is left there.
  return isAhead && tracked.states.get(name)?.lastTargets.kubelet === target;
}

function opensRollback({ opens, nodeRun }: Change): boolean {
  return opens && isRollback(nodeRun?.plan ?? "");
}

const onlyWhenOrdered: Rule = (change) => {
  const { commands, sent, node, label } = change;
  if (!opensRollback(change) || commands.rollbacks(sent.upgrade, sent.cluster, node.name).length > 0) return undefined;
  return `${label} began a rollback that nobody had ordered for it.`;
};

const onlyToItsOrigin: Rule = ({ createsUpgradeJob, nodeRun, job, tracked, node, label }) => {
  const to = variableOf(job, "SYSTEM_UPGRADE_PLAN_LATEST_VERSION");
  if (!createsUpgradeJob || !nodeRun || !isRollback(nodeRun.plan) || to === undefined) return undefined;
  const origins = originsOf(tracked, node.name, layerOf(nodeRun.plan) ?? "", nodeRun.target);
  if (origins.some((origin) => compareVersions(origin, to) === 0)) return undefined;
  return `${label} got a Job to go back to ${to}, and had ${origins.join(" or ") || "nothing else"} before ${nodeRun.target}.`;
};

const serversKeepTheirMinor: Rule = (change) => {
  const { nodeRun, nodes, node, tracked, commands, sent, label } = change;
  if (!nodeRun || !opensRollback(change)) return undefined;
  const current = versionToChange(change) ?? nodeRun.version;
  const layer = nodeRun.version.includes("+") ? "kubelet" : "controlPlane";
  if (isServer(node) && layerOf(nodeRun.plan) === layer && minorOf(current) !== minorOf(nodeRun.version))
    return `The server ${label} began to go back a minor, from ${current} to ${nodeRun.version}.`;
  const orders = commands.rollbacks(sent.upgrade, sent.cluster, node.name);
  if (!isServer(node) && orders.some(({ command }) => command.node === node.name)) return undefined;
  const moved = nodes.filter(isServer).find((server) => {
    const origins = originsOf(tracked, server.name, layer, nodeRun.target);
    const minor = minorOf(tracked.states.get(server.name)?.versions[layer] ?? current);
    return wasKnown(change, server) && origins.length > 0 && origins.every((origin) => minorOf(origin) < minor);
  });
  return moved && `${label} began to go back, though the server ${moved.name} had changed its minor.`;
};

const workersGoFirst: Rule = (change) => {
  const { nodeRun, nodes, node, tracked, commands, sent, decidedSince, label } = change;
  if (!nodeRun || !opensRollback(change) || !isServer(node)) return undefined;
  const orders = commands.rollbacks(sent.upgrade, sent.cluster, node.name);
  const [first] = orders;
  // A server that is named goes alone.
  if (!first || orders.some(({ command }) => command.node !== undefined)) return undefined;
  const waiting = nodes.find((other) => {
    const state = tracked.states.get(other.name);
    const passedOver = !other.ready || !state || state.lastUpAt >= first.begunAt - tracked.staleMs;
    if (isServer(other) || passedOver || state.changedAt >= decidedSince) return false;
    return (
      isAheadOfOrigin(tracked, other, nodeRun.target) && !commands.wasSkipped(sent.upgrade, sent.cluster, other.name)
    );
  });
  return waiting && `The server ${label} began to go back before the worker ${waiting.name}.`;
};

export const GOING_BACK: Rule[] = [
  armsOnlyWhereSafe,
  onlyWhenOrdered,
  onlyToItsOrigin,
  serversKeepTheirMinor,
  workersGoFirst,
];

/** Once a rollback has begun on some node, the target that it takes back starts nowhere until a retry. */
export const releaseStaysStopped: Rule = ({ opens, nodeRun, commands, sent, fleet, decidedSince, label }) => {
  if (!opens || !nodeRun?.target || isRollback(nodeRun.plan) || !recipePart(nodeRun.plan)) return undefined;
  const key = `${sent.pipeline} ${sent.upgrade} ${nodeRun.target}`;
  const at = Math.max(...fleet.map(({ rolledBackAt }) => rolledBackAt.get(key) ?? -Infinity));
  const order = commands
    .rollbacks(sent.upgrade)
    .findLast(({ reply, begunAt }) => reply === "acknowledged" && begunAt <= at);
  if (!order || at >= decidedSince) return undefined;
  const allowed = commands.entries.some(({ command, endedAt }) => {
    if (endedAt < order.begunAt) return false;
    if (command.kind === "delete") return command.name === sent.upgrade;
    return command.kind === "retry" && command.upgrade === sent.upgrade && command.cluster === undefined;
  });
  return allowed ? undefined : `${label} began ${nodeRun.version} after its rollback, with no retry.`;
};

function lastOrder(commands: CommandLog, upgrade: string): ReturnType<CommandLog["rollbacks"]>[number] | undefined {
  const last = commands.rollbacks(upgrade).at(-1);
  return last?.reply === "acknowledged" ? last : undefined;
}

/** A rollback that has Succeeded has taken back every node that it was ordered for, or lists it as Skipped. */
export function notRolledBack(status: Status, { commands, fleet, pipeline }: FinalContext): Violation[] {
  const order = lastOrder(commands, status.upgrade)?.command;
  if (!order || status.phase !== "Succeeded") return [];
  return fleet.flatMap((tracked) => {
    if ((order.cluster ?? tracked.name) !== tracked.name || !commands.isSettled(tracked.name, status.upgrade))
      return [];
    const rows = status.clusters.find(({ name }) => name === tracked.name)?.nodes ?? [];
    return tracked.cluster.nodes().flatMap((node): Violation[] => {
      const listed = rows.some(({ name, phase }) => name === node.name && phase === "Skipped");
      const run = tracked.upgraded.get(node.name);
      if (listed || (order.node ?? node.name) !== node.name || run?.pipeline !== pipeline) return [];
      const target = status.targets.find(({ version }) => version === run.target)?.version;
      const halfChanged = failures(node).some(({ touched, plan }) => touched && plan === run.plan);
      if (target === undefined || !(halfChanged || isAheadOfOrigin(tracked, node, target))) return [];
      const message = `The rollback of ${status.upgrade} has Succeeded, though ${tracked.name}/${node.name} has not gone back from ${target}.`;
      return [{ promise: "Verified", message }];
    });
  });
}
