import { readFileSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { connect } from "../../../shared/kube/connect.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { NEW, NO_RETRIES, patchPlan } from "../../support/documents.ts";
import { pathOf, useCli, useControlPlane } from "../../support/fixtures.ts";
import { addAttachedVolume, addAttachment, createForTest, DRIVER } from "../../support/kube/volumes.ts";
import { freePorts } from "../../support/loopback.ts";
import { SERVER_ROLES } from "../../support/nodes.ts";
import { naming } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";
import { runLonghorn } from "./longhorn-stand-in.ts";

const cluster = await useControlPlane();
const ON_W1 = { nodeSelector: { matchLabels: { "kubernetes.io/hostname": "w1" } }, drain: {} };

function useClient() {
  const client = connect(cluster.credential, { clock: systemClock });
  onTestFinished(() => client.close());
  return client;
}

it("examples/longhorn.yaml upgrades a cluster that has Longhorn's budgets", async () => {
  await cluster.kubelet.addNodes({ name: "s1", roles: SERVER_ROLES }, "w1");
  await runLonghorn(cluster, ["s1", "w1"]);
  const example = readFileSync(new URL("../../../examples/longhorn.yaml", import.meta.url), "utf8");
  const stdin = example.replace(/channel: https:.*/, `version: ${NEW}`);
  expect(stdin).not.toContain("https:");

  const { code, stdout } = await useCli().run(["run", "-f", "-", "--kubeconfig", cluster.kubeconfig, "-o", "json"], {
    stdin,
  });
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 0, phase: "Succeeded" });
  expect(stdout).not.toContain("Down ");
  expect((await cluster.history()).lines("cordon", "eviction", "job-created", "uncordon")).toEqual(
    ["s1", "w1"].flatMap((node) => [
      ...[`cordon ${node}`, `eviction ${node} instance-manager-${node}`],
      ...[`job-created ${node} upgrade`, `uncordon ${node}`],
    ]),
  );
});

it("plan names the webhook and the workload that a drain would take, behind an ExternalName Service", async () => {
  await cluster.kubelet.addNodes("w1", "w2");
  await cluster.workloads.addReplicaSet({
    name: "policy",
    nodes: ["w1"],
    nodeSelector: ON_W1.nodeSelector.matchLabels,
  });
  await createForTest(cluster.api, "/api/v1/namespaces/default/services", {
    metadata: { name: "policy" },
    spec: { type: "ExternalName", externalName: "localhost", selector: { app: "policy" } },
  });
  const [port] = await freePorts(1);
  const webhook = {
    ...{ name: "policy.example.com", admissionReviewVersions: ["v1"], sideEffects: "None" },
    clientConfig: { service: { namespace: "default", name: "policy", port } },
    rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods/eviction"] }],
  };
  const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  await createForTest(cluster.api, configurations, { metadata: { name: "policy" }, webhooks: [webhook] });

  const cli = useCli();
  const file = cli.write("plan.yaml", patchPlan(ON_W1));
  const { json } = await cli.json(["plan", "-f", file, "--kubeconfig", cluster.kubeconfig]);
  expect(json.items[0].clusters[0]).toMatchObject({
    blockers: [{ reason: "WebhookAtRisk", message: naming("policy.example.com", "default/policy-0") }],
    warnings: [naming("until the node is back", "ReplicaSet default/policy")],
  });
});

it("starts no Job while an evicted pod's volume is attached", async () => {
  await cluster.kubelet.addNodes("w1", "w2");
  const detach = await addAttachedVolume(cluster.api, "data", "w1");
  await cluster.workloads.addPod({ name: "db", node: "w1", claim: "data" });
  const rollout = startRun(cluster, [patchPlan({ ...ON_W1, drain: { force: true } })], NO_RETRIES);
  await rollout.command.waitFor("default/data to detach");
  expect((await cluster.history()).nodes("job-created")).toEqual([]);
  await detach();
  expect(await rollout.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
});

it("finds a node's VolumeAttachments among more than a page of them", async () => {
  const names = Array.from({ length: 60 }, (_, index) => `pv-${index}`);
  await Promise.all(names.map((name) => addAttachment(cluster.api, name, "w1")));
  const volumes = [...names, "detached"].map((volume) => ({ volume, csi: { driver: DRIVER, handle: volume } }));
  expect(await useClient().read({ kind: "attachments", node: "w1", volumes })).toEqual(names);
});

it("knows kured by its annotation or by its cordon, and not by anybody else's", async () => {
  const annotation = "weave.works/kured-reboot-in-progress";
  await cluster.kubelet.addNodes({ name: "w1", annotations: { [annotation]: "2027-01-04T12:00:00Z" } }, "w2", "w3");
  for (const [name, manager] of Object.entries({ w2: "kured", w3: "kubectl" })) {
    await cluster.api.patch(`${pathOf("nodes", { name })}?fieldManager=${manager}`, { spec: { unschedulable: true } });
  }
  const nodes = await useClient().read({ kind: "nodes", which: "all" });
  expect(nodes.map(({ kuredMark }) => kuredMark)).toEqual([annotation, "cordon", undefined]);
});
