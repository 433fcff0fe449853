import type { Change, Rule } from "./change.ts";
import { type CommandLog, stageOf, stagesOf } from "./commands.ts";
import type { StoredEvent } from "./contract.ts";
import { countsIn, type Harm, harmsIn } from "./health.ts";
import { compareVersions, isRollback, millis, minorOf, selects } from "./notation.ts";
import type { NodeView, Stage, UpgradeSpec } from "./product.d.ts";
import type { NodeRun, TrackedCluster } from "./tracked-cluster.ts";

/** A node that vanished or reverted in its upgrade is no evidence that the release is good. */
function lostIn(
  tracked: TrackedCluster,
  commands: CommandLog,
  by: Pick<NodeRun, "pipeline" | "upgrade">,
  rollout: string | undefined,
  before: number,
): Harm | undefined {
  return harmsIn(tracked, commands, by, before).find(
    ({ kind, nodeRun, since }) => kind === "lost" && nodeRun.start?.rollout === rollout && since < before,
  );
}

const stopsAfterLostNode: Rule = ({ opens, nodeRun, tracked, commands, label }) => {
  if (!opens || !nodeRun?.start) return undefined;
  const lost = lostIn(tracked, commands, nodeRun, nodeRun.start.rollout, nodeRun.start.since);
  // With several slots, fleetroll may not have noticed the loss yet.
  return lost?.nodeRun.noticedAt !== undefined ? `${label} began though ${lost.text}.` : undefined;
};

export function doneThoughLost(stored: StoredEvent, tracked: TrackedCluster, commands: CommandLog): string | undefined {
  const { event, pipeline, handledSince } = stored;
  if (event.type !== "ClusterSucceeded") return undefined;
  const lost = lostIn(tracked, commands, { pipeline, upgrade: event.upgrade }, event.rollout, handledSince);
  return lost && `${tracked.name} counted as done, though ${lost.text}.`;
}

/**
 * Whether any node of the cluster has what this run installs. Channels may give each distribution a different patch.
 */
function hasRelease({ cluster, states }: TrackedCluster, { version }: NodeRun): boolean {
  if (!version.startsWith("v1.")) {
    return [...states.values()].some(({ everFinished }) => [...everFinished].some((each) => each.endsWith(version)));
  }
  const build = (of: string): string => /k3s|rke2/.exec(of)?.[0] ?? "kubeadm";
  return cluster.nodes().some(({ kubeletVersion }) => {
    if (build(kubeletVersion) !== build(version)) return minorOf(kubeletVersion) >= minorOf(version);
    return compareVersions(kubeletVersion, version) >= 0;
  });
}

function allowance(amount: number | string | undefined, size: number): number {
  return typeof amount === "string" ? Math.floor((Number.parseFloat(amount) * size) / 100) : (amount ?? 0);
}

/** The next stage cannot have opened before this one's first node was done and had soaked, nor before its approval. */
function earliestOpening(
  { commands, sent }: Change,
  stage: Stage,
  next: Stage,
  stageClusters: TrackedCluster[],
  rollout: string,
): number {
  const finishes = stageClusters.map(
    ({ firstFinishes }) => firstFinishes.get(`${sent.pipeline} ${rollout}`) ?? Infinity,
  );
  const first = Math.min(...finishes);
  const approval = commands.entries.find(({ command }) => command.kind === "approve" && command.stage === next.name);
  const soaked = first === Infinity ? -Infinity : first + millis(stage.soak ?? "0s");
  return Math.max(soaked, next.approval && approval ? approval.begunAt : -Infinity);
}

function lackOfEvidence(
  change: Change,
  nodeRun: NodeRun,
  spec: UpgradeSpec,
  stage: Stage,
  next: Stage,
): string | undefined {
  const { commands, fleet, now } = change;
  const versions = ({ name }: TrackedCluster) => commands.clusterLabels.presentSince(name, -Infinity);
  const stageClusters = fleet.filter((each) => versions(each).some((labels) => stageOf(spec, labels) === stage));
  const opening = earliestOpening(change, stage, next, stageClusters, nodeRun.start?.rollout ?? "");
  const counts = (each: TrackedCluster, harm: Harm): boolean =>
    countsIn(nodeRun.start?.rollout, harm) &&
    (harm.kind === "lost" || harm.kind === "workload" || harm.since + each.staleMs < opening);
  const problemOf = (each: TrackedCluster): string | undefined => {
    const harm = harmsIn(each, commands, nodeRun, now).find((found) => counts(each, found));
    if (harm) return `in ${each.name} ${harm.text}`;
    return each.awaySince < opening ? `${each.name} did not answer` : undefined;
  };
  const problems = stageClusters.map(problemOf);
  const proved = stageClusters.some((each, index) => problems[index] === undefined && hasRelease(each, nodeRun));
  if (!proved && !stage.optional) return problems.find(Boolean) ?? `no cluster of ${stage.name} had ${nodeRun.version}`;
  const applied = commands.entries.find(
    ({ command }) =>
      command.kind === "apply" &&
      command.resources.some(({ kind, metadata }) => kind === "Upgrade" && metadata.name === nodeRun.upgrade),
  );
  const plans = (spec.plans ?? []).flatMap((name) => commands.plans.presentSince(name, -Infinity));
  const isLeftOut = ({ kubeletVersion, labels }: NodeView): boolean =>
    (nodeRun.version.startsWith("v1.") && compareVersions(kubeletVersion, nodeRun.version) > 0) ||
    (plans.length > 0 && !plans.some((plan) => selects(plan.spec.nodeSelector, labels)));
  // A cluster that joined late, or has left, may not count in this stage. Nor does one that answered, and whose nodes
  // are all newer or in no Plan.
  const wasSkipped = ({ cluster, firstWorkedAt, awaySince }: TrackedCluster): boolean =>
    awaySince > (applied?.begunAt ?? Infinity) && firstWorkedAt.size === 0 && cluster.nodes().every(isLeftOut);
  const counted = problems.filter((problem, index) => {
    const cluster = stageClusters[index];
    // A held cluster is passed over, unless the release has harmed it.
    const held = commands.holds.presentSince(cluster.name, -Infinity).length > 0;
    if (held && !harmsIn(cluster, commands, nodeRun, now).some((harm) => counts(cluster, harm))) return false;
    return problem && commands.isSettled(cluster.name, nodeRun.upgrade) && !wasSkipped(cluster);
  });
  const allowed =
    allowance(stage.maxFailures, stageClusters.length) + allowance(stage.maxUnreachable, stageClusters.length);
  return counted.length > allowed ? counted[0] : undefined;
}

/**
 * Checks the first node of a stage. It is a violation only under every version that the Upgrade and the cluster's
 * labels have had.
 */
const opensOnEvidence: Rule = (change) => {
  const { opens, nodeRun, commands, tracked, sent, openedStages } = change;
  // All of a rollback's stages are open at once.
  if (!opens || !nodeRun?.start || isRollback(nodeRun.plan)) return undefined;
  // It needs no evidence, and spares the stage's other clusters none.
  if (commands.expedites(sent.upgrade, tracked.name).length > 0) return undefined;
  const gaps = commands.upgrades.presentSince(sent.upgrade, -Infinity).flatMap((spec) =>
    commands.clusterLabels.presentSince(tracked.name, -Infinity).map((labels) => {
      const own = stageOf(spec, labels);
      const earlier = own ? stagesOf(spec).slice(0, stagesOf(spec).indexOf(own)) : [];
      return earlier
        .filter(
          ({ name }) => !commands.entries.some(({ command }) => command.kind === "skip" && command.stage === name),
        )
        .map((stage) => own && lackOfEvidence(change, nodeRun, spec, stage, own))
        .find(Boolean);
    }),
  );
  const key = `${sent.pipeline} ${nodeRun.start.rollout} ${nodeRun.start.stage}`;
  const first = !openedStages.has(key);
  openedStages.add(key);
  if (!first || gaps.length === 0 || gaps.includes(undefined)) return undefined;
  return `The stage ${nodeRun.start.stage} opened with ${tracked.name}, though ${gaps.at(-1)}.`;
};

export const EVIDENCE: Rule[] = [stopsAfterLostNode, opensOnEvidence];
