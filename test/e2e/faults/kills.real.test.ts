import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { NIGHTLY } from "../../support/nightly.ts";
import { SERVER } from "../../support/nodes.ts";
import { expectFinished } from "../../support/run.ts";
import { type Served, useServe } from "../../support/serve.ts";
import { namesIn } from "./commands.ts";

const cluster = await useSharedControlPlane();

/** Ten for each node at night, and otherwise two. It must be even, so that a Job can end halfway through them. */
const KILLS_PER_NODE = NIGHTLY ? 10 : 2;
const CONCURRENCY = 2;
const WORKERS = Array.from({ length: 9 }, (_, index) => `w${index + 1}`);
const NODES = [SERVER.name, ...WORKERS];
const KILLS = KILLS_PER_NODE * NODES.length;

it(`serve, killed ${KILLS} times in one rollout, upgrades each node once and keeps what it acknowledged`, async () => {
  await cluster.kubelet.addNodes(SERVER, ...WORKERS);
  for (const node of WORKERS) await cluster.workloads.addPod({ name: `pod-${node}`, node });
  // However fast the machine is, the rollout outlasts the kills: each node's share of them lets one more Job end.
  const jobs = NODES.map((node) => cluster.kubelet.script({ node, hold: true }));
  const cli = useCli();
  let served = await useServe({ cli });
  await served.import("edge", cluster.credential);
  const steps = { prepare: { image: "registry.example.com/check:1" }, drain: { force: true } };
  await served.apply(plan("k3s", { ...steps, concurrency: CONCURRENCY }), upgrade("k3s", ["k3s"]));
  const acknowledged = [];
  const errors = [];

  /** Ends when the process does, so that a write is under way at most kills. */
  async function keepWriting(to: Served, life: number, onFirst: () => void): Promise<void> {
    for (let write = 0; ; write++) {
      const name = `life-${life}-${write}`;
      const reply = await to.ask("POST", "/v1/apply", { body: { resources: [plan(name)] } }).catch(() => undefined);
      if (!reply) return;
      expect(reply.status, reply.text).toBe(200);
      acknowledged.push(name);
      onFirst();
      await sleep(10);
    }
  }

  for (let life = 0; life < KILLS; life++) {
    const share = life / KILLS_PER_NODE;
    if (share % 1 === 0.5) {
      const job = jobs[Math.floor(share)];
      await job.reached();
      job.release();
    }
    let writing: Promise<void>;
    await new Promise((resolve, reject) => {
      writing = keepWriting(served, life, resolve).then(resolve, reject);
    });
    await sleep((life * 37) % 200);
    expect(await served.process.kill()).toMatchObject({ signal: "SIGKILL" });
    await writing;
    errors.push(...served.logs().filter(({ level }) => level === "error"));
    served = await useServe({ cli });
  }

  await served.until("k3s", { rollout: "k3s-1", phase: "Succeeded" });
  await eventually(() => expectFinished(cluster));
  const history = await cluster.history();
  for (const nodes of [
    history.nodes("cordon"),
    ...["prepare", "upgrade"].map((step) => history.nodes("job-created", step)),
  ]) {
    expect(nodes.toSorted()).toEqual(NODES);
  }
  expect(history.nodes("eviction").toSorted()).toEqual(WORKERS);
  expect(history.peakNodesDown()).toBe(CONCURRENCY);
  expect(history.peakLiveJobsPerNode()).toBe(1);
  expect(errors).toEqual([]);
  const stored = new Set(namesIn((await cli.json(["get", "plans"])).json.items));
  expect(acknowledged.length).toBeGreaterThanOrEqual(KILLS);
  expect(acknowledged.filter((name) => !stored.has(name))).toEqual([]);
});
