import { sameData } from "../../model/digest.ts";
import { MAX_CLUSTER_NODES } from "../../model/limits.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Why } from "../../model/reasons.ts";
import type { Member, Verdict } from "../../model/records/member.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { bucketOf, type Task, type TaskChange } from "../../model/records/task.ts";
import { revisionOf, type Situation } from "../cluster/work.ts";
import { look, type Observing, together } from "../observing.ts";
import { isServer } from "../roles.ts";
import { matches } from "../selectors.ts";
import { type Goal, needOf } from "./need.ts";
import { taskFor, taskWithoutNode } from "./node-task.ts";
import { type Batch, fatalFlaw, strayCordons, warningsAbout } from "./preflight.ts";
import { hashWith, missingSecret, secretsOf } from "./secrets.ts";
import { selectsNothing, skippedNodes, verdictOn } from "./verdict.ts";
import { rankOf, wavesOf } from "./waves.ts";

const MOST_WARNINGS = 20;

export interface Planned {
  member: Member;
  /** In the order in which they start. */
  tasks: Task[];
  changes: TaskChange[];
}

interface PlanGoal extends Goal {
  revision: string;
  missing?: Why;
}

function idOf({ node, plan }: Pick<Task, "node" | "plan">): string {
  return `${node} ${plan}`;
}

/** A task that was taken over has a twin from the plan before. The one that has come further counts. */
function byNodeAndPlan(tasks: Task[]): Map<string, Task> {
  const weight = (task: Task): number => ["aside", "todo", "done", "failed", "active"].indexOf(bucketOf(task));
  return new Map(tasks.toSorted((a, b) => weight(a) - weight(b)).map((task) => [idOf(task), task]));
}

function* goalsOf(situation: Situation, nodes: NodeView[]): Observing<PlanGoal[]> {
  const { plans, tick } = situation.rollout;
  return yield* together(
    plans.map(function* ({ version, revision: digest }): Observing<PlanGoal> {
      const revision = revisionOf(situation, digest);
      const { plan } = revision;
      const secrets = yield* secretsOf(revision);
      const selects = nodes.some(({ labels }) => matches(plan.spec.nodeSelector, labels));
      const missing = selects ? missingSecret(revision, secrets) : undefined;
      return { plan, version, tick, revision: digest, hash: hashWith(revision, version, secrets), missing };
    }),
  );
}

function layOut(
  situation: Situation,
  goals: PlanGoal[],
  nodes: NodeView[],
  existing: Task[],
): { tasks: Task[]; batches: Batch[] } {
  const { member, rollout, now } = situation;
  const recorded = byNodeAndPlan(existing);
  const earlier = new Map<string, Task["after"]>();
  const tasks = new Map<string, Task>();
  const batches = wavesOf(goals).map(({ of: goal, servers }, wave): Batch => {
    const { version, hash, revision } = goal;
    const plan = goal.plan.metadata.name;
    const inWave: Task[] = [];
    const changing = nodes.filter((node) => {
      if (isServer(node) !== servers) return false;
      const old = recorded.get(idOf({ node: node.name, plan }));
      const after = earlier.get(node.name) ?? [];
      const need = needOf(node, goal);
      const fresh: Task = {
        ...{ upgrade: member.upgrade, cluster: member.cluster, rolloutId: rollout.id, phase: "Pending", since: now },
        ...{ node: node.name, uid: node.uid, server: servers, from: node.kubeletVersion, rank: rankOf(wave, node) },
        ...{ plan, revision, version, hash, after },
      };
      const task = old?.run ? old : taskFor(member, node, need, fresh, old?.uid === node.uid ? old : undefined);
      if (!task) return false;
      inWave.push(old && sameData({ ...old, since: task.since }, task) ? old : task);
      const open = task.phase !== "Succeeded" && task.phase !== "Skipped";
      if (open) earlier.set(node.name, [...after, { plan, hash }]);
      return open && need.kind === "upgrade";
    });
    for (const task of inWave.sort((a, b) => a.rank.localeCompare(b.rank))) tasks.set(idOf(task), task);
    return { goal, nodes: changing };
  });

  const present = new Set(nodes.map(({ name }) => name));
  for (const [id, old] of recorded) {
    const ours = old.rolloutId === rollout.id && goals.some(({ plan }) => plan.metadata.name === old.plan);
    if (old.run) tasks.set(id, old);
    else if (ours && !present.has(old.node)) tasks.set(id, taskWithoutNode(old, now));
  }
  return { tasks: [...tasks.values()], batches };
}

function changesBetween(existing: Task[], tasks: Task[]): TaskChange[] {
  const [before, after] = [new Set(existing), new Set(tasks)];
  const successors = new Map(tasks.filter((task) => !before.has(task)).map((task) => [idOf(task), task]));
  const changes: TaskChange[] = [];
  const twins: TaskChange[] = [];
  for (const old of existing.filter((task) => !after.has(task))) {
    const successor = successors.get(idOf(old));
    successors.delete(idOf(old));
    (successor ? changes : twins).push({ before: old, after: successor });
  }
  // Removals go first, since a twin may stand under the key that its successor is about to take.
  return [...twins, ...changes, ...[...successors.values()].map((task) => ({ after: task }))];
}

function planned(situation: Situation, tasks: Task[], verdict: Verdict | undefined, warnings: string[]): Member {
  const { member, rollout, now } = situation;
  const done = tasks.filter(({ phase }) => phase === "Succeeded" || phase === "Skipped").length;
  const forgiven = member.retry !== undefined || member.failure?.plans !== plansDigest(rollout);
  return {
    ...member,
    replan: false,
    retry: undefined,
    failure: forgiven ? undefined : member.failure,
    planned: { at: now, verdict, warnings: warnings.slice(0, MOST_WARNINGS), total: tasks.length, done },
  };
}

function* rivalry(goals: Goal[]): Observing<{ why?: Why; warnings: string[] }> {
  const rivals = yield* look({ kind: "rivalPlans", names: goals.map(({ plan }) => plan.metadata.name) });
  const running = rivals.find(({ controllerRuns }) => controllerRuns);
  if (!running) {
    const warn = ({ namespace, name }: { namespace: string; name: string }): string =>
      `The cluster has system-upgrade-controller's Plan ${namespace}/${name}, though no such controller runs. Delete that Plan before one does.`;
    return { warnings: rivals.map(warn) };
  }
  const { namespace, name } = running;
  const message = `system-upgrade-controller has a Plan ${namespace}/${name} in this cluster too, and both would take nodes down. To hand it over: kubectl delete plans.upgrade.cattle.io -n ${namespace} ${name}`;
  return { why: { reason: "RivalController", message }, warnings: [] };
}

/** A verdict that comes before any node is looked at. A retry keeps until there is a plan to apply it to. */
export function stopped(situation: Situation, existing: Task[], verdict: Verdict): Planned {
  const { retry, failure } = situation.member;
  return { member: { ...planned(situation, existing, verdict, []), retry, failure }, tasks: existing, changes: [] };
}

/** Looks at a whole cluster, and lays out every node's task. Nodes in progress are left as they are. */
export function* planCluster(situation: Situation, existing: Task[]): Observing<Planned> {
  const { cluster } = situation;
  const stop = (verdict: Verdict): Planned => stopped(situation, existing, verdict);
  const { uid } = yield* look({ kind: "identity" });
  if (cluster.uid !== undefined && uid !== cluster.uid) {
    const message = `${cluster.server} now answers as another cluster than the ${cluster.name} that was imported. If it was rebuilt: fleetroll delete cluster ${cluster.name}, and import it again.`;
    return stop({ standing: "blocked", why: { reason: "ClusterChanged", message } });
  }
  const nodes = yield* look({ kind: "nodes", which: "all" });
  if (nodes.length > MAX_CLUSTER_NODES) {
    const message = `Cluster ${cluster.name} has ${nodes.length} nodes, and the limit is ${MAX_CLUSTER_NODES.toLocaleString("en")}.`;
    return stop({ standing: "failed", why: { reason: "TooManyNodes", message } });
  }

  const goals = yield* goalsOf(situation, nodes);
  const missing = goals.find((goal) => goal.missing)?.missing;
  if (missing) return stop({ standing: "blocked", why: missing });

  const { tasks, batches } = layOut(situation, goals, nodes, existing);
  const empty = goals.filter(({ plan }) => !tasks.some((task) => task.plan === plan.metadata.name));
  const emptyPlans = empty.map(({ plan }) => selectsNothing(plan, nodes));
  const open = tasks.filter(({ phase }) => phase !== "Succeeded" && phase !== "Skipped");
  const rival = open.length > 0 ? yield* rivalry(goals) : { warnings: [] };
  const flaw = fatalFlaw(batches, nodes);
  const verdict: Verdict | undefined = flaw
    ? { standing: "failed", why: flaw }
    : rival.why
      ? { standing: "blocked", why: rival.why }
      : verdictOn(tasks, emptyPlans);

  const accountedFor = new Set(open.map(({ node }) => node));
  const warnings = [
    ...strayCordons(nodes.filter(({ name }) => !accountedFor.has(name))),
    ...(tasks.length > 0 ? emptyPlans : []),
    ...rival.warnings,
    ...(flaw ? [] : warningsAbout(batches, nodes)),
    ...(verdict?.standing === "skipped" ? [] : skippedNodes(tasks)),
  ];
  return { member: planned(situation, tasks, verdict, warnings), tasks, changes: changesBetween(existing, tasks) };
}
