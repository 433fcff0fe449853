import type { Hold, Script } from "../../sandbox/cluster.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { nodeOf, type Site, TARGET_MINOR } from "./stage-fleet.ts";
import { versionAfter, type Wishes } from "./stage-upgrades.ts";
import type { Application } from "./stage-workloads.ts";
import type { World } from "./world.ts";

interface Scene extends Site {
  world: World;
  dice: World["dice"];
  wishes: Wishes;
  /** More often than not one that is in progress, if any is. */
  node: NodeView;
  forMs: number;
}

/** Gives false if there was nothing for it to strike. */
type Accident = (scene: Scene) => unknown;

function held({ world, forMs }: Scene, hold: Hold): void {
  world.lasting(forMs, hold.release);
}

function scripted({ world, cluster, forMs }: Scene, script: Script): void {
  const { release, remove } = cluster.script(script);
  world.lasting(forMs, release);
  world.cures.push(remove);
}

const isPresent = ({ cluster, node }: Scene): boolean => cluster.nodes().some(({ uid }) => uid === node.uid);
const restartOf = ({ dice }: Scene) => ({
  forMs: dice.between(2, 25) * SECOND,
  noticedAfterMs: dice.pick([0, 4000, 40_000]),
});

/** What befalls the clusters and the channels, and what people do with kubectl. */
export const ACCIDENTS: Record<string, Accident> = {
  apiAway: ({ cluster, forMs }) => cluster.takeApiAway({ forMs }),
  apiAwayInJob: (scene) => scripted(scene, { times: 2, apiAway: { forMs: scene.forMs / 4 } }),
  apiNeverBack: ({ cluster }) => cluster.takeApiAway(),
  credentialRefused({ world, cluster, forMs }) {
    cluster.setAccess("unauthorized");
    world.lasting(forMs, () => cluster.access === "unauthorized" && cluster.setAccess("open"));
  },
  callForbidden: (scene) =>
    held(
      scene,
      scene.cluster.forbid(scene.dice.pick(["patchNode", "createJob", "removePod", "putLease", "deleteJob"])),
    ),
  apiNotReady: (scene) => held(scene, scene.cluster.failCheck(scene.dice.pick(["etcd", "informer-sync"]))),
  rivalController: (scene) =>
    held(
      scene,
      scene.cluster.addRivalPlan({
        namespace: "system-upgrade",
        name: "theirs",
        image: "rancher/k3s-upgrade",
        controllerRuns: true,
      }),
    ),
  removedApiInUse: (scene) =>
    held(
      scene,
      scene.cluster.useDeprecatedApi({
        apiVersion: "example.k8s.io/v1beta1",
        resource: "things",
        removedIn: `1.${TARGET_MINOR}`,
      }),
    ),
  podsRefused: (scene) => held(scene, scene.cluster.refusePods({ by: scene.dice.pick(["policy", "quota"]) })),
  jobFails: (scene) =>
    scripted(scene, { step: scene.dice.pick(["upgrade", "*"]), exitCode: 1, times: scene.dice.pick([1, 2, 9]) }),
  jobHangs: (scene) => scripted(scene, { hold: true, times: 1 }),
  jobChangesNothing: (scene) => scripted(scene, { keepVersion: true, times: 1 }),
  imageWillNotPull: (scene) => scripted(scene, { step: "*", imagePull: true, times: 2 }),
  jobDeleted({ cluster, dice }) {
    const live = cluster.jobs().filter(({ verdict }) => !verdict);
    return live.length > 0 && cluster.deleteJob(dice.pick(live));
  },
  jobRebootsNode: (scene) =>
    scripted(scene, {
      times: scene.dice.pick([1, 3]),
      reboot: { ...restartOf(scene), from: scene.dice.pick(["start", "end", "end"]) },
    }),
  jobKillsNode: (scene) => scripted(scene, { times: 1, reboot: { noticedAfterMs: scene.dice.pick([0, 40_000]) } }),
  nodeReboots: (scene) => scene.cluster.reboot(scene.node.name, restartOf(scene)),
  serverDown({ cluster, dice, forMs }) {
    cluster.reboot(dice.pick(cluster.nodes().filter(({ name }) => name.startsWith("s"))).name, { forMs });
  },
  nodeNeverBack: ({ cluster, node, dice }) => cluster.reboot(node.name, { noticedAfterMs: dice.pick([0, 40_000]) }),
  nodeJoins(scene) {
    const taken = scene.cluster.nodes().map(({ name }) => name);
    const name = ["w1", "w2", "w3", "w4", "w5", "w6"].find((each) => !taken.includes(each));
    return name !== undefined && scene.cluster.addNode(nodeOf(scene, name));
  },
  nodeLeaves({ cluster, node }) {
    const servers = cluster.nodes().filter(({ name }) => name.startsWith("s")).length;
    return (node.name.startsWith("w") || servers > 2) && cluster.removeNode(node.name);
  },
  nodeUnderPressure(scene) {
    scene.cluster.show(scene.node.name, { pressures: ["DiskPressure"] });
    scene.world.lasting(scene.forMs, () => isPresent(scene) && scene.cluster.show(scene.node.name, undefined));
  },
  budgetBlocks: (scene) =>
    held(scene, scene.cluster.addBudget({ name: "strict", matchLabels: { app: "shop" }, maxUnavailable: 0 })),
  podWillNotStop(scene) {
    const name = `stuck-${scene.world.scheduler.steps}-${scene.world.cures.length}`;
    held(scene, scene.cluster.addPod({ name, node: scene.node.name, stuck: true }));
  },
  podsCrash({ applications, dice, ...scene }) {
    if (applications.length === 0) return false;
    const fault = { workload: dice.pick(applications).name, node: dice.maybe(0.6, scene.node.name) };
    return held(scene, scene.cluster.breakPods(fault));
  },
  workloadScaled: (scene) => churn(scene, ({ kind, scale }) => kind !== "DaemonSet" && scale(scene.dice.between(0, 3))),
  workloadRedeployed: (scene) => churn(scene, ({ redeploy }) => redeploy()),
  workloadDeleted: (scene) =>
    churn(scene, (application) => {
      scene.applications.splice(scene.applications.indexOf(application), 1);
      application.remove();
    }),
  userCordons: ({ cluster, node }) => cluster.cordon(node.name),
  userUncordons: ({ cluster, node }) => node.unschedulable && cluster.uncordon(node.name),
  userLabelsNode: ({ cluster, node, dice }) => cluster.label(node.name, { rack: `r${dice.between(1, 99)}` }),
  checkFails({ world, wishes, forMs }) {
    if (!wishes.documents.some(({ spec }) => spec.checks)) return false;
    world.checkFails = true;
    return world.lasting(forMs, () => Object.assign(world, { checkFails: false }));
  },
  channelMoves: (scene) => changeChannel(scene, (version) => versionAfter(scene.dice, version), false),
  channelFlaps: (scene) => changeChannel(scene, (version) => versionAfter(scene.dice, version), true),
  channelDown: (scene) => changeChannel(scene, () => undefined, true),
};

function churn({ applications, dice }: Scene, change: (application: Application) => unknown): unknown {
  return applications.length > 0 && change(dice.pick(applications));
}

function changeChannel(scene: Scene, next: (version: string) => string | undefined, comesBack: boolean): boolean {
  const { world, wishes, dice, forMs } = scene;
  const url = dice.pick(wishes.channels);
  const version = world.fleet.channels.get(url);
  if (version === undefined) return false;
  world.setChannel(url, next(version));
  if (comesBack) world.lasting(forMs + 30 * SECOND, () => world.setChannel(url, version));
  return true;
}

export function befall(world: World, wishes: Wishes, name: string): boolean {
  const { dice } = world;
  const site = dice.pick(world.sites);
  const nodes = site.cluster.nodes();
  const busy = nodes.filter(({ annotations }) => "fleetroll/step" in annotations);
  const node = dice.pick(busy.length > 0 && dice.chance(0.6) ? busy : nodes);
  const forMs = dice.between(2, dice.pick([15, 60, 200])) * SECOND;
  if (ACCIDENTS[name]({ ...site, world, dice, wishes, node, forMs }) === false) return false;
  world.faults.record(name, `${site.cluster.name}, ${node.name}, ${forMs / SECOND}s`);
  world.checker.look();
  return true;
}
