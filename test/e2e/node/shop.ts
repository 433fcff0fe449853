// A workload of two replicas, whose own processes note when they start and stop.
import { expect } from "vitest";
import type { Nodes } from "./nodes.ts";
import { until } from "./tools.ts";

const LOG = "/var/log/shop";
const SCRIPT = `note() { echo "$(date +%s) $1" >>${LOG}/log; }; trap 'note -1; exit' TERM; note 1; sleep 99999 & wait`;
const labels = { app: "shop" };
const container = { name: "shop", image: "busybox:1.37", command: ["sh", "-c", SCRIPT] };

const OBJECTS = [
  {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "shop" },
    spec: {
      replicas: 2,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          containers: [{ ...container, volumeMounts: [{ name: "log", mountPath: LOG }] }],
          volumes: [{ name: "log", hostPath: { path: LOG, type: "DirectoryOrCreate" } }],
          topologySpreadConstraints: [
            {
              maxSkew: 1,
              topologyKey: "kubernetes.io/hostname",
              whenUnsatisfiable: "ScheduleAnyway",
              labelSelector: { matchLabels: labels },
            },
          ],
        },
      },
    },
  },
  {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "shop" },
    spec: { minAvailable: 1, selector: { matchLabels: labels } },
  },
];

/** Does the work, which must drain every replica at least once and never leave the shop with none. */
export async function whileShopRuns<T>({ apply, kubectl, ssh }: Nodes, work: () => Promise<T>): Promise<T> {
  const onEach = (command: string) => Promise.all(Object.values(ssh).map((on) => on(command)));
  const pods = async () => (await kubectl("get", "pods", "-l", "app=shop", "-o", "name")).split("\n");
  await apply(...OBJECTS);
  await until(() => kubectl("rollout", "status", "deployment/shop", "--timeout=30s"));
  await onEach(`mkdir -p ${LOG} && : >${LOG}/log`);
  const before = await pods();

  const result = await work();

  const notes = (await onEach(`cat ${LOG}/log`)).flatMap((text) => text.split("\n").filter(Boolean));
  // Within one second, a stop counts before a start.
  const changes = notes.map((line) => line.split(" ").map(Number)).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let running = before.length;
  const counts = changes.map(([, change]) => (running += change));
  console.log(`Replicas of the shop: ${before.length} ${counts.join(" ")}`);
  expect([Math.min(...counts), counts.at(-1)]).toEqual([1, 2]);
  expect((await until(pods)).filter((pod) => before.includes(pod))).toEqual([]);
  return result;
}
