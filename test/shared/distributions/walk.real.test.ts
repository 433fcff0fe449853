import { expect, it } from "vitest";
import { useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { History } from "../../support/kube/history.ts";
import { CLUSTER_LEASE, expectFinished } from "../../support/run.ts";
import { install, milestonesOf, nodeMilestones, pulledFirst, skewBreaches, upgradeFile } from "./real-cluster.ts";

const cluster = await useSharedControlPlane();
const FROM = "v1.30.4";
const STOPS = ["v1.31.14", "v1.32.11", "v1.33.7"];
const NODES = ["s1", "s2", "w1"];

function walkFromNewHome() {
  const cli = useCli();
  const file = upgradeFile(cli, { version: STOPS.at(-1), via: STOPS.slice(0, -1) });
  return cli.spawn(["run", ...file, "--kubeconfig", cluster.kubeconfig]);
}

it("walks kubeadm over three minors, and an empty home goes on from where kill -9 left it", async () => {
  await install(cluster, "kubeadm", FROM, NODES);
  // The second minor's `apply` is the third Job to change s1. The newest script wins.
  const apply = cluster.kubelet.script({ node: "s1", times: 1, hold: true });
  const earlier = cluster.kubelet.script({ node: "s1", times: 2 });

  const first = walkFromNewHome();
  await earlier.reached();
  await apply.reached();
  await first.kill();
  apply.release();
  // As it would be half a minute later.
  await cluster.api.patch(CLUSTER_LEASE, { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
  const second = await walkFromNewHome().ended;

  expect(second).toMatchObject({ code: 0 });
  const history = await cluster.history();
  expect(skewBreaches(history, FROM, NODES)).toEqual([]);
  expect(milestonesOf(history)).toEqual(
    STOPS.flatMap((version) => [
      "snapshot s1",
      `api-server s1 ${version}`,
      `api-server s2 ${version}`,
      ...NODES.flatMap((node) => nodeMilestones(node, version)),
    ]),
  );
  // No Job ran twice: at each stop, two for the control plane and three for the kubelets.
  expect(history.nodes("job-created", "upgrade")).toEqual(STOPS.flatMap(() => ["s1", "s2", ...NODES]));
  expect(pulledFirst(history)).toEqual(NODES.flatMap((node) => STOPS.map(() => node)));
  expect(history.nodes("job-created", "pull")).toHaveLength(NODES.length * STOPS.length);
  expect(history.peakNodesDown()).toBe(1);
  await expectFinished(cluster, "v1.33.7");
});

it("the judge of skew finds a wrong order", () => {
  const breaches = (...changes) =>
    skewBreaches(new History(changes.map(([type, node, version]) => ({ type, node, version }))), FROM, NODES).join();

  expect(breaches(["api-server", "s1", STOPS[0]], ["kubelet", "s1", STOPS[0]])).toContain("newer than an API server");
  expect(breaches(["api-server", "s1", STOPS[0]], ["api-server", "s1", STOPS[1]])).toContain("two minors apart");
  expect(breaches(["api-server", "s1", STOPS[1]])).toContain("skipped a minor");
});
