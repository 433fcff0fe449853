import type { Script } from "../../sandbox/cluster.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import type { PromiseName } from "./checker/contract.ts";
import type { BadRelease } from "./faults/bad-releases.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import { type Profile, pickProfile } from "./generate-fleet.ts";
import { Random } from "./random.ts";
import type { Options } from "./simulate.ts";

// The product's safeguards, each with a way to defeat it from outside. These know only what is stable: the cluster
// client's reads and actions, the marks on nodes, and the fields of stored records.

export interface Guard {
  promise: PromiseName;
  name: string;
  sabotage: Sabotage;
  /** What the checker must then report. */
  harm: RegExp;
  /** Sets up a situation that few seeds have. It applies with and without the sabotage. */
  given?: Options["given"];
  /** Limits the search to the seeds with such a profile. */
  suits?(profile: Profile): boolean;
  /** Where the search starts. A seed's fleet and Upgrades do not depend on the product, so this seldom goes stale. */
  seed: number;
}

const STEP_MARK = "fleetroll/step";
const ETCD_LABEL = "node-role.kubernetes.io/etcd";

const REMOVAL_TAINT = { key: "ToBeDeletedByClusterAutoscaler", value: "", effect: "NoSchedule" };

const isServer = ({ name }: NodeView): boolean => name.startsWith("s");

/** The node's version, with `v1.MINOR.PATCH` replaced and its build kept. */
function showing(node: NodeView, from: RegExp, to: string): NodeView {
  return { ...node, kubeletVersion: node.kubeletVersion.replace(from, to) };
}

function withoutFinishedLabels(node: NodeView): NodeView {
  const kept = Object.entries(node.labels).filter(([key]) => !key.startsWith("plan.upgrade.cattle.io/"));
  return { ...node, labels: Object.fromEntries(kept) };
}

export function upgrades(edit: (spec, record) => void): Sabotage {
  return { onRead: (record) => void (record.resource?.kind === "Upgrade" && edit(record.resource.spec, record)) };
}

/** A node runs by a stored revision of its Plan. */
function plans(edit: (spec) => void): Sabotage {
  return { onRead: (record) => void (record.digest && record.plan && edit(record.plan.spec)) };
}

function stages(change: object): Sabotage {
  return upgrades((spec) => spec.stages?.map((stage) => Object.assign(stage, change)));
}

const NO_UNSTEADY_NODES: Sabotage = {
  answers: { nodes: (nodes, { which }) => (which === "unsteady" || which === "not-ready" ? [] : nodes) },
};

function everyJob(script: Script): Options["given"] {
  return ({ clusters }) => clusters.map((cluster) => cluster.script(script));
}

function badRelease(name: BadRelease): Options["given"] {
  return ({ profile }) => Object.assign(profile, { badRelease: name });
}

export const GUARDS: Guard[] = [
  {
    promise: "Budget",
    name: "counting the nodes in progress",
    sabotage: plans((spec) => Object.assign(spec, { concurrency: 9 })),
    harm: /nodes in progress .* allows/,
    seed: 15,
  },
  {
    promise: "Budget",
    name: "counting a stage's slots",
    sabotage: stages({ concurrency: 9 }),
    harm: /the stage \S+ allows/,
    seed: 1,
  },
  {
    promise: "Budget",
    name: "waiting for a node's live Job",
    sabotage: { answers: { jobs: ({ jobs }) => ({ jobs: jobs.filter(({ verdict }) => verdict), pods: [] }) } },
    harm: /was live|at once/,
    seed: 4,
  },
  {
    promise: "Budget",
    name: "finishing one Plan before the next",
    sabotage: { onRead: ({ server, run }) => !(server === true && run?.step === "verify") },
    harm: /was in progress for/,
    seed: 207,
  },
  {
    promise: "Quorum",
    name: "counting etcd's members",
    sabotage: {
      answers: {
        nodes(nodes, { which }) {
          if (which !== "servers" || !nodes.some(({ labels }) => ETCD_LABEL in labels)) return nodes;
          const member = { labels: { [ETCD_LABEL]: "true" }, annotations: {}, ready: true, unschedulable: false };
          return [...nodes, ...["x1", "x2", "x3", "x4"].map((name) => ({ ...nodes[0], ...member, name, uid: name }))];
        },
      },
    },
    harm: /etcd members were down/,
    seed: 12,
  },
  {
    promise: "Quorum",
    name: "waiting for a server that is down",
    given: ({ clusters }) =>
      clusters.map((cluster) => cluster.setReady(cluster.nodes().findLast(isServer).name, false)),
    sabotage: { node: (node) => ({ ...node, ready: true }) },
    harm: /was taken down while/,
    seed: 15,
  },
  {
    promise: "Skew",
    name: "skipping a newer node",
    sabotage: { node: (node) => showing(node, /^v1\.33\.9/, "v1.33.1") },
    harm: /downgrade/,
    seed: 26,
  },
  {
    promise: "Skew",
    name: "going one minor at a time",
    sabotage: { node: (node) => showing(node, /^v1\.3[01]/, "v1.32") },
    harm: /skip a minor/,
    seed: 34,
  },
  {
    promise: "Skew",
    name: "keeping workers behind the API servers",
    sabotage: { node: (node) => (isServer(node) ? showing(node, /^v1\.\d+\.\d+/, "v1.33.3") : node) },
    harm: /ahead of/,
    seed: 6,
  },
  {
    promise: "Once",
    name: "reading a finished node's label",
    sabotage: { node: withoutFinishedLabels },
    harm: /began it again/,
    seed: 1,
  },
  {
    promise: "Once",
    name: "reading a finished node's version",
    sabotage: {
      node: (node) =>
        STEP_MARK in node.annotations ? node : showing(withoutFinishedLabels(node), /^v1\.33\.3/, "v1.33.1"),
    },
    harm: /already ran/,
    seed: 14,
  },
  {
    promise: "Verified",
    name: "waiting for Ready and a heartbeat",
    given: everyJob({ reboot: { forMs: 20_000 } }),
    sabotage: { node: (node) => ({ ...node, ready: true }), answers: { nodeLease: () => null } },
    harm: /it was NotReady/,
    seed: 1,
  },
  {
    promise: "Verified",
    name: "waiting for a heartbeat",
    sabotage: { answers: { nodeLease: () => null } },
    harm: /renewed its Lease/,
    seed: 1,
  },
  {
    promise: "Verified",
    name: "comparing the version",
    given: everyJob({ keepVersion: true }),
    sabotage: {
      node(node) {
        const { step, version, kubernetes } = JSON.parse(node.annotations[STEP_MARK] ?? "{}");
        return kubernetes && (step === "upgrade" || step === "verify") ? { ...node, kubeletVersion: version } : node;
      },
    },
    harm: /it showed/,
    seed: 9,
  },
  {
    promise: "Verified",
    name: "waiting out postCompleteDelay",
    sabotage: plans((spec) => delete spec.postCompleteDelay),
    harm: /postCompleteDelay/,
    seed: 23,
  },
  {
    promise: "Cordons",
    name: "checking whose cordon it is",
    sabotage: {
      node: (node) =>
        node.cordonedByOther
          ? { ...node, cordonedByOther: false, annotations: { "fleetroll/cordoned": "earlier", ...node.annotations } }
          : node,
    },
    harm: /Somebody else's cordon/,
    seed: 9,
  },
  {
    promise: "Cordons",
    name: "lifting its own cordon",
    // A node whose upgrade cannot start is released at a pause.
    given: (world, users, upgrade) => {
      everyJob({ imagePull: true })(world, users, upgrade);
      world.scheduler.after(15_000, () => users[0].run({ kind: "pause", upgrade }));
    },
    sabotage: {
      action: (action) => (action.unschedulable === false ? { ...action, unschedulable: undefined } : action),
    },
    harm: /cordon still on/,
    seed: 23,
  },
  {
    promise: "Calendar",
    name: "obeying a window",
    sabotage: upgrades((spec) => delete spec.windows),
    harm: /outside its window/,
    seed: 13,
  },
  {
    promise: "Calendar",
    name: "obeying a freeze",
    sabotage: upgrades((spec) => delete spec.freezes),
    harm: /in a freeze/,
    seed: 23,
  },
  {
    promise: "Calendar",
    name: "obeying a pause",
    given: (world, [user], upgrade) => {
      let actions = 0;
      world.onAction.push(() => ++actions === 1 && user.run({ kind: "pause", upgrade }));
    },
    sabotage: upgrades((_spec, record) => delete record.pause),
    harm: /while paused/,
    seed: 1,
  },
  {
    promise: "Calendar",
    name: "making a pause wait for actions in flight",
    given: (world, [user]) => {
      world.beforeHazard = ({ upgrade }) => {
        world.beforeHazard = undefined;
        void user.run({ kind: "pause", upgrade });
        return 5000;
      };
    },
    sabotage: { onRead: ({ run }, role) => void (role === "api" && delete run?.unsettled) },
    harm: /after \w+ had returned/,
    seed: 1,
  },
  {
    promise: "NeverSilent",
    name: "failing where no node is selected",
    sabotage: {
      onWrite: (record) => record.standing === "unmatched" && Object.assign(record, { standing: "succeeded" }),
      counters(amounts) {
        const renamed = {};
        for (const [name, amount] of Object.entries(amounts)) {
          const key = name.replace("unmatched", "succeeded");
          renamed[key] = (renamed[key] ?? 0) + amount;
        }
        return renamed;
      },
    },
    harm: /select no node/,
    seed: 10,
  },
  {
    promise: "NeverSilent",
    name: "giving the true reason",
    sabotage: {
      onWrite: ({ standing, why }) => standing === "blocked" && why && Object.assign(why, { reason: "Unreachable" }),
    },
    harm: /as Unreachable, which is not true/,
    seed: 4,
  },
  {
    promise: "Unharmed",
    name: "waiting for a node's workloads",
    given: badRelease("releaseStartsNoPods"),
    sabotage: upgrades((spec) => Object.assign(spec.strategy, { health: false })),
    harm: /began though \S+ had not come back/,
    seed: 11,
  },
  {
    promise: "Unharmed",
    name: "checking the nodes after the last one",
    given: badRelease("releaseFlaps"),
    sabotage: NO_UNSTEADY_NODES,
    harm: /counted as done, though \S+ (was NotReady|had flapped)/,
    seed: 18,
  },
  {
    promise: "Unharmed",
    name: "evicting replicas one at a time",
    given: badRelease("releaseStartsNoPods"),
    sabotage: { answers: { workloads: (views) => views.map((view) => ({ ...view, ready: view.ready + 5 })) } },
    harm: /last Ready replica/,
    seed: 15,
  },
  {
    promise: "Unharmed",
    name: "remembering a node that flaps",
    given: badRelease("releaseFlaps"),
    sabotage: upgrades((spec) => Object.assign(spec.strategy, { health: { stableFor: "1s" } })),
    harm: /had flapped/,
    seed: 14,
  },
  {
    promise: "Unharmed",
    name: "ignoring what was broken before",
    sabotage: {
      answers: {
        pods(pods, { node }, cluster) {
          const started = cluster.nodes().some(({ name, annotations }) => name === node && STEP_MARK in annotations);
          const healthy = { ready: true, waiting: undefined, restartedAt: undefined, crashedRunAt: undefined };
          return started ? pods : pods.map((pod) => ({ ...pod, ...healthy }));
        },
      },
    },
    harm: /WorkloadUnhealthy, (which is not true|with no fault)/,
    seed: 15,
  },
  {
    promise: "Evidence",
    name: "stopping after a stage that verified nothing",
    suits: ({ hasCanary }) => hasCanary,
    sabotage: stages({ optional: true }),
    harm: /opened with .* no cluster of canary had/,
    seed: 31,
  },
  {
    promise: "Evidence",
    name: "checking the canaries again as a stage opens",
    suits: ({ canaryDies }) => canaryDies,
    sabotage: NO_UNSTEADY_NODES,
    harm: /opened with .*(NotReady|flapped|did not answer)/,
    seed: 26,
  },
  {
    promise: "Evidence",
    name: "failing a node that vanishes",
    given: ({ clusters, checker }) => {
      for (const cluster of clusters) {
        const leave = cluster.client().watch(() => {
          const upgrading = ({ node, step, pods }) =>
            node.startsWith("w") && step === "upgrade" && pods.some(({ phase }) => phase === "Running");
          const node = cluster.jobs().find(upgrading)?.node;
          if (!cluster.nodes().some(({ name }) => name === node)) return;
          leave();
          checker.resample();
          cluster.removeNode(node);
          checker.resample();
        });
      }
    },
    // An autoscaler's taint says that the node was going to be removed anyway.
    sabotage: {
      node: (node) => (STEP_MARK in node.annotations ? { ...node, taints: [REMOVAL_TAINT] } : node),
    },
    harm: /had vanished/,
    seed: 1,
  },
];

/** What keeps an agent from sending an action that is late. */
export const AGENT_GUARDS: Record<"expiry" | "basis", Omit<Guard, "seed">> = {
  expiry: {
    promise: "Calendar",
    name: "the agent's check of an action's expiry",
    // The reply that carries the first cordon or Job arrives after that has expired.
    given: ({ agents }) => {
      for (const { server, network } of agents.deployments) {
        let delayed = false;
        server.log.onHazard.push(() => {
          if (!delayed) network.nextCallDelayMs = 25_000;
          delayed = true;
        });
      }
    },
    sabotage: { agentDeadlineMs: 3_600_000 },
    harm: /after it had expired|after a pause was stored/,
  },
  basis: {
    promise: "Calendar",
    name: "the last check for a pause, as a call is handed to the agent",
    sabotage: { onRead: (record, role) => void (role !== "api" && record.state === "open" && delete record.basis) },
    harm: /after a pause was stored/,
  },
};

/** Enough for a change in the product's timing to cost time and fail nothing. */
const SEEDS_SEARCHED = 150;
/** A sabotaged product may never come to rest, and the next seed is the cheaper bet. */
const STEPS_PER_SEED = 8000;

/** The first seed that shows the harm with the sabotage, and does not without it. */
export async function findHarm(simulate, guard: Guard, more: Options = {}): Promise<number | undefined> {
  const { promise, harm, sabotage, given } = guard;
  const only = (violation) => violation.promise === promise && harm.test(violation.message);
  const shows = async (seed: number, options: Options): Promise<boolean> =>
    (await simulate(seed, { ...more, only, given, ...options })).violations.length > 0;
  for (let seed = guard.seed, tried = 0; tried < SEEDS_SEARCHED; seed++) {
    if (guard.suits && !guard.suits(pickProfile(new Random(seed)))) continue;
    tried++;
    if (!(await shows(seed, { sabotage, maxSteps: STEPS_PER_SEED })) || (await shows(seed, {}))) continue;
    if (tried > 10) console.info(`To save time, start the search for "${guard.name}" at seed ${seed}.`);
    return seed;
  }
  return undefined;
}
