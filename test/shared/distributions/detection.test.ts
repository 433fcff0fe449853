import { describe, expect, it } from "vitest";
import { allAt, DISTRIBUTIONS, setupOf, useDistribution } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { changesOf } from "../../support/sandbox-history.ts";

const V = "v1.33.4";

describe("a cluster that something else owns", () => {
  it.each([
    ["eks", "eksctl", { version: `${V}-eks-abc1234` }, {}],
    ["gke", "gcloud", { version: `${V}-gke.100` }, {}],
    ["k0s", "k0sctl", { version: `${V}+k0s` }, {}],
    ["aks", "az aks", { labels: { "kubernetes.azure.com/cluster": "x" } }, {}],
    ["microk8s", "snap", { labels: { "microk8s.io/cluster": "true" } }, {}],
    ["talos", "talosctl", { shows: { osImage: "Talos (v1.11.0)" } }, {}],
    ["rke1", "rke up", { shows: { ownerMarks: ["rke.cattle.io/internal-ip"] } }, {}],
    ["cluster-api", "Cluster resource", { shows: { ownerMarks: ["cluster.x-k8s.io/machine"] } }, {}],
    ["cluster-api", "Rancher", { version: `${V}+rke2r1`, shows: { ownerMarks: ["cluster.x-k8s.io/machine"] } }, {}],
    ["openshift", "oc adm", {}, { apiGroups: ["config.openshift.io"] }],
    ["kubernetes", "write a Plan", {}, { kubeadm: undefined }],
  ])("is known as %s, and Skipped with the advice %j, while the rest go on", async (name, advice, node, rest) => {
    const t = await useDistribution("kubeadm", { s1: { version: V, ...node } }, rest);
    const other = await t.world.addCluster(setupOf("k3s", { s1: V }, { name: "other" }));
    const status = await t.runRecipe();

    expect(status).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect(status.clusters.find((each) => each.name === "edge")).toMatchObject({
      ...{ phase: "Skipped", reason: "UnsupportedDistribution" },
      message: expect.stringContaining(advice),
    });
    expect(t.edge.history).toEqual([]);
    expect(changesOf(other)).toContain("34-servers s1");
    expect((await t.home.api.listClusters({ name: "edge" })).items[0].status.distribution).toBe(name);
  });
});

describe.each(DISTRIBUTIONS)("%s", (distribution) => {
  it("is told from the API alone", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));

    expect((await t.home.api.listClusters({})).items[0].status.distribution).toBe(distribution);
  });

  it("leaves out a Windows node, and one of another distribution", async () => {
    const foreign = distribution === "kubeadm" ? `${V}+k3s1` : `${V}+`;
    const windows = { version: V, labels: { "kubernetes.io/os": "windows" } };
    const t = await useDistribution(distribution, { s1: V, w1: V, win: windows, wx: foreign });
    const { phase, clusters } = await t.runRecipe();

    expect(phase).toBe("Succeeded");
    expect(clusters[0].nodes.filter(({ name }) => name === "win" || name === "wx")).toMatchObject([
      { phase: "Skipped", reason: "UnsupportedDistribution", message: expect.stringContaining("Windows") },
      {
        phase: "Skipped",
        reason: "UnsupportedDistribution",
        message: expect.stringContaining(`no ${distribution} node`),
      },
    ]);
    expect(new Set(t.edge.history.map(({ node }) => node))).toEqual(new Set(["s1", "w1"]));
  });
});

it("a kubeadm cluster whose ConfigMap may not be read says so, and is not passed over", async () => {
  const t = await useDistribution("kubeadm", { s1: V });
  const denial = t.edge.forbid("kubeadmConfig");
  await t.home.apply([recipeUpgrade({ version: "v1.34.3" })]);

  expect((await t.after(10_000)).cluster).toMatchObject({ phase: "Blocked", reason: "Forbidden" });
  denial.release();
  expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
});
