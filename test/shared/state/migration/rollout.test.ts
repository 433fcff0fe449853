import { expect, it, onTestFinished } from "vitest";
import { BackupIndex } from "../../../../cli/backup/backup-index.ts";
import { BackupFile } from "../../../../cli/backup/file.ts";
import { migrateBackup } from "../../../../cli/backup/migrate-backup.ts";
import { restoreInto } from "../../../../cli/backup/restore.ts";
import { openHome } from "../../../../runtime/embedded/home/home.ts";
import { isoTime, MINUTE } from "../../../../shared/time/clock.ts";
import { NODES, patch, storageOf, upgradedNodes } from "../../../support/backups.ts";
import { upgrade } from "../../../support/documents.ts";
import { SandboxWorld } from "../../../support/sandbox-pipeline.ts";
import { scratchFolder } from "../../adapters/scratch.ts";
import { markersInFiles, RELEASE, RELEASE_BACKUP, releaseHome } from "./release.ts";

/** The clusters as the release left them, with the Jobs that it had running. */
async function releaseWorld() {
  const world = new SandboxWorld(RELEASE.now);
  onTestFinished(() => world.close());
  for (const [url, version] of RELEASE.channels) world.fleet.channels.set(url, version);
  const clusters = {};
  const earlier = {};
  for (const { name, nodes, actions, started } of RELEASE.clusters) {
    const cluster = world.fleet.add({ name, nodes });
    const client = cluster.client();
    for (const action of actions) {
      const current = action.kind === "patchNode" && { resourceVersion: cluster.node(action.name).resourceVersion };
      expect(await client.act({ ...action, ...current }, Infinity)).toEqual({ result: "done" });
    }
    client.close();
    clusters[name] = cluster;
    earlier[name] = { started, replayed: upgradedNodes(cluster).length };
  }
  /** Each node once for every upgrade Job, the release's included. */
  const jobsIn = (name) => [...earlier[name].started, ...upgradedNodes(clusters[name]).slice(earlier[name].replayed)];
  return { world, clusters, jobsIn };
}

async function opened(world: SandboxWorld) {
  const path = releaseHome();
  return { path, home: await world.addHome(await openHome(path, "existing", world.timeline)) };
}

async function restored(world: SandboxWorld) {
  const path = scratchFolder();
  const empty = await openHome(path, "create", world.timeline);
  const file = new BackupFile(RELEASE_BACKUP);
  onTestFinished(() => file.close());
  const reader = await migrateBackup(await file.unlock(async () => RELEASE.passphrase));
  await restoreInto(storageOf(empty), reader, await BackupIndex.read(reader), "restorer", world.timeline);
  const home = await world.addHome(empty);
  await home.api.resumeAll({});
  return { path, home };
}

it.each([
  ["home", opened],
  ["backup", restored],
])("a %s that the release wrote in the middle of its rollouts finishes them", async (_name, open) => {
  const { world, clusters, jobsIn } = await releaseWorld();
  expect(Object.keys(clusters).map(jobsIn)).toEqual([["w1"], NODES, ["w1", "w2"], []]);
  const { path, home } = await open(world);
  expect(markersInFiles(path)).toEqual([]);

  await world.runFor(20 * MINUTE);
  expect(await home.status("os")).toMatchObject({ rollout: "os-1", phase: "Succeeded", counts: { Succeeded: 3 } });
  expect(await home.status("hotfix")).toMatchObject({ rollout: "hotfix-1", phase: "Succeeded" });
  expect(Object.keys(clusters).map(jobsIn)).toEqual([NODES, NODES, NODES, NODES]);
  expect(Object.values(clusters).flatMap((each) => each.nodes().filter((node) => node.unschedulable))).toEqual([]);
  const secret = clusters.c.secret({ namespace: "system-upgrade", name: "repo" });
  expect(secret.data).toEqual({ password: btoa("marker-secret") });

  // The channel is still read with its login. Neither its next release nor a new Upgrade reaches the run's cluster.
  world.fleet.channels.set(RELEASE.channels[0][0], "v2.0.2");
  await world.runFor(20 * MINUTE);
  expect(await home.status("os")).toMatchObject({ rollout: "os-2", phase: "Succeeded" });
  await home.apply([{ ...patch("v1"), metadata: { name: "later" } }, upgrade("later", ["later"])]);
  await world.runFor(5 * MINUTE);
  expect(Object.keys(clusters).map((name) => jobsIn(name).length)).toEqual([3, 9, 9, 9]);
  expect(markersInFiles(path)).toEqual([]);
});

it("a stale backup of the release takes no node back either", async () => {
  const { world, clusters, jobsIn } = await releaseWorld();
  await world.runFor(MINUTE);
  const mark = JSON.parse(clusters.a.node("w1").annotations["upgraded.fleetroll/patch"]);
  const later = { run: "later", version: "v2.0.2", hash: "0".repeat(56), at: isoTime(world.timeline.now()) };
  clusters.c.annotate("w1", { "upgraded.fleetroll/patch": JSON.stringify({ ...mark, ...later }) });
  clusters.c.label("w1", { "plan.upgrade.cattle.io/patch": later.hash });
  const { home } = await restored(world);
  await world.runFor(3 * MINUTE);
  expect((await home.status("os")).clusters).toContainEqual(
    expect.objectContaining({ name: "c", phase: "Blocked", reason: "ChangedSinceBackup" }),
  );
  expect(jobsIn("c")).toEqual([]);
});
