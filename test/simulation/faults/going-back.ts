import { SECOND } from "../../../shared/time/clock.ts";
import type { UserCommand } from "../checker/contract.ts";
import { BUILDS, TARGET_MINOR } from "../generate-fleet.ts";
import { type Inputs, randomFreeze } from "../generate-upgrades.ts";
import type { User } from "../user.ts";
import type { World } from "../world.ts";
import { applyCommand } from "./user-faults.ts";

// Releases that make nodes revert, and users who roll them back.

const UPGRADE = "kube";

/** The service keeps exiting on the nodes of these Plans. A cluster's only server takes the API with it. */
function crashService({ fleetClusters, random }: World, roles: string[], times?: number): void {
  const minor = TARGET_MINOR - random.pick([0, 0, 0, 0, 0, 1]);
  for (const { cluster, distribution } of fleetClusters) {
    const alone = cluster.nodes().filter(({ name }) => name.startsWith("s")).length === 1;
    for (const role of roles) {
      // kubeadm's API server is a static pod, which outlives its kubelet.
      const withApi = role === "servers" && alone && distribution !== "kubeadm";
      const crashes = { logs: ["panic: bad release"], noticedAfterMs: random.pick([0, 4, 40]) * SECOND, withApi };
      for (const each of new Set([minor, TARGET_MINOR]))
        cluster.script({ plan: `${distribution}-1-${each}-${role}`, crashes, times });
    }
  }
}

/** Pods crash while their node runs the target, so a rollback cures them. The checker follows no bare pod. */
function breakPodsOnTarget({ fleetClusters }: World): void {
  for (const { cluster, distribution } of fleetClusters)
    for (const { name } of cluster.workloads())
      cluster.breakPods({ workload: name, onVersion: `v1.${TARGET_MINOR}.3${BUILDS[distribution]}` });
}

const RELEASES: Record<string, (world: World) => void> = {
  releaseCrashesWorkers: (world) => crashService(world, ["workers"], world.random.maybe(0.5, 1)),
  releaseCrashesServers: (world) => crashService(world, ["servers"], world.random.maybe(0.5, 1)),
  releaseBreaksPods: breakPodsOnTarget,
  // From outside this looks just like a revert.
  releaseOnlyReboots({ clusters }) {
    for (const cluster of clusters) cluster.script({ keepVersion: true, reboot: { forMs: 20 * SECOND }, times: 1 });
  },
};

export const GOING_BACK_FAULTS = [...Object.keys(RELEASES), "userRollsBack", "userRollsBackInFreeze"];

export function pickRelease(world: World): void {
  const name = world.random.pick([
    ...Object.keys(RELEASES),
    "releaseCrashesWorkers",
    "releaseCrashesServers",
    undefined,
    undefined,
  ]);
  if (!name || world.profile.badRelease) return;
  RELEASES[name](world);
  world.faults.record(name, UPGRADE);
}

function rollbackCommand({ random, clusters }: World): UserCommand {
  const cluster = random.pick(clusters);
  const node = random.pick(cluster.nodes())?.name;
  const scope = random.pick([{}, {}, {}, {}, { cluster: cluster.name }, { cluster: cluster.name, node }]);
  return { kind: "rollback", upgrade: UPGRADE, ...scope, ignore: random.maybe(0.3, ["Frozen"]) };
}

/** Orders a rollback, sometimes in a freeze or twice, and often allows the release again afterwards. */
export function orderRollback(world: World, user: User, inputs: Inputs): void {
  const { random, timeline } = world;
  const later = (withinS: number, command: UserCommand): void =>
    world.undoAfter(random.between(0, withinS * SECOND), () => void user.run(command));
  if (random.chance(0.2)) {
    const upgrade = inputs.documents.find(({ metadata }) => metadata.name === UPGRADE);
    upgrade.spec.freezes = [randomFreeze(random, timeline.now() - 30 * SECOND)];
    void user.run(applyCommand(upgrade));
    world.faults.record("userRollsBackInFreeze", UPGRADE);
  }
  world.faults.record("userRollsBack", UPGRADE);
  void user.run(rollbackCommand(world));
  if (random.chance(0.3)) later(random.pick([2, 60]), rollbackCommand(world));
  if (random.chance(0.4)) later(random.pick([30, 300]), { kind: "retry", upgrade: UPGRADE });
}
