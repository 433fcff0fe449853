// The measured process: what `serve` runs, on a home on disk. It holds no simulated cluster.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { apiFor } from "../../functions/api/api.ts";
import { type Home, openHome } from "../../runtime/embedded/home/home.ts";
import { createHandlerContext } from "../../runtime/embedded/pipeline.ts";
import { startService } from "../../runtime/embedded/serve/service.ts";
import { keepHeapSmall } from "../../runtime/process.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { realTimeline } from "../../sandbox/timeline.ts";
import { resourceSchema } from "../../shared/model/resource.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { plan, SERVERS, upgrade, WORKERS } from "../../test/support/documents.ts";
import { countingHome, noCounts, readCosts } from "./counting.ts";
import { type Assignment, type Cost, clusterNames, type Figures, type FleetSize } from "./protocol.ts";
import { remoteClusters } from "./remote-clusters.ts";

const CLUSTERS_AT_A_TIME = 500;
const IMPORTS_AT_ONCE = 100;
const POLL_MS = 50;
/** A rollout leaves timers of up to a minute behind. */
const SETTLE_MS = MINUTE + 10 * SECOND;

const outside = remoteClusters();
const counts = noCounts();

async function costOf(work: () => Promise<unknown>): Promise<Cost> {
  Object.assign(counts, noCounts());
  const [start, cpuBefore] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ...counts, seconds: (performance.now() - start) / SECOND, cpuSeconds: (user + system) / 1e6 };
}

async function until(condition: () => Promise<boolean>): Promise<void> {
  while (!(await condition())) await sleep(POLL_MS);
}

/** From `apply` until the rollout has succeeded. The benchmark's own calls to the API are not counted. */
async function rollOut(home: Home, names: string[], { concurrency }: FleetSize): Promise<Cost> {
  const api = apiFor(createHandlerContext(home, outside), "bench");
  const addresses = new SandboxFleet(realTimeline());
  await pMap(
    names,
    async (name) => {
      await api.importCluster({ name, credential: addresses.credentialOf(name) });
    },
    { concurrency: IMPORTS_AT_ONCE },
  );
  await until(async () => (await home.store.due(Date.now(), 1)).entries.length === 0);
  const resources = [
    plan("servers", { nodeSelector: SERVERS }),
    plan("workers", { nodeSelector: WORKERS, drain: {}, concurrency }),
    upgrade("k3s", ["servers", "workers"], { stages: [{ name: "all", concurrency: CLUSTERS_AT_A_TIME }] }),
  ].map((document) => resourceSchema.parse(document));
  return costOf(async () => {
    await api.apply({ resources });
    await until(async () => (await api.status({ upgrade: "k3s", summary: true })).phase === "Succeeded");
  });
}

async function served<T>(path: string, work: (home: Home) => Promise<T>): Promise<T> {
  const home = await openHome(path, "create");
  const service = await startService(countingHome(home, counts), outside, { host: "127.0.0.1", port: 0 }, randomUUID());
  const result = await work(home);
  await service.stop();
  await home.close();
  return result;
}

async function measure({ folder, warmUp, size, idleSeconds }: Assignment): Promise<Figures> {
  // Unmeasured, or a small fleet would pay for compiling the code, and flatter a large one.
  await served(join(folder, "warm"), (home) => rollOut(home, clusterNames("warm", warmUp), warmUp));
  return served(join(folder, "home"), async (home) => {
    const names = clusterNames("store", size);
    const rollout = await rollOut(home, names, size);
    const subject = { upgrade: "k3s", cluster: names.at(-1) ?? "", node: "node-0" };
    const reads = await readCosts(createHandlerContext(home, outside), subject);
    if (idleSeconds === undefined) return { rollout, reads };
    await sleep(SETTLE_MS);
    return { rollout, reads, idle: await costOf(() => sleep(idleSeconds * SECOND)) };
  });
}

keepHeapSmall();
const figures = await measure(JSON.parse(process.argv[2] ?? ""));
process.send?.({ figures }, () => process.exit(0));
