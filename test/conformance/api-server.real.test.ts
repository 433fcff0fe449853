import { describe, expect, it } from "vitest";
import { useControlPlane } from "../support/fixtures.ts";
import { addPlanCrd, realWorld } from "./real-world.ts";
import { NAMESPACE } from "./scene.ts";
import { conformanceSuite } from "./suite.ts";

const cluster = await useControlPlane();

conformanceSuite(() => realWorld(cluster));

// The sandbox has no CRDs and no kubelet to lose, so these have no twin there.
describe("a Plan CRD of an odd shape", () => {
  const rivals = { kind: "rivalPlans", names: ["agent-plan"] };

  function addPlan(path, version, fields) {
    const plan = {
      apiVersion: `upgrade.cattle.io/${version}`,
      kind: "Plan",
      metadata: { name: "agent-plan" },
      ...fields,
    };
    return cluster.api.create(`/apis/upgrade.cattle.io/${version}/${path}`, plan);
  }

  it("holds no rival when it serves another version", async ({ read }) => {
    await addPlanCrd(cluster, { version: "v2beta1" });
    await addPlan("namespaces/default/plans", "v2beta1");
    expect(await read(rivals)).toEqual([]);
  });

  it("holds no rival when it is not namespaced", async ({ read }) => {
    await addPlanCrd(cluster, { scope: "Cluster" });
    await addPlan("plans", "v1");
    expect(await read(rivals)).toEqual([]);
  });

  it("is read whatever its Plans hold", async ({ read }) => {
    await addPlanCrd(cluster);
    await addPlan("namespaces/default/plans", "v1", { spec: "text", status: [1] });
    expect(await read(rivals)).toEqual([{ namespace: "default", name: "agent-plan", controllerRuns: false }]);
  });
});

it("shows the termination message of a pod whose log is gone", async ({ makeRoomForJobs, start, untilJobs, read }) => {
  await makeRoomForJobs();
  cluster.kubelet.script({ exitCode: 1, message: "no space left\n" });
  await start();
  const [pod] = (await untilJobs({ pods: [{ phase: "Failed" }] })).pods;
  expect(await read({ kind: "logs", namespace: NAMESPACE, pod: pod.name, mask: [] })).toEqual(["no space left"]);
});
