import { expect, it } from "vitest";
import { plan } from "../../support/documents.ts";
import { eventually, pathOf, useCli, useControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { changesIn, expectFinished, flagsFor } from "../../support/run.ts";

const cluster = await useControlPlane();
const { api } = cluster;

const CRDS = pathOf("customresourcedefinitions");
const ANYTHING = { type: "object", "x-kubernetes-preserve-unknown-fields": true };

async function upgradeAndListWrites(): Promise<string[]> {
  await cluster.kubelet.addNodes(SERVER);
  const cli = useCli();
  expect(await cli.run(["run", ...flagsFor(cli, cluster, plan("k3s"))])).toMatchObject({ code: 0 });
  await expectFinished(cluster);
  return [...new Set(changesIn(cluster).map(({ resource }) => resource))].sort();
}

it("needs no CRD, and makes none", async () => {
  const written = await upgradeAndListWrites();
  expect(written.filter((resource) => resource !== "serviceaccounts")).toEqual([
    "jobs",
    "leases",
    "namespaces",
    "nodes",
  ]);
  expect(await api.list(CRDS)).toEqual([]);
});

it.each([
  { shape: "keeps no fields", schema: { type: "object" }, fields: { spec: { concurrency: 1 } } },
  { shape: "allows anything", fields: { spec: "text", status: [7, null] } },
  { shape: "is cluster-scoped", scope: "Cluster" },
  { shape: "has another version", version: "v1alpha1" },
  { shape: "names another kind", kind: "Blueprint" },
  { shape: "is not served", served: false },
])("comes to no harm from a Plan CRD that $shape, and leaves it alone", async (odd) => {
  const { schema = ANYTHING, scope = "Namespaced", version = "v1", kind = "Plan", served = true, fields } = odd;
  await api.create(CRDS, {
    metadata: { name: "plans.upgrade.cattle.io" },
    spec: {
      group: "upgrade.cattle.io",
      scope,
      names: { plural: "plans", kind },
      versions: [{ name: version, served, storage: true, schema: { openAPIV3Schema: schema } }],
    },
  });
  const plans = `/apis/upgrade.cattle.io/${version}${scope === "Cluster" ? "" : "/namespaces/default"}/plans`;
  const namesake = { apiVersion: `upgrade.cattle.io/${version}`, kind, metadata: { name: "k3s" }, ...fields };
  if (served) await eventually(() => api.create(plans, namesake));

  const written = await upgradeAndListWrites();

  expect(written.filter((resource) => /plans|customresource/.test(resource))).toEqual([]);
});
