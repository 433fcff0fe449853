import { describe, expect, it } from "vitest";
import { useChannelServer, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { statusIn } from "../../support/run.ts";
import { install, upgradeFile } from "./real-cluster.ts";

const cluster = await useSharedControlPlane();
const { kubelet, audit } = cluster;
const FROM = "v1.34.1";
const NODES = ["s1", "w1"];

/** With an Upgrade's `kubernetes`, or with a version for `--to`. */
function start(target) {
  const cli = useCli();
  const flags = typeof target === "string" ? ["--to", target] : upgradeFile(cli, target);
  return cli.spawn(["run", ...flags, "--kubeconfig", cluster.kubeconfig, "-o", "json"]);
}

async function outcomeOf(command) {
  const result = await command.ended;
  return { code: result.code, ...statusIn(result).clusters[0] };
}

function expectNothingWritten(): void {
  expect(audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews")).toEqual([]);
}

async function expectOnlyPulls(): Promise<void> {
  const history = await cluster.history();
  expect(new Set(history.of("job-created").map(({ step }) => step))).toEqual(new Set(["pull"]));
  expect(history.timeline.filter((entry) => entry.type === "cordon" || "version" in entry)).toEqual([]);
}

describe("a version that does not exist", () => {
  it("gets no further than the pull of its image", async () => {
    await install(cluster, "k3s", FROM, NODES);
    kubelet.script({ container: "pull", imagePull: true });

    const run = start("v1.35.99");
    await run.waitFor(/rancher\/k3s-upgrade:v1\.35\.99-k3s1/);
    await run.interrupt();

    expect(run.stderr).toContain("ImagePull");
    await expectOnlyPulls();
  });

  it("fails at its first download, which the Job controller does not try again", async () => {
    await install(cluster, "kubeadm", FROM, NODES);
    const reason = "The mirror has no kubeadm v1.35.99.";
    kubelet.script({ container: "pull", exitCode: 65, message: `${reason}\n`, logs: ["Downloading kubeadm", reason] });

    const outcome = await outcomeOf(start("v1.35.99"));

    expect(outcome).toMatchObject({ code: 3, phase: "Failed", message: expect.stringContaining(reason) });
    await expectOnlyPulls();
    expect((await cluster.history()).nodes("pod-created")).toEqual(["s1"]);
    expect(await cluster.jobs()).toMatchObject([
      { status: { conditions: expect.arrayContaining([expect.objectContaining({ reason: "PodFailurePolicy" })]) } },
    ]);
  });
});

it.for(["k3s", "kubeadm"])("%s is not downgraded", async (distribution) => {
  await install(cluster, distribution, FROM, NODES);

  const { code, nodes } = await outcomeOf(start("v1.33.7"));

  expect(code).toBe(3);
  expect(nodes).toMatchObject(NODES.map((name) => ({ name, phase: "Skipped", reason: "AlreadyNewer" })));
  expectNothingWritten();
});

it("a via that leaves out the cluster's next minor fails it", async () => {
  await install(cluster, "kubeadm", "v1.30.4", NODES);

  const outcome = await outcomeOf(start({ version: "v1.33.7", via: ["v1.32.11"] }));

  expect(outcome).toMatchObject({ code: 3, reason: "VersionSkew", message: expect.stringContaining("without v1.31") });
  expectNothingWritten();
});

it.for([
  ["kubeadm", (channels) => channels.text("stable.txt", "<html>Sign in to this network</html>")],
  ["k3s", (channels) => channels.release("stable", "v1.35.1+rke2r1")],
])("a %s channel that answers with something else starts nothing", async ([distribution, answer]) => {
  await install(cluster, distribution, FROM, NODES);

  const run = start({ channel: { [distribution]: answer(await useChannelServer()) } });
  await run.waitFor("ChannelUnavailable");
  await run.interrupt();

  expectNothingWritten();
});

it.for([
  ["AKS", "az aks upgrade", { labels: { "kubernetes.azure.com/cluster": "shop" } }],
  ["Cluster API", "Cluster resource", { annotations: { "cluster.x-k8s.io/machine": "md-0-x7k2p" } }],
])("a cluster of %s is skipped, though it has kubeadm's ConfigMap", async ([owner, instead, node]) => {
  await kubelet.addNodes({ name: "w1", version: FROM, ...node });
  await kubelet.kubeadm.init({ version: FROM, servers: [] });

  const outcome = await outcomeOf(start("v1.35.3"));

  expect(outcome).toMatchObject({ phase: "Skipped", reason: "UnsupportedDistribution" });
  expect(outcome.message).toMatch(new RegExp(`${owner}.*${instead}`));
  expectNothingWritten();
});
