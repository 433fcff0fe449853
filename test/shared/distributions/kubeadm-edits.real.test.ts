import { expect, it } from "vitest";
import { useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { naming } from "../../support/report.ts";
import { install } from "./real-cluster.ts";

const cluster = await useSharedControlPlane();
const DEPLOYMENTS = "/apis/apps/v1/namespaces/kube-system/deployments";

it("plan names the flags and the fields of CoreDNS that were set by hand, and no value", async () => {
  await install(cluster, "kubeadm", "v1.34.1", ["s1", "w1"]);
  await cluster.kubelet.kubeadm.editManifest("kube-apiserver", "s1", [
    "--oidc-client-id=hunter2",
    "--allow-privileged",
  ]);
  const labels = { "k8s-app": "kube-dns" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "coredns", image: "coredns:1" }] } };
  await cluster.api.create(`${DEPLOYMENTS}?fieldManager=kubeadm`, {
    metadata: { name: "coredns" },
    spec: { replicas: 1, selector: { matchLabels: labels }, template },
  });
  const edit = (manager: string, spec: object) =>
    cluster.api.patch(`${DEPLOYMENTS}/coredns?fieldManager=${manager}`, { spec }, "strategic-merge");
  const inContainer = (fields: object) => ({ template: { spec: { containers: [{ name: "coredns", ...fields }] } } });
  await edit("kubectl-rollout", {
    template: { metadata: { annotations: { "kubectl.kubernetes.io/restartedAt": "x" } } },
  });
  await edit("kubectl-set", inContainer({ image: "coredns:2" }));
  await edit("argocd-controller", { template: { spec: { priorityClassName: "system-cluster-critical" } } });
  await edit("kubectl-patch", { replicas: 0, template: { spec: { nodeSelector: { pool: "hunter2" } } } });
  await edit("kubectl-edit", inContainer({ resources: { limits: { memory: "1Gi" } } }));

  const { stdout } = await useCli().run(["plan", "--to", "v1.34.3", "--kubeconfig", cluster.kubeconfig, "-o", "json"]);

  expect(JSON.parse(stdout).items[0].clusters[0].blockers).toMatchObject([
    { reason: "ManifestEdited", message: naming("kube-apiserver on s1", "reset --oidc-client-id.") },
    { reason: "CoreDnsEdited", message: naming("in its nodeSelector and resources.") },
  ]);
  expect(stdout).not.toContain("hunter2");
});
