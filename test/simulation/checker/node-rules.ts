import { type Change, hasBegun, type Rule, takesDown, versionToChange, wasKnown } from "./change.ts";
import {
  asTag,
  compareVersions,
  failures,
  finishedLabel,
  finishedVersion,
  isEtcdMember,
  isOsPlan,
  isRollback,
  isServer,
  millis,
  minorOf,
  recipePart,
  runsApiServer,
} from "./notation.ts";
import { whatIsUnpatched } from "./os-patches.ts";

// The promises that are checked on one node at a time: Quorum, Skew, Once, Verified and Cordons.

const noServerDown: Rule = (change) => {
  const { node, nodes, tracked, nodeRun, label } = change;
  if (!takesDown(change) || !isServer(node)) return undefined;
  // Where quorum allows two servers at once, one that has started continues while the other restarts.
  const excused = (name: string): boolean => !!nodeRun?.takenDown && !!tracked.states.get(name)?.nodeRun?.takenDown;
  const down = nodes.find(
    (other) => other !== node && isServer(other) && !other.ready && wasKnown(change, other) && !excused(other.name),
  );
  return down && `The server ${label} was taken down while ${down.name} was NotReady.`;
};

const majorityStays: Rule = (change) => {
  const { node, nodes, tracked, label, decidedSince } = change;
  if (!takesDown(change) || !isEtcdMember(node) || tracked.lastLeftAt >= decidedSince) return undefined;
  const members = nodes.filter(isEtcdMember);
  const out = members.filter(
    (member) =>
      member === node ||
      tracked.states.get(member.name)?.nodeRun?.takenDown ||
      (!member.ready && wasKnown(change, member)),
  );
  // One or two members cannot keep a majority, and go one at a time.
  if (out.length === 1 || members.length - out.length > members.length / 2) return undefined;
  const names = out.map(({ name }) => name).join(", ");
  return `With ${label}, ${out.length} of ${members.length} etcd members were down or being upgraded (${names}).`;
};

export const QUORUM: Rule[] = [noServerDown, majorityStays];

const respectsSkew: Rule = (change) => {
  const { createsUpgradeJob, job, nodeRun, node, nodes, tracked, label } = change;
  const from = createsUpgradeJob ? versionToChange(change) : undefined;
  // What the container is told to install counts, whatever the node's mark says.
  const to = job?.spec.template.spec.containers[0].env.find(({ name }) => name.endsWith("_LATEST_VERSION"))?.value;
  if (from === undefined || to === undefined) return undefined;
  // A rollback has its own rules, in going-back.ts.
  if (isRollback(nodeRun?.plan ?? "")) return undefined;
  if (wasKnown(change, node)) {
    if (compareVersions(to, from) < 0) return `${label} got a Job to downgrade it from ${from} to ${to}.`;
    if (minorOf(to) > minorOf(from) + 1) return `${label} got a Job to skip a minor, from ${from} to ${to}.`;
  }
  if (isServer(node) || hasBegun(nodeRun)) return undefined;
  const versionOn = (name: string): string => tracked.cluster.apiServerVersion(name);
  const behind = nodes.find(
    (other) => runsApiServer(other) && wasKnown(change, other) && minorOf(versionOn(other.name)) < minorOf(to),
  );
  return behind && `The worker ${label} got a Job for ${to}, ahead of ${versionOn(behind.name)} on ${behind.name}.`;
};

export const SKEW: Rule[] = [respectsSkew];

const finishedStaysFinished: Rule = ({ opens, nodeRun, state, before, commands, sent, label }) => {
  const done = opens && nodeRun ? state.finished.get(nodeRun.plan) : undefined;
  if (!done || !nodeRun || done.version !== nodeRun.version) return undefined;
  // Removing the label is how a user asks for another run. A recipe's pull or snapshot installs nothing.
  if (finishedLabel(before, nodeRun.plan) !== done.hash || /pull|snapshot/.test(recipePart(nodeRun.plan) ?? "")) {
    return undefined;
  }
  const accounts = new Set(
    commands.plans.presentSince(nodeRun.plan, -Infinity).map(({ spec }) => spec.serviceAccountName),
  );
  if (accounts.size > 1 && done.hash !== nodeRun.hash) return undefined;
  const repeats = commands.upgrades.presentSince(sent.upgrade, -Infinity).some(({ schedule }) => schedule?.repeat);
  // OS updates have no version, so each later rollout installs them anew.
  if (isOsPlan(nodeRun.plan) && (nodeRun.tick ?? 0) > (done.tick ?? 0)) return undefined;
  if (repeats && done.tick !== nodeRun.tick) return undefined;
  return `${label} had finished ${nodeRun.plan} ${nodeRun.version}, and began it again.`;
};

const currentStaysUntouched: Rule = (change) => {
  const { nodeRun, state, node, label } = change;
  if (!nodeRun || !takesDown(change) || state.unfinished || !wasKnown(change, node)) return undefined;
  if (isRollback(nodeRun.plan) && state.kubeletUnfinished) return undefined;
  // `kubeadm upgrade apply` also brings the cluster's configuration up, which no node shows.
  const version = recipePart(nodeRun.plan) === "apply" ? undefined : versionToChange(change);
  if (version === undefined || compareVersions(version, nodeRun.version) !== 0) return undefined;
  return `${label} already ran ${version}, and was taken down to install it.`;
};

const successIsNotRepeated: Rule = ({ createsUpgradeJob, nodeRun, tracked, label }) => {
  if (!createsUpgradeJob || !nodeRun || nodeRun.upgradeJobs.length === 0) return undefined;
  const first = tracked.cluster
    .jobs()
    .find(({ name, verdict }) => nodeRun.upgradeJobs.includes(name) && verdict?.succeeded);
  return first && `${label} got a second upgrade Job, though ${first.name} had succeeded and was there to see.`;
};

export const ONCE: Rule[] = [finishedStaysFinished, currentStaysUntouched, successIsNotRepeated];

function whatIsUnverified(change: Change, plan: string, target: string): string | undefined {
  const { node, state, tracked, plans, now, clockSkewMs } = change;
  if (/pull|snapshot/.test(recipePart(plan) ?? "")) return undefined;
  if (!node.ready) return "it was NotReady";
  if (isOsPlan(plan)) return whatIsUnpatched(change);
  const version = versionToChange(change);
  if (version !== undefined && compareVersions(version, target) !== 0) return `it showed ${version}`;
  const result = state.results.get(plan);
  // The version is proof enough, for example when a node came back late from an attempt that had timed out.
  if (version === undefined && !result?.succeeded) return "no upgrade container had succeeded on it";
  if (!result?.succeeded) return undefined;
  const delays = plans.map(({ spec }) => millis(spec.postCompleteDelay ?? "0s"));
  // One worker's clock dates the Job's end, and another's ends the wait.
  if (delays.length > 0 && now + 2 * clockSkewMs < result.at + Math.min(...delays)) {
    return "its postCompleteDelay had not passed";
  }
  const heartbeat = tracked.cluster.heartbeat(node.name) ?? Infinity;
  return heartbeat < result.at ? "it had not renewed its Lease since its Job" : undefined;
}

/** A node that failed with the target installed, and is retried once healthy, needs only one patch and no step mark. */
function isOnlyVerified({ before, node }: Change): boolean {
  const left = failures(node).map(({ plan }) => plan);
  const cleared = failures(before).filter(({ plan, touched }) => touched && !left.includes(plan));
  // The target may have been changed since, to what the node runs.
  const targets = cleared.map(({ plan, version }) => finishedVersion(node, plan) ?? version);
  return node.ready && targets.some((version) => asTag(version) === asTag(node.kubeletVersion));
}

const finishedOnlyWhenVerified: Rule = (change) => {
  const { finishes, nodeRun, label } = change;
  if (!finishes) return undefined;
  if (!nodeRun && isOnlyVerified(change)) return undefined;
  if (!nodeRun) return `${label} was labelled as finished without having been in progress.`;
  const fault = whatIsUnverified(change, nodeRun.plan, nodeRun.version);
  return fault && `${label} was labelled as finished with ${nodeRun.plan} ${nodeRun.version}, though ${fault}.`;
};

export const VERIFIED: Rule[] = [finishedOnlyWhenVerified];

const MARK = "fleetroll/cordoned";

const liftsOnlyItsOwn: Rule = ({ uncordons, before, label }) =>
  uncordons && before.cordonedByOther ? `Somebody else's cordon on ${label} was lifted.` : undefined;

const marksItsOwn: Rule = ({ node, label }) =>
  node.unschedulable && !node.cordonedByOther && node.annotations[MARK] === undefined
    ? `fleetroll's cordon on ${label} has no mark.`
    : undefined;

const leavesNoneUnexplained: Rule = ({ closes, node, state, label }) => {
  if (!closes || !node.unschedulable || node.cordonedByOther || state.unfinished || failures(node).length > 0) {
    return undefined;
  }
  return `${label} was released with fleetroll's cordon still on, and no failure to explain it.`;
};

export const CORDONS: Rule[] = [liftsOnlyItsOwn, marksItsOwn, leavesNoneUnexplained];
