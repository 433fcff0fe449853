import { groupBy } from "../../data/collections.ts";
import type { Distribution } from "../../distributions/distribution.ts";
import { ETCD_LABEL } from "../../model/labels.ts";
import { doneMarksOf } from "../../model/marks.ts";
import type { ComponentView, NodeView } from "../../model/observations.ts";
import { isKubeletPart, type Part } from "../../model/recipe.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import type { Rollback } from "../../model/records/rollout.ts";
import { isRelease, isVersionOf } from "../../model/release.ts";
import { compareToTarget } from "../../model/version.ts";
import { targetOf } from "../../text/wording.ts";
import * as conditions from "../conditions/rollback.ts";
import type { PlanningContext } from "../context.ts";
import { apiServerVersion, readComponents } from "../control-plane.ts";
import { detectDistribution } from "../distribution.ts";
import { KUBELET_LAG, minorsBehind } from "../node/hazards.ts";
import { planHash } from "../plan-hash.ts";
import { recipeRevision } from "../recipe-plan.ts";
import { isBefore } from "../releases.ts";
import type { RemainingWork } from "../remaining-work.ts";
import { isServer, runsApiServer } from "../roles.ts";
import { nodesAtOnce } from "../strategy.ts";
import { findOneWayChange, listChanges, originOf } from "../way-back.ts";
import type { NoPath, UpgradePath, Wave } from "./upgrade-path.ts";

// The waves of a rollback. The marks that the release has left on each node say where that node came from.

/** One part of a node that the release has changed. */
interface Change {
  node: NodeView;
  part: Part;
  origin: string;
  /** What it runs now, or may run if it is down. */
  version: string;
  unfinished: boolean;
  work: RemainingWork;
}

interface RollbackContext extends PlanningContext {
  distribution: Distribution;
  target: string;
  components: ComponentView[];
}

export async function buildRollbackPath(planning: PlanningContext, rollback: Rollback): Promise<UpgradePath | NoPath> {
  const { reader, nodes, rollout, cluster } = planning;
  const detected = await detectDistribution(reader, (await reader.read({ kind: "identity" })).version, nodes);
  const target = rollout.plans.find((each) => detected.distribution && each.distribution === detected.name)?.version;
  const nothing = (subject: string): NoPath => ({
    verdict: { standing: "skipped", why: conditions.nothingToRollBack(subject, target) },
  });
  if (!detected.distribution || target === undefined) return nothing(`Cluster ${cluster.name}`);

  const { distribution } = detected;
  const components = await readComponents(reader, nodes.filter(isServer));
  const context: RollbackContext = { ...planning, distribution, target, components };
  const parts: Part[] = distribution.installer.kind === "scripts" ? ["apply", "kubelet"] : ["node"];
  const all = parts.flatMap((part) => nodes.flatMap((node) => findChange(context, node, part) ?? []));

  const named = rollback.named.filter((each) => each.cluster === cluster.name);
  const whole = rollback.all || named.some(({ node }) => node === undefined);
  const ofNamed = all.filter(({ node }) => named.some((each) => each.node === node.name));
  const refusal = checkServers(context, all);
  const changes = whole && !refusal ? all : ofNamed;
  // Named workers go back first, and only put off the refusal of the rest.
  const hasWork = changes.some(({ work }) => work.kind === "upgrade");
  if (refusal && (changes.some(({ node }) => isServer(node)) || (whole && !hasWork))) return { verdict: refusal };
  const [first] = changes;
  const unknown = named.find(({ node }) => node !== undefined && !nodes.some(({ name }) => name === node))?.node;
  if (!first && !whole && unknown !== undefined)
    return { verdict: { standing: "unmatched", why: conditions.noSuchNode(cluster.name, unknown) } };
  if (!first) return nothing(whole ? `Cluster ${cluster.name}` : `Node ${named[0]?.node}`);
  const verdict = checkWorkers(context, changes);
  // To pass over every node is no success.
  const allDown = changes.every(({ work }) => work.kind === "skip" && work.why.reason === "NodeNotReady");
  if (allDown && first.work.kind === "skip") return { verdict: { standing: "unmatched", why: first.work.why } };
  return verdict ? { verdict } : { waves: toWaves(context, changes, parts), warnings: [] };
}

function findChange(context: RollbackContext, node: NodeView, part: Part): Change | undefined {
  const { distribution, target, components, clusterRollout } = context;
  const marks = listChanges(node, target, part);
  const origin = originOf(marks);
  if (!origin || !isRelease(origin) || !isVersionOf(distribution.name, origin)) return undefined;
  if (compareToTarget(origin, target) !== "older") return undefined;
  const reported = isKubeletPart(part) ? node.kubeletVersion : apiServerVersion(node, components);
  const unfinished = marks.find((mark) => mark.unfinished);
  const change = {
    node,
    part,
    origin,
    version: (!node.ready && unfinished?.version) || reported,
    unfinished: !!unfinished,
  };
  if (!unfinished && compareToTarget(reported, origin) !== "newer")
    return marks.some(({ rollback }) => rollback) ? { ...change, work: { kind: "done" } } : undefined;
  if (compareToTarget(reported, target) === "newer")
    return { ...change, work: { kind: "skip", why: conditions.movedOn(node.name, reported, target) } };
  if (node.ready) return { ...change, work: { kind: "upgrade" } };
  const why = conditions.passedOver(node.name, targetOf({ ...clusterRollout, node: node.name }));
  return { ...change, work: { kind: "skip", why } };
}

/** A datastore that a newer minor has written to cannot be read by the older one. */
function checkServers(context: RollbackContext, changes: Change[]): Verdict | undefined {
  const { clusterRollout, nodes, distribution, components } = context;
  const ofServers = changes.filter(({ node, part }) => isServer(node) && part !== "kubelet");
  const [found] = ofServers.flatMap((change) => {
    const oneWay = findOneWayChange(change.node, change.origin, change.version);
    return oneWay ? { ...change, etcd: oneWay.kind === "etcd" ? oneWay : undefined } : [];
  });
  if (!found) return undefined;
  const { node, origin, version, etcd } = found;
  const why = conditions.serverCannotGoBack({
    ...{ server: node.name, origin, version, etcd, cluster: clusterRollout.cluster, target: targetOf(clusterRollout) },
    hasWorkers: changes.some((change) => !isServer(change.node) && change.work.kind === "upgrade"),
  });
  const hasEtcd = components.length > 0 || nodes.some(({ labels }) => ETCD_LABEL in labels);
  const moved = new Set(changes.flatMap((change) => (change.work.kind === "done" ? [] : change.node.name)));
  const steps = distribution.restoreSteps(hasEtcd ? "etcd" : "sqlite");
  const runbook = conditions.runbook(origin, findSnapshot(context, origin), [...moved], steps);
  return { standing: "unmatched", why, runbook };
}

/** The oldest since the release began. A node keeps only the mark of its latest, so the tasks are asked too. */
function findSnapshot({ existing, nodes }: RollbackContext, origin: string): conditions.SnapshotPlace | undefined {
  const ofMarks = nodes
    .filter(isServer)
    .flatMap((node) => doneMarksOf(node).map((mark) => ({ ...mark, node: node.name })));
  return [...existing, ...ofMarks]
    .flatMap(({ node, snapshot, from }) =>
      snapshot && isRelease(from) && !isBefore(from, origin) ? { node, path: snapshot, from } : [],
    )
    .toSorted((a, b) => (isBefore(a.from, b.from) ? -1 : 1))[0];
}

function checkWorkers({ nodes, components }: RollbackContext, changes: Change[]): Verdict | undefined {
  const apiServers = nodes.filter(runsApiServer).map((node) => apiServerVersion(node, components));
  for (const { node, origin, work } of changes) {
    const ahead = apiServers.find((version) => minorsBehind(origin, version) > KUBELET_LAG);
    if (ahead && work.kind === "upgrade")
      return { standing: "unmatched", why: conditions.tooFarBehind(node.name, origin, ahead, KUBELET_LAG) };
  }
  return undefined;
}

/** Workers go before servers. Nodes that came from different versions need different Plans. */
function toWaves(context: RollbackContext, changes: Change[], parts: Part[]): Wave[] {
  const failedFirst = changes.toSorted((a, b) => Number(b.unfinished) - Number(a.unfinished));
  return [false, true].flatMap((servers) =>
    parts.flatMap((part) => {
      const own = failedFirst.filter((change) => change.part === part && isServer(change.node) === servers);
      return [...groupBy(own, ({ origin }) => origin)].map(([version, group]) =>
        toWave(context, group, { servers, part, version }),
      );
    }),
  );
}

function toWave(
  { upgrade, distribution, nodes, now }: RollbackContext,
  changes: Change[],
  { servers, part, version }: { servers: boolean; part: Part; version: string },
): Wave {
  const { spec } = upgrade.resource;
  const role = part === "apply" ? "rollback-apply" : servers ? "rollback-servers" : "rollback-workers";
  const alone = nodes.length === 1;
  const revision = recipeRevision(spec, {
    distribution: distribution.name,
    part,
    role,
    version,
    alone,
    rollback: true,
  });
  const works = new Map(changes.map(({ node, work }) => [node.name, work]));
  const workOn = ({ name }: NodeView): RemainingWork => works.get(name) ?? { kind: "unselected" };
  const concurrency = part === "apply" ? 1 : nodesAtOnce(spec, servers, nodes);
  const { plan } = revision;
  return { servers, of: { plan, version, hash: planHash(plan, version, {}), now, revision, concurrency, workOn } };
}
