// Plain data for calling the engine's rules directly, with no pipeline and no store.
import { planSchema } from "../../shared/model/plan.ts";
import { workloadName, workloadOf, workloadView } from "../../shared/model/workload.ts";

export const NOW = Date.parse("2030-01-07T12:00:00Z");
export const OLD = "v1.33.5+k3s1";
export const NEW = "v1.34.1+k3s1";
export const HASH = "a".repeat(56);
const DAY_AGO = NOW - 86_400_000;

export function aNode(name = "w1", changes = {}) {
  const state = { unschedulable: false, cordonedByOther: false, ready: true, readySince: DAY_AGO, kubeletVersion: OLD };
  return { name, uid: `uid-${name}`, resourceVersion: "1", labels: {}, annotations: {}, ...state, ...changes };
}

export function aServer(name = "s1", changes = {}) {
  const labels = { "node-role.kubernetes.io/control-plane": "true", "node-role.kubernetes.io/etcd": "true" };
  return aNode(name, { labels, ...changes });
}

/** A Ready pod on w1. `web-1` belongs to the Deployment `shop/web`. */
export function aPod(name = "web-1", changes = {}) {
  return {
    ...{ namespace: "shop", name, uid: `uid-${name}`, labels: { "pod-template-hash": "abc" }, node: "w1" },
    controller: { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${name.replace(/-\w+$/, "")}-abc` },
    ...{ phase: "Running", ready: true, mirror: false, hasEmptyDir: false, createdAt: DAY_AGO },
    ...changes,
  };
}

export function aPlan(spec = {}, metadata = {}) {
  return planSchema.parse({
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name: "agent-plan", ...metadata },
    spec: { concurrency: 1, nodeSelector: {}, version: NEW, upgrade: { image: "rancher/k3s-upgrade" }, ...spec },
  });
}

/** A Pending task that takes w1 from OLD to NEW. */
export function aTask(changes = {}) {
  return {
    ...{ upgrade: "fleet", cluster: "lab", node: "w1", uid: `uid-${changes.node ?? "w1"}`, server: false },
    ...{ plan: "agent-plan", rolloutId: "rollout-1", revision: "revision-1", rank: "0000.0", after: [] },
    ...{ from: OLD, version: NEW, hash: HASH, phase: "Pending", since: NOW },
    ...changes,
  };
}

/** A task that has just reached `run.step`. */
export function anActiveTask(run = {}, changes = {}) {
  const settings = { id: "run-1", revision: "revision-1", kubernetes: true, settleMs: 0, ttlSeconds: 900 };
  const progress = { step: "upgrade", stepAt: NOW, attempt: 1, spent: 0, touched: false };
  return aTask({ phase: "Upgrading", run: { ...settings, ...progress, ...run }, ...changes });
}

/**
 * A reader of `nodes` and `pods`. `replicas` has the desired count of each workload by its name, and defaults to the
 * number of its pods. Any other key is the answer to reads of that kind, or a function that makes it.
 */
export function aReader({ nodes = [], pods = [], replicas = {}, ...answers } = {}) {
  const filters = {
    all: () => true,
    servers: ({ labels }) => Object.keys(labels).some((key) => key.startsWith("node-role.kubernetes.io/")),
    "not-ready": ({ ready }) => !ready,
    unsteady: ({ ready, readySince }, since) => !ready || readySince >= since,
  };
  function viewOf(ref) {
    const own = pods.filter((pod) => workloadName(workloadOf(pod)) === workloadName(ref));
    return workloadView(ref, { uid: `uid-${ref.name}`, desired: replicas[ref.name] ?? own.length }, own);
  }
  const known = {
    identity: { uid: "uid-lab", version: NEW },
    nodes: ({ which, since }) => nodes.filter((node) => filters[which](node, since)),
    node: ({ name }) => nodes.find((node) => node.name === name) ?? null,
    pods: ({ node }) => pods.filter((pod) => pod.node === node),
    allPods: pods,
    workloads: ({ wanted }) => wanted.map(viewOf),
    jobs: { jobs: [], pods: [] },
    ...{ components: [], rivalPods: [], logs: [], exists: true, nodeLease: null, warning: null, dryRun: null },
    check: { result: "pass" },
    ...answers,
  };
  async function answer(kind, request) {
    if (!(kind in known)) throw new Error(`The test gives no answer to a read of ${kind}`);
    return typeof known[kind] === "function" ? known[kind](request) : known[kind];
  }
  return { read: (read) => answer(read.kind, read), check: (check) => answer("check", check) };
}

/** A ReconcileContext for cluster `lab` of Upgrade `fleet`. `spec` is the Upgrade's, and `clusterRollout` is merged. */
export function aContext({ spec = {}, plan = aPlan(), clusterRollout = {}, ...changes } = {}) {
  const { name } = plan.metadata;
  const resource = { metadata: { name: "fleet" }, spec: { plans: [name], clusters: {}, ...spec } };
  return {
    now: NOW,
    upgrade: { resource, generation: 1, inputs: "", appliedAt: DAY_AGO, newest: 1, buried: 0 },
    rollout: {
      ...{ upgrade: "fleet", number: 1, id: "rollout-1", createdAt: DAY_AGO, phase: "Running", since: DAY_AGO },
      ...{ generation: 1, look: 0, stages: [{ name: "all" }] },
      plans: [{ name, version: NEW, hash: HASH, revision: "revision-1" }],
    },
    cluster: { name: "lab", labels: {}, spec: {}, server: "", credentialId: "", importedAt: DAY_AGO },
    clusterRollout: {
      ...{ upgrade: "fleet", cluster: "lab", rollout: 1, stage: "all", standing: "running", since: NOW },
      ...{ look: 0, replan: false, ...clusterRollout },
    },
    calendars: [],
    revisions: new Map([["revision-1", { digest: "revision-1", plan, secrets: {} }]]),
    ...{ holder: "home-1", leaseMs: 30_000, active: [], failed: [], next: [], reader: aReader() },
    ...changes,
  };
}

/** A NodeContext whose gate is open. `cluster` is what its reader shows, beside the node itself. */
export function aNodeContext({ node = aNode(), task = anActiveTask(), plan = aPlan(), cluster = {}, ...changes } = {}) {
  const reader = aReader({ ...cluster, nodes: [node, ...(cluster.nodes ?? [])] });
  return { node, task, plan, gate: { kind: "open" }, ...aContext({ plan, reader, active: [task], ...changes }) };
}
