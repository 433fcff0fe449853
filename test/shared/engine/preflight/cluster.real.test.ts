import { expect, it } from "vitest";
import { NEW, plan, SERVERS, upgrade, WORKERS } from "../../../support/documents.ts";
import { eventually, pathOf, useCli, useControlPlane } from "../../../support/fixtures.ts";
import { naming } from "../../../support/report.ts";

const cluster = await useControlPlane();
const { api, kubelet, workloads } = cluster;
const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };

async function planned(kubeconfig: string, ...plans: object[]) {
  const cli = useCli();
  const names = plans.map(({ metadata }) => metadata.name);
  const file = cli.write("up.yaml", ...plans, upgrade("up", names));
  const { code, stdout } = await cli.run(["plan", "-f", file, "--kubeconfig", kubeconfig, "-o", "json"]);
  const [{ blockers, warnings }] = JSON.parse(stdout).items[0].clusters;
  return { code, blockers, warnings };
}

it("lists a removed flag, Pod Security, a quota and budgets by their real status, all at once", async () => {
  await kubelet.addNodes(SERVER, "w1");
  const args = ["agent", "--kubelet-arg", "cloud-config=/etc/cloud.conf"];
  await api.patch(pathOf("nodes", { name: "w1" }), {
    metadata: { annotations: { "k3s.io/node-args": JSON.stringify(args) } },
  });
  await workloads.addNamespace("guarded", { labels: { "pod-security.kubernetes.io/enforce": "baseline" } });
  await workloads.addNamespace("tight");
  await workloads.addQuota({ name: "no-pods", namespace: "tight", hard: { pods: "0" } });
  const budgets = { rounded: { minAvailable: "51%" }, none: { maxUnavailable: 0 }, fine: { maxUnavailable: "1%" } };
  const path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
  for (const [name, spec] of Object.entries(budgets)) {
    await workloads.addReplicaSet({ name, nodes: ["w1", "w1"] });
    await api.create(path, { metadata: { name }, spec: { ...spec, selector: { matchLabels: { app: name } } } });
  }
  await eventually(async () =>
    expect((await api.list(path)).map(({ status }) => status.currentHealthy)).toEqual([2, 2, 2]),
  );

  const found = await planned(
    cluster.kubeconfig,
    plan("servers", { nodeSelector: SERVERS }, { namespace: "guarded" }),
    plan("workers", { nodeSelector: WORKERS, drain: {} }, { namespace: "tight" }),
  );
  expect(found).toMatchObject({
    code: 3,
    blockers: [
      { reason: "RemovedFlag", node: "w1", message: naming("--cloud-config") },
      { reason: "PodRejected", node: "s1", message: naming("violates PodSecurity", "label namespace guarded") },
      { reason: "PodRejected", node: "w1", message: naming("exceeded quota", "no-pods") },
      { reason: "DisruptionBudget", node: "w1", message: naming("default/none-0", "budget default/none") },
      { reason: "DisruptionBudget", node: "w1", message: naming("default/rounded-0", "2 healthy pods of 2") },
    ],
  });
  expect(JSON.stringify(found)).not.toMatch(/not checked|cloud\.conf|default\/fine/);
});

it("names the permissions that this work lacks, and only warns of metrics that it may not read", async () => {
  await kubelet.addNodes(SERVER, { name: "w1", version: NEW });
  await workloads.addNamespace("ops");
  const rules = [
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] },
    { apiGroups: ["", "batch", "coordination.k8s.io"], resources: ["pods", "jobs", "leases"], verbs: ["*"] },
  ];
  const { kubeconfig } = await cluster.addUser("limited", rules);
  const lacks = (permission) => ({ reason: "Forbidden", message: naming(`may not ${permission}`) });
  expect(await planned(kubeconfig, plan("k3s", { drain: {} }, { namespace: "ops" }))).toMatchObject({
    blockers: [lacks("patch nodes"), lacks("create pods/eviction")],
    warnings: expect.arrayContaining([naming("not checked", "/metrics")]),
  });
});
