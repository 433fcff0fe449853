import { expect, it } from "vitest";
import {
  eventually,
  pathOf,
  useChannelServer,
  useCli,
  useControlPlane,
  writeKubeconfig,
} from "../../support/fixtures.ts";
import { effectsOf, variableOf } from "../../support/kube/job-effects.ts";
import { expectFinished } from "../../support/run.ts";
import { listed } from "../../support/serve.ts";
import { install, milestonesOf, nodeMilestones, pulledFirst, skewBreaches, upgradeFile } from "./real-cluster.ts";

const clusters = await Promise.all(
  ["k3s", "rke2", "kubeadm"].map((name) => useControlPlane(name, { tokenController: true })),
);
const [k3s, rke2, kubeadm] = clusters;
const OLD = "v1.34.1";
const NEW = { k3s: "v1.35.2+k3s1", rke2: "v1.35.1+rke2r3", kubeadm: "v1.35.3" };
// The name of the node with only etcd sorts last, so only its role can put it first.
const NODES = { k3s: ["s1", "s2", "s3", "w1"], rke2: ["s1", "s2", "w1"], kubeadm: ["s1", "s2", "s3", "w1"] };
const ETCD_ONLY = "z-etcd";
const PATCHES = "/etc/kubernetes/patches";

/** Applies what `fleetroll manifest` prints, and gives the credential of the account in it. */
async function accountIn({ api, credential }, manifest) {
  for (const object of manifest.items)
    await api.create(pathOf(`${object.kind.toLowerCase()}s`, { namespace: object.metadata.namespace }), object);
  const secret = pathOf("secrets", { namespace: "kube-system", name: "fleetroll-token" });
  return { ...credential, token: await eventually(async () => atob((await api.get(secret)).data.token)) };
}

/** The distinct values among the Jobs that have such a container. */
async function amongJobs(cluster, steps, pick) {
  const jobs = (await cluster.jobs()).map(({ spec }) => ({ ...spec, container: spec.template.spec.containers[0] }));
  return [...new Set(jobs.filter(({ container }) => steps.includes(container.name)).map(pick))];
}

it("one Upgrade takes a k3s, an RKE2 and a kubeadm cluster to their channels, with only the manifest's rights", async () => {
  const cli = useCli();
  const manifest = (await cli.json(["manifest"])).json;
  await rke2.kubelet.addNodes({ name: ETCD_ONLY, roles: ["etcd"], version: `${OLD}+rke2r1`, heartbeat: true });
  const accounts = await Promise.all(
    clusters.map(async (cluster) => {
      await install(cluster, cluster.name, OLD, NODES[cluster.name]);
      await cluster.workloads.addReplicaSet({ name: "web", nodes: ["w1"] });
      return [cluster.name, await accountIn(cluster, manifest)];
    }),
  );
  const channels = await useChannelServer();
  const channel = {
    k3s: channels.release("k3s", NEW.k3s),
    rke2: channels.release("rke2", NEW.rke2),
    kubeadm: channels.text("stable.txt", `${NEW.kubeadm}\n`),
  };
  const file = upgradeFile(cli, { channel, patches: PATCHES }, { stages: [{ name: "all", concurrency: 3 }] });
  const args = ["run", ...file, "--kubeconfig", writeKubeconfig(Object.fromEntries(accounts)), "--all-contexts"];

  const first = await cli.run(args);
  expect(first).toMatchObject({ code: 0 });

  const worker = (version) => nodeMilestones("w1", version, "eviction w1");
  const stories = {
    k3s: ["snapshot s1", ...["s1", "s2", "s3"].flatMap((node) => nodeMilestones(node, NEW.k3s)), ...worker(NEW.k3s)],
    rke2: [
      "snapshot s1",
      ...[ETCD_ONLY, "s1", "s2"].flatMap((node) => nodeMilestones(node, NEW.rke2)),
      ...worker(NEW.rke2),
    ],
    kubeadm: [
      "snapshot s1",
      ...["s1", "s2", "s3"].map((node) => `api-server ${node} ${NEW.kubeadm}`),
      ...["s1", "s2", "s3"].flatMap((node) => nodeMilestones(node, NEW.kubeadm)),
      ...worker(NEW.kubeadm),
    ],
  };
  const events = await listed(cli, "events");
  for (const cluster of clusters) {
    const { name, audit } = cluster;
    const history = await cluster.history();
    const nodes = (await cluster.nodes()).map((node) => node.name);
    expect(pulledFirst(history), name).toEqual(nodes);
    expect(milestonesOf(history), name).toEqual(stories[name]);
    expect(history.peakNodesDown(), name).toBe(1);
    await expectFinished(cluster, NEW[name]);
    expect(events.filter((event) => event.type === "SnapshotTaken" && event.cluster === name)).toMatchObject([
      { node: "s1", message: expect.stringContaining(`/var/backups/s1-before-${NEW[name]}.db`) },
    ]);
    expect(new Set(audit.requests().map(({ user }) => user))).toEqual(
      new Set(["system:serviceaccount:kube-system:fleetroll"]),
    );
    expect(audit.requests().filter(({ denied }) => denied)).toEqual([]);
  }

  const images = (cluster) => amongJobs(cluster, ["pull", "upgrade"], ({ container }) => container.image);
  expect(await Promise.all(clusters.map(images))).toEqual([
    ["rancher/k3s-upgrade:v1.35.2-k3s1"],
    ["rancher/rke2-upgrade:v1.35.1-rke2r3"],
    ["busybox:1.37"],
  ]);
  // Only the worker may revert across a minor, so only its Job runs the guard before the image's entrypoint.
  const commands = await amongJobs(k3s, ["upgrade"], ({ container }) => container.command);
  expect(commands.toSorted()).toEqual([
    ["sh", "-c", expect.stringContaining("exit 66"), "sh", "/bin/upgrade.sh"],
    undefined,
  ]);

  expect(skewBreaches(await kubeadm.history(), OLD, NODES.kubeadm)).toEqual([]);
  const pods = await kubeadm.api.list(pathOf("pods", { namespace: "system-upgrade" }));
  expect(pods.filter((pod) => effectsOf(pod).upgradeApply).map(({ spec }) => spec.nodeName)).toEqual(["s1"]);
  expect(await kubeadm.kubelet.kubeadm.applied()).toBe(NEW.kubeadm);
  expect(await amongJobs(kubeadm, ["upgrade"], (job) => job.activeDeadlineSeconds)).toEqual([30 * 60]);
  expect(await amongJobs(kubeadm, ["upgrade"], (job) => variableOf(job.container, "KUBEADM_PATCHES"))).toEqual([
    PATCHES,
  ]);

  // Neither this home nor an empty one finds anything left to do.
  await Promise.all(clusters.map((cluster) => cluster.mark()));
  const again = await Promise.all([cli.run(args), useCli().run(args)]);
  expect(again).toMatchObject([{ code: 0 }, { code: 0 }]);
  for (const { audit } of clusters) {
    expect(audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews")).toEqual([]);
  }
});
