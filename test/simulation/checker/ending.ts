import type { Ending, Violation } from "./contract.ts";
import { blamelessFailures } from "./false-alarms.ts";
import { failures } from "./nodes.ts";
import { HOUR } from "./notation.ts";
import type { Explained, Status } from "./product.d.ts";
import { type Claim, isTrue, type World } from "./reasons.ts";
import { falseSuccesses } from "./success.ts";

/** Twice a second for a cluster is a loop; a look every few seconds, at a node that is held up, is not. */
const MOST_MESSAGES_PER_CLUSTER_HOUR = 2000;
/** A node that flaps is news each time. */
const MESSAGES_PER_FLAP = 8;
const WAITING = /^(Pending|Running|Paused|Blocked|Preparing|Draining|Upgrading|Verifying)$/;

export async function judgeEnding(ending: Ending, world: World): Promise<Violation[]> {
  const { api, deadLetters, lull, pipeline, blameless } = ending;
  const violations: Violation[] = [];
  if (deadLetters > 0) violations.push({ promise: "Quiet", message: `${pipeline} has ${deadLetters} dead letters.` });
  const flaps = world.fleet.flatMap(({ cluster }) =>
    cluster.history.filter(({ type, at }) => type === "nodeNotReady" && at > world.now - lull.ms),
  );
  const routine = (MOST_MESSAGES_PER_CLUSTER_HOUR * world.fleet.length * lull.ms) / HOUR;
  if (lull.messages > routine + MESSAGES_PER_FLAP * flaps.length) {
    const message = `${pipeline} handled ${lull.messages} messages in ${lull.ms / 1000} s in which nothing happened.`;
    violations.push({ promise: "Quiet", message });
  }

  const listed = (await api.listUpgrades({})).items.map(({ metadata }) => metadata.name);
  for (const name of world.orders.upgrades.names()) {
    if (listed.includes(name) || world.orders.upgrades.since(name, Infinity).includes(undefined)) continue;
    violations.push({ promise: "NeverSilent", message: `The Upgrade ${name} was acknowledged, and is not listed.` });
  }
  for (const upgrade of listed) {
    const status = await api.status({ upgrade });
    violations.push(...falseSuccesses(status, world));
    for (const message of blameless ? blamelessFailures(status, world) : [])
      violations.push({ promise: "Unharmed", message });
    violations.push(...untruths(status, world).map((message): Violation => ({ promise: "NeverSilent", message })));
  }
  return violations;
}

function untruths(status: Status, world: World): string[] {
  const specs = world.orders.upgrades.presentSince(status.upgrade, Infinity);
  const judge = (what: string, wait: Explained & { phase: string }, where: Partial<Claim>): string[] => {
    const subject = `${what} of ${status.upgrade} is ${wait.phase}`;
    if (wait.phase === "Succeeded") return [];
    if (!wait.reason || !wait.message) return [`${subject}, and does not say why.`];
    // A node whose cluster has failed, or was skipped, repeats what became of the cluster.
    const { cluster, node } = where;
    if (node && cluster && !WAITING.test(cluster.phase) && wait.reason === cluster.reason) return [];
    if (!WAITING.test(wait.phase) || specs.some((spec) => isTrue({ ...world, status, spec, wait, ...where })))
      return [];
    return [`${subject} as ${wait.reason}, which is not true: "${wait.message}"`];
  };
  return [
    ...judge("The rollout", status, {}),
    ...status.clusters.flatMap((cluster) => {
      const where = { cluster, stage: cluster.stage };
      return [
        ...judge(`The cluster ${cluster.name}`, cluster, where),
        ...cluster.nodes.flatMap((node) => judge(`The node ${cluster.name}/${node.name}`, node, { ...where, node })),
      ];
    }),
  ];
}

/** A node that this home has left marked or cordoned must be one that it still speaks of. */
export async function strandedNodes({ api, pipeline }: Ending, { fleet, orders }: World): Promise<Violation[]> {
  const violations: Violation[] = [];
  for (const { cluster, lives, awayFrom } of fleet) {
    for (const node of cluster.nodes()) {
      const passage = lives.get(node.name)?.passage;
      const cordoned = node.unschedulable && !node.cordonedByOther;
      if (passage ? passage.pipeline !== pipeline : !cordoned || failures(node).length > 0) continue;
      // Nothing can be taken off a node in a cluster that does not answer.
      if (cluster.access !== "open" || awayFrom.has(pipeline)) continue;
      const told = await api.explain({ cluster: cluster.name, node: node.name }).catch(() => undefined);
      const rows = told?.upgrades.flatMap(({ nodes }) => nodes) ?? [];
      if (rows.some(({ phase, reason }) => reason && /Preparing|Draining|Upgrading|Verifying|Failed/.test(phase)))
        continue;
      const warnings = told?.upgrades.flatMap((account) => account.warnings) ?? [];
      const said = `${node.name} stays ${cordoned ? "cordoned" : "marked as in progress"}`;
      if (warnings.some((warning) => warning.includes(said))) continue;
      // Of a cluster that was deleted, it can only tell what it last knew.
      const deleted = orders.clusterSpecs.since(cluster.name, Infinity).includes(undefined);
      if (deleted && told?.warnings.some((warning) => warning.includes(`${node.name} may still be cordoned`))) continue;
      const state = cordoned ? "cordoned by fleetroll" : "marked as in progress";
      const message = `${cluster.name}/${node.name} is left ${state}, and explain gives no reason for that.`;
      violations.push({ promise: cordoned ? "Cordons" : "NeverSilent", message });
    }
  }
  return violations;
}
