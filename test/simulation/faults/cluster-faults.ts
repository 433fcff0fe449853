import type { Releasable, Script } from "../../../sandbox/cluster.ts";
import type { NodeView } from "../../../shared/model/observations.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { type Application, type FleetCluster, nodeOf, TARGET_MINOR } from "../generate-fleet.ts";
import { type Inputs, versionAfter } from "../generate-upgrades.ts";
import type { World } from "../world.ts";

interface FaultContext extends FleetCluster {
  world: World;
  random: World["random"];
  inputs: Inputs;
  /** Usually a node in progress, if there is one. */
  node: NodeView;
  forMs: number;
}

/** Returns false if there was nothing to apply it to. */
type ClusterFault = (context: FaultContext) => unknown;

function undoLater({ world, forMs }: FaultContext, fault: Releasable): void {
  world.undoAfter(forMs, fault.release);
}

function scripted({ world, cluster, forMs }: FaultContext, script: Script): void {
  const { release, remove } = cluster.script(script);
  world.undoAfter(forMs, release);
  world.cleanups.push(remove);
}

const isPresent = ({ cluster, node }: FaultContext): boolean => cluster.nodes().some(({ uid }) => uid === node.uid);
const restartOf = ({ random }: FaultContext) => ({
  forMs: random.between(2, 25) * SECOND,
  noticedAfterMs: random.pick([0, 4000, 40_000]),
});

/** Faults in the clusters and the channels, and what people do with kubectl. */
export const CLUSTER_FAULTS: Record<string, ClusterFault> = {
  apiAway: ({ cluster, forMs }) => cluster.takeApiAway({ forMs }),
  apiAwayInJob: (context) => scripted(context, { times: 2, apiAway: { forMs: context.forMs / 4 } }),
  apiNeverBack: ({ cluster }) => cluster.takeApiAway(),
  credentialRefused({ world, cluster, forMs }) {
    cluster.setAccess("unauthorized");
    world.undoAfter(forMs, () => cluster.access === "unauthorized" && cluster.setAccess("open"));
  },
  callForbidden: (context) =>
    undoLater(
      context,
      context.cluster.forbid(context.random.pick(["patchNode", "createJob", "removePod", "putLease", "deleteJob"])),
    ),
  apiNotReady: (context) =>
    undoLater(context, context.cluster.failCheck(context.random.pick(["etcd", "informer-sync"]))),
  rivalController: (context) =>
    undoLater(
      context,
      context.cluster.addRivalPlan({
        namespace: "system-upgrade",
        name: "theirs",
        image: "rancher/k3s-upgrade",
        controllerRuns: true,
      }),
    ),
  removedApiInUse: (context) =>
    undoLater(
      context,
      context.cluster.useDeprecatedApi({
        apiVersion: "example.k8s.io/v1beta1",
        resource: "things",
        removedIn: `1.${TARGET_MINOR}`,
      }),
    ),
  podsRefused: (context) =>
    undoLater(context, context.cluster.refusePods({ by: context.random.pick(["policy", "quota"]) })),
  jobFails: (context) =>
    scripted(context, {
      step: context.random.pick(["upgrade", "*"]),
      exitCode: 1,
      times: context.random.pick([1, 2, 9]),
    }),
  jobHangs: (context) => scripted(context, { hold: true, times: 1 }),
  jobChangesNothing: (context) => scripted(context, { keepVersion: true, times: 1 }),
  imageWillNotPull: (context) => scripted(context, { step: "*", imagePull: true, times: 2 }),
  jobDeleted({ cluster, random }) {
    const live = cluster.jobs().filter(({ verdict }) => !verdict);
    return live.length > 0 && cluster.deleteJob(random.pick(live));
  },
  jobRebootsNode: (context) =>
    scripted(context, {
      times: context.random.pick([1, 3]),
      reboot: { ...restartOf(context), from: context.random.pick(["start", "end", "end"]) },
    }),
  jobKillsNode: (context) =>
    scripted(context, { times: 1, reboot: { noticedAfterMs: context.random.pick([0, 40_000]) } }),
  nodeReboots: (context) => context.cluster.reboot(context.node.name, restartOf(context)),
  serverDown({ cluster, random, forMs }) {
    cluster.reboot(random.pick(cluster.nodes().filter(({ name }) => name.startsWith("s"))).name, { forMs });
  },
  nodeNeverBack: ({ cluster, node, random }) => cluster.reboot(node.name, { noticedAfterMs: random.pick([0, 40_000]) }),
  nodeJoins(context) {
    const taken = context.cluster.nodes().map(({ name }) => name);
    const name = ["w1", "w2", "w3", "w4", "w5", "w6"].find((each) => !taken.includes(each));
    return name !== undefined && context.cluster.addNode(nodeOf(context, name));
  },
  nodeLeaves({ cluster, node }) {
    const servers = cluster.nodes().filter(({ name }) => name.startsWith("s")).length;
    return (node.name.startsWith("w") || servers > 2) && cluster.removeNode(node.name);
  },
  nodeUnderPressure(context) {
    context.cluster.show(context.node.name, { pressures: ["DiskPressure"] });
    context.world.undoAfter(
      context.forMs,
      () => isPresent(context) && context.cluster.show(context.node.name, undefined),
    );
  },
  budgetBlocks: (context) =>
    undoLater(context, context.cluster.addBudget({ name: "strict", matchLabels: { app: "shop" }, maxUnavailable: 0 })),
  podWillNotStop(context) {
    const name = `stuck-${context.world.scheduler.steps}-${context.world.cleanups.length}`;
    undoLater(context, context.cluster.addPod({ name, node: context.node.name, stuck: true }));
  },
  podsCrash({ applications, random, ...context }) {
    if (applications.length === 0) return false;
    const fault = { workload: random.pick(applications).name, node: random.maybe(0.6, context.node.name) };
    return undoLater(context, context.cluster.breakPods(fault));
  },
  workloadScaled: (context) =>
    churn(context, ({ kind, scale }) => kind !== "DaemonSet" && scale(context.random.between(0, 3))),
  workloadRedeployed: (context) => churn(context, ({ redeploy }) => redeploy()),
  workloadDeleted: (context) =>
    churn(context, (application) => {
      context.applications.splice(context.applications.indexOf(application), 1);
      application.remove();
    }),
  userCordons: ({ cluster, node }) => cluster.cordon(node.name),
  userUncordons: ({ cluster, node }) => node.unschedulable && cluster.uncordon(node.name),
  userLabelsNode: ({ cluster, node, random }) => cluster.label(node.name, { rack: `r${random.between(1, 99)}` }),
  checkFails({ world, inputs, forMs }) {
    if (!inputs.documents.some(({ spec }) => spec.checks)) return false;
    world.checkFails = true;
    return world.undoAfter(forMs, () => Object.assign(world, { checkFails: false }));
  },
  channelMoves: (context) => changeChannel(context, (version) => versionAfter(context.random, version), false),
  channelFlaps: (context) => changeChannel(context, (version) => versionAfter(context.random, version), true),
  channelDown: (context) => changeChannel(context, () => undefined, true),
};

function churn({ applications, random }: FaultContext, change: (application: Application) => unknown): unknown {
  return applications.length > 0 && change(random.pick(applications));
}

function changeChannel(
  context: FaultContext,
  next: (version: string) => string | undefined,
  comesBack: boolean,
): boolean {
  const { world, inputs, random, forMs } = context;
  const url = random.pick(inputs.channels);
  const version = world.fleet.channels.get(url);
  if (version === undefined) return false;
  world.setChannel(url, next(version));
  if (comesBack) world.undoAfter(forMs + 30 * SECOND, () => world.setChannel(url, version));
  return true;
}

export function injectClusterFault(world: World, inputs: Inputs, name: string): boolean {
  const { random } = world;
  const fleetCluster = random.pick(world.fleetClusters);
  const nodes = fleetCluster.cluster.nodes();
  const busy = nodes.filter(({ annotations }) => "fleetroll/step" in annotations);
  const node = random.pick(busy.length > 0 && random.chance(0.6) ? busy : nodes);
  const forMs = random.between(2, random.pick([15, 60, 200])) * SECOND;
  if (CLUSTER_FAULTS[name]({ ...fleetCluster, world, random, inputs, node, forMs }) === false) return false;
  world.faults.record(name, `${fleetCluster.cluster.name}, ${node.name}, ${forMs / SECOND}s`);
  world.checker.resample();
  return true;
}
