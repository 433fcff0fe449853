import type { HistoryEntry, SandboxCluster } from "../../sandbox/cluster.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { World } from "./world.ts";

interface Flaw {
  /** When it strikes, in the life of each `upgrade` container. */
  at: "podStarted" | "podEnded";
  strike(world: World, cluster: SandboxCluster, node: string): void;
}

const has = (cluster: SandboxCluster, node: string): boolean => cluster.nodes().some(({ name }) => name === node);

function flap(world: World, cluster: SandboxCluster, node: string): void {
  const { dice, scheduler } = world;
  const { uid } = cluster.node(node);
  const [upMs, downMs] = [dice.pick([4, 15, 25]) * SECOND, dice.pick([5, 40, 40]) * SECOND];
  const turn = (ready: boolean): void => {
    if (!cluster.nodes().some((each) => each.uid === uid)) return;
    cluster.setReady(node, ready);
    scheduler.after(ready ? upMs : downMs, () => turn(!ready));
  };
  world.flapping.add(`${cluster.name}/${node}`);
  scheduler.after(dice.between(0, upMs), () => turn(false));
}

/** The machine dies, and a cloud controller deletes its Node. With the last server goes the API. */
function vanish({ dice, scheduler, checker }: World, cluster: SandboxCluster, node: string): void {
  const isLastServer = (): boolean => !cluster.nodes().some(({ name }) => name !== node && name.startsWith("s"));
  cluster.reboot(node, { noticedAfterMs: dice.pick([0, 4 * SECOND]) });
  if (isLastServer()) cluster.takeApiAway();
  scheduler.after(dice.pick([100, 5 * SECOND, 20 * SECOND]), () => {
    if (has(cluster, node) && !isLastServer()) cluster.removeNode(node);
    checker.look();
  });
}

/** Ways for a release to be bad that no Job's exit code shows. They strike every node that gets it, and never heal. */
export const BAD_RELEASES = {
  releaseBreaksCni: { at: "podEnded", strike: (_, cluster, node) => cluster.breakPods({ workload: "cni", node }) },
  releaseStartsNoPods: { at: "podEnded", strike: (_, cluster, node) => cluster.breakPods({ node, onlyNew: true }) },
  releaseFlaps: { at: "podEnded", strike: flap },
  releaseLosesNodes: { at: "podStarted", strike: vanish },
} satisfies Record<string, Flaw>;

export type BadRelease = keyof typeof BAD_RELEASES;

/** Gives a function to call after every step. */
export function spoil(world: World, name: BadRelease): () => void {
  const { at, strike }: Flaw = BAD_RELEASES[name];
  const read = new Map(world.clusters.map((cluster) => [cluster, 0]));
  const struck = new Set<string>();
  const installs = (entry: HistoryEntry): boolean =>
    entry.type === at && entry.step === "upgrade" && !("exitCode" in entry && entry.exitCode !== 0);
  return () => {
    for (const [cluster, from] of read) {
      if (from === cluster.history.length) continue;
      read.set(cluster, cluster.history.length);
      for (const { node } of cluster.history.slice(from).filter(installs)) {
        if (!has(cluster, node) || struck.has(cluster.node(node).uid + cluster.name)) continue;
        struck.add(cluster.node(node).uid + cluster.name);
        strike(world, cluster, node);
        world.faults.record(name, `${cluster.name}, ${node}`);
        world.checker.look();
      }
    }
  };
}
