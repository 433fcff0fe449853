import { execFileSync } from "node:child_process";
import { expect, it } from "vitest";
import { openHome } from "../../../../runtime/embedded/home/home.ts";
import { wantedPermissions } from "../../../../shared/engine/missing-permissions.ts";
import { keys } from "../../../../shared/state/keys.ts";
import { CREDENTIAL } from "../../../../shared/state/record-types.ts";
import { openCredential } from "../../../../shared/state/sealed.ts";
import { createTable } from "../../../../shared/state/table.ts";
import { addPlanCrd } from "../../../sandbox/conformance/real-world.ts";
import { findBinary } from "../../../support/binaries.ts";
import { plan, upgrade } from "../../../support/documents.ts";
import { filesIn } from "../../../support/files.ts";
import { eventually, pathOf, useCli, useControlPlane, writeKubeconfig } from "../../../support/fixtures.ts";
import { Api } from "../../../support/kube/api.ts";
import { addAttachedVolume, addAttachment, createForTest } from "../../../support/kube/volumes.ts";
import { SERVER } from "../../../support/nodes.ts";
import { expectFinished } from "../../../support/run.ts";
import { listed, useServe } from "../../../support/serve.ts";

const cluster = await useControlPlane("edge-1", { tokenController: true });
const { api, audit, kubelet, workloads } = cluster;
const USER = "system:serviceaccount:kube-system:fleetroll";
const IMPORT = ["import", "--kubeconfig", cluster.kubeconfig, "--service-account"];

const accountToken = () =>
  eventually(async () =>
    atob((await api.get(pathOf("secrets", { namespace: "kube-system", name: "fleetroll-token" }))).data.token),
  );

async function storedCredential(cli) {
  const home = await openHome(cli.home, "existing");
  const credential = await openCredential(
    home.vault,
    await createTable(home.store).get(CREDENTIAL, keys.credential("edge-1")),
  );
  await home.close();
  return credential;
}

it("--service-account keeps only that account's token, and changes nothing the second time", async () => {
  const cli = useCli();

  expect(await cli.run(IMPORT)).toMatchObject({ code: 0, stderr: "" });
  expect(await cli.run(IMPORT)).toMatchObject({ code: 0, stdout: expect.stringContaining("unchanged") });

  const token = await accountToken();
  expect(await storedCredential(cli)).toEqual({ ...cluster.credential, token });
  const home = Object.values(filesIn(cli.home)).join();
  expect([home.includes(cluster.credential.token), home.includes(token)]).toEqual([false, false]);
  expect((await listed(cli, "clusters"))[0].status.credentialExpiresAt).toBeUndefined();
});

it("--service-account takes over no object that somebody else made", async () => {
  await api.create(pathOf("clusterroles"), { metadata: { name: "fleetroll" } });

  const { code, stderr } = await useCli().run(IMPORT);

  expect({ code, stderr }).toEqual({
    code: 1,
    stderr: expect.stringContaining("ClusterRole fleetroll that fleetroll did not make"),
  });
  expect(audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews")).toEqual([]);
});

it("the account cannot do what it need not", async () => {
  await kubelet.addNodes("w1");
  await useCli().run(IMPORT);
  const own = new Api(api.url, cluster.authority.cert, await accountToken());
  const named = { metadata: { name: "x" } };

  expect(await own.list(pathOf("nodes"))).toHaveLength(1);
  for (const [method, path, body] of [
    ["GET", pathOf("secrets")],
    ["GET", pathOf("secrets", { namespace: "system-upgrade" })],
    ["GET", pathOf("secrets", { namespace: "kube-system", name: "fleetroll-token" })],
    ["GET", pathOf("configmaps", { namespace: "default" })],
    ["POST", `${pathOf("pods", { namespace: "default", name: "x" })}/exec`],
    ["DELETE", pathOf("nodes", { name: "w1" })],
    ["DELETE", pathOf("leases", { namespace: "kube-system", name: "kube-scheduler" })],
    ["POST", pathOf("jobs", { namespace: "kube-system" }), named],
    ["POST", pathOf("pods", { namespace: "default" }), named],
    ["POST", pathOf("namespaces"), named],
    ["POST", pathOf("clusterrolebindings"), named],
  ]) {
    await expect(own.send(method, path, body), `${method} ${path}`).rejects.toMatchObject({ status: 403 });
  }
  own.close();
  await eventually(() => audit.requests().some(({ user, denied }) => user === USER && denied));
});

it("upgrades need nothing but that token, and between them use every permission that it has", async () => {
  await kubelet.addNodes(SERVER, "w1");
  await Promise.all([workloads.addReplicaSet({ name: "web", nodes: ["w1"] }), workloads.addDaemonSet({ name: "cni" })]);
  await workloads.addStatefulSet({ name: "db", node: "w1" });
  await workloads.addDeployment({ name: "till", replicas: 1 });
  // A webhook that the drain takes away, and that is asked about nothing.
  await createForTest(api, "/api/v1/namespaces/default/services", {
    metadata: { name: "web" },
    spec: { clusterIP: "None", selector: { app: "web" } },
  });
  const webhook = {
    ...{ name: "web.example.com", admissionReviewVersions: ["v1"], sideEffects: "None" },
    clientConfig: { service: { namespace: "default", name: "web" } },
    objectSelector: { matchLabels: { guarded: "yes" } },
    rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }],
  };
  const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  await createForTest(api, configurations, { metadata: { name: "web" }, webhooks: [webhook] });
  // A Plan that an uninstalled system-upgrade-controller has left behind.
  await addPlanCrd(cluster);
  const rival = { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata: { name: "k3s" } };
  await api.create("/apis/upgrade.cattle.io/v1/namespaces/default/plans", rival);
  // And the Lease of a fleetroll that died long ago.
  const lapsed = { holderIdentity: "gone", leaseDurationSeconds: 1, renewTime: "2020-01-01T00:00:00.000000Z" };
  await api.create(pathOf("leases", { namespace: "kube-system" }), { metadata: { name: "fleetroll" }, spec: lapsed });
  const served = await useServe();
  expect(await served.remote(IMPORT)).toMatchObject({ code: 0, stderr: "" });
  await cluster.mark();
  const files = (script, spec) => [
    { apiVersion: "v1", kind: "Secret", metadata: { name: "script" }, stringData: { "run.sh": script } },
    plan("k3s", { serviceAccountName: "upgrader", secrets: [{ name: "script", path: "/script" }], ...spec }),
    upgrade("k3s", ["k3s"], { strategy: { retries: 0, restartSingletons: true } }),
  ];
  const first = files("echo first", { prepare: { image: "busybox" }, drain: {} });
  kubelet.script({ node: "w1", times: 1, exitCode: 7, logs: ["no space left on device"] });

  expect(await served.remote(["plan", "-f", served.cli.write("k3s.yaml", ...first)])).toMatchObject({ code: 0 });
  await served.apply(...first);
  await served.until("k3s", { phase: "Failed", reason: "JobFailed" });
  expect((await served.remote(["explain", "edge-1/w1"])).stdout).toContain("no space left on device");
  await served.ask("POST", "/v1/upgrades/k3s/retry");
  await served.until("k3s", { phase: "Succeeded", ended: true });
  await eventually(() => expectFinished(cluster));

  // A changed Secret, a drain that deletes, a Job that can make no pod, and an abort.
  await api.delete(pathOf("deployments", { namespace: "default", name: "till" }));
  await Promise.all(["s1", "w1"].map((node) => workloads.addPod({ name: `on-${node}`, node, claim: "data" })));
  // Their volume is looked for among more than a page of attachments.
  const detach = await addAttachedVolume(api, "data", "s1");
  await detach();
  await Promise.all(Array.from({ length: 51 }, (_, index) => addAttachment(api, `pv-${index}`, "elsewhere")));
  const onlyPods = { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] };
  const validations = [{ expression: "!request.userInfo.username.endsWith('test-harness')" }];
  const metadata = { name: "no-pods" };
  await api.create(pathOf("validatingadmissionpolicies"), {
    metadata,
    spec: { matchConstraints: { resourceRules: [onlyPods] }, validations },
  });
  await api.create(pathOf("validatingadmissionpolicybindings"), {
    metadata,
    spec: { policyName: metadata.name, validationActions: ["Deny"] },
  });
  const pod = { metadata, spec: { containers: [{ name: "app", image: "app" }] } };
  await eventually(() =>
    expect(api.create(`${pathOf("pods", { namespace: "default" })}?dryRun=All`, pod)).rejects.toThrow("no-pods"),
  );
  await served.apply(
    ...files("echo second", { version: "v1.34.2+k3s1", drain: { disableEviction: true, force: true } }),
  );
  await served.until("k3s", { rollout: "k3s-2", reason: "PodRejected" });
  await served.ask("POST", "/v1/upgrades/k3s/abort");
  await served.until("k3s", { phase: "Aborted", ended: true });

  // A server that is neither k3s nor RKE2 has the recipes look for kubeadm.
  await kubelet.setVersion("s1", "v1.34.1");
  const builtIn = upgrade("built-in", [], { plans: undefined, kubernetes: { version: "v1.34.3" } });
  const asked = ["plan", "-f", served.cli.write("built-in.yaml", builtIn)];
  await eventually(async () => expect((await served.remote(asked)).stdout).toContain("kubeadm-config"));

  const requests = audit.requests();
  expect([...new Set(requests.map(({ user }) => user))]).toEqual([USER]);
  // Admission's 403 to a dry run is how a missing service account is found.
  const refused = requests.filter(({ status, dryRun, denied }) => denied || (status === 403 && !dryRun));
  expect(refused.map(({ verb, uri }) => `${verb} ${uri}`)).toEqual([]);
  const isUsed = (permission) =>
    requests.some(
      (request) =>
        request.uri.split("?")[0] === permission.resource ||
        ["verb", "resource", "namespace", "name"].every((key) => [undefined, request[key]].includes(permission[key])),
    );
  expect(wantedPermissions(["system-upgrade"]).filter((permission) => !isUsed(permission))).toEqual([]);
});

it("manifest | kubectl apply -f - makes an account that import finds enough", async () => {
  const cli = useCli();
  const namespaces = ["-n", "cattle-system", "-n", "default"];
  for (const format of [[], ["-o", "json"]]) {
    const { stdout: input } = await cli.run(["manifest", ...namespaces, ...format]);
    const flags = ["--kubeconfig", cluster.kubeconfig, "--server", api.url, "--cache-dir", cli.folder];
    execFileSync(findBinary("kubectl"), [...flags, "apply", "-f", "-"], { input, env: { HOME: cli.folder } });
  }
  const args = [
    "import",
    "--kubeconfig",
    writeKubeconfig({ own: { ...cluster.credential, token: await accountToken() } }),
  ];

  await eventually(async () => expect(await cli.run([...args, ...namespaces])).toMatchObject({ code: 0, stderr: "" }));
  expect((await cli.run(args)).stderr).toMatch(/may not create jobs.batch in system-upgrade.*--namespace/);
});
