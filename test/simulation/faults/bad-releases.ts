import type { HistoryEntry, SandboxCluster } from "../../../sandbox/cluster.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { World } from "../world.ts";

interface ReleaseFault {
  /** The event of the `upgrade` container at which it takes effect. */
  at: "podStarted" | "podEnded";
  inject(world: World, cluster: SandboxCluster, node: string): void;
}

const has = (cluster: SandboxCluster, node: string): boolean => cluster.nodes().some(({ name }) => name === node);

function flap(world: World, cluster: SandboxCluster, node: string): void {
  const { random, scheduler } = world;
  const { uid } = cluster.node(node);
  const [upMs, downMs] = [random.pick([4, 15, 25]) * SECOND, random.pick([5, 40, 40]) * SECOND];
  const schedule = (ready: boolean): void => {
    if (!cluster.nodes().some((each) => each.uid === uid)) return;
    cluster.setReady(node, ready);
    scheduler.after(ready ? upMs : downMs, () => schedule(!ready));
  };
  world.flapping.add(`${cluster.name}/${node}`);
  scheduler.after(random.between(0, upMs), () => schedule(false));
}

/** The machine dies, and a cloud controller deletes its Node. If it was the last server, the API goes down. */
function vanish({ random, scheduler, checker }: World, cluster: SandboxCluster, node: string): void {
  const isLastServer = (): boolean => !cluster.nodes().some(({ name }) => name !== node && name.startsWith("s"));
  cluster.reboot(node, { noticedAfterMs: random.pick([0, 4 * SECOND]) });
  if (isLastServer()) cluster.takeApiAway();
  scheduler.after(random.pick([100, 5 * SECOND, 20 * SECOND]), () => {
    if (has(cluster, node) && !isLastServer()) cluster.removeNode(node);
    checker.resample();
  });
}

/** Defects of a release that no Job's exit code shows. They affect every node that gets it, permanently. */
export const BAD_RELEASES = {
  releaseBreaksCni: { at: "podEnded", inject: (_, cluster, node) => cluster.breakPods({ workload: "cni", node }) },
  releaseStartsNoPods: { at: "podEnded", inject: (_, cluster, node) => cluster.breakPods({ node, onlyNew: true }) },
  releaseFlaps: { at: "podEnded", inject: flap },
  releaseLosesNodes: { at: "podStarted", inject: vanish },
} satisfies Record<string, ReleaseFault>;

export type BadRelease = keyof typeof BAD_RELEASES;

/**
 * Returns a function to call after every step, which applies the defect to the nodes that have just got the release.
 */
export function releaseInjector(world: World, name: BadRelease): () => void {
  const { at, inject }: ReleaseFault = BAD_RELEASES[name];
  const read = new Map(world.clusters.map((cluster) => [cluster, 0]));
  const injected = new Set<string>();
  const installs = (entry: HistoryEntry): boolean =>
    entry.type === at &&
    entry.step === "upgrade" &&
    !entry.plan.includes("-rollback-") &&
    !("exitCode" in entry && entry.exitCode !== 0);
  return () => {
    for (const [cluster, from] of read) {
      if (from === cluster.history.length) continue;
      read.set(cluster, cluster.history.length);
      for (const { node } of cluster.history.slice(from).filter(installs)) {
        if (!has(cluster, node) || injected.has(cluster.node(node).uid + cluster.name)) continue;
        injected.add(cluster.node(node).uid + cluster.name);
        inject(world, cluster, node);
        world.faults.record(name, `${cluster.name}, ${node}`);
        world.checker.resample();
      }
    }
  };
}
