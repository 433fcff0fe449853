import { expect, it } from "vitest";
import { COVERAGE } from "../../../../shared/distributions/hard-stops.ts";
import { HOUR } from "../../../../shared/time/clock.ts";
import { DRAIN } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { naming } from "../../../support/report.ts";
import { useCluster } from "../../../support/sandbox-cluster.ts";

function gradeOf({ blockers, warnings }, reason: string, words: string): string {
  expect(blockers.filter((blocker) => blocker.reason !== reason)).toEqual([]);
  if (blockers.length > 0) expect(blockers).toMatchObject([{ message: naming(words) }]);
  return blockers.length > 0 ? "blocker" : warnings.some((warning) => warning.includes(words)) ? "warning" : "nothing";
}

const servers = (count: number, more: object) => ["s1", "s2", "s3"].slice(0, count).map((name) => server(name, more));

it.each([
  ["v1.33.4+rke2r1", ["v1.33.7+rke2r1", "v1.34.3+rke2r1"], 3, "blocker", "Go to v1.33.7+rke2r3 first, by via"],
  ["v1.32.5+rke2r1", ["v1.33.12+rke2r1", "v1.34.3+rke2r1"], 3, "blocker", "v1.33.12+rke2r1 brings etcd 3.6"],
  ["v1.33.4+rke2r1", ["v1.34.3+rke2r1"], 1, "warning"],
  ["v1.33.4+rke2r1", ["v1.33.10+rke2r1"], 3, "nothing"],
  ["v1.33.4+rke2r1", ["v1.33.7+rke2r3", "v1.34.3+rke2r1"], 3, "nothing"],
  ["v1.32.11+rke2r3", ["v1.33.11+rke2r1"], 3, "nothing"],
  ["v1.33.11+rke2r1", ["v1.34.3+rke2r1"], 3, "nothing"],
  ["v1.33.4+k3s1", ["v1.33.13+k3s1", "v1.34.9+k3s1"], 3, "blocker", "Go to v1.33.10+k3s1 first, by via"],
  ["v1.33.4+k3s1", ["v1.34.3+k3s1"], 3, "blocker", "The oldest target that works is v1.34.3+k3s3."],
  ["v1.33.4+k3s1", ["v1.33.13+k3s1"], 1, "warning"],
  ["v1.33.7+k3s3", ["v1.34.3+k3s3"], 3, "nothing"],
  ["v1.36.1+rke2r1", ["v1.37.0+rke2r1"], 3, "blocker", "would come from v3.6.7"],
  ["v1.36.1+k3s1", ["v1.37.1+k3s1"], 3, "blocker", "Go to v1.36.5+k3s1 first, by via"],
  ["v1.36.1+k3s1", ["v1.36.2+k3s1", "v1.37.1+k3s1"], 3, "nothing"],
  ["v1.36.40+k3s1", ["v1.37.40+k3s1"], 3, "nothing"],
])("etcd from %s through %j with %i members is a %s", async (version, stops, members, grade, words = "brings etcd") => {
  const t = await useCluster(servers(members, { version }));
  const preview = await t.previewRecipe({
    version: stops.at(-1),
    ...(stops.length > 1 && { via: stops.slice(0, -1) }),
  });
  expect(gradeOf(preview, "EtcdTooOld", words)).toBe(grade);
});

it.each([
  ["k3s", "v1.33.4+k3s1", "v1.33.13-k3s1", "Go to v1.33.10+k3s1 first, by an Upgrade of its own"],
  ["k3s", "v1.33.4+k3s1", "v1.34.1+k3s1", "The oldest target that works is v1.34.3+k3s3"],
  ["rke2", "v1.33.7+rke2r1", "v1.33.11+rke2r1", "Go to v1.33.10+rke2r3 first"],
])("a Plan that takes three %s members from %s to %s is blocked", async (flavor, from, version, words) => {
  const t = await useCluster(servers(3, { version: from }));
  const preview = await t.previewPlan({ ...DRAIN, version, upgrade: { image: `rancher/${flavor}-upgrade` } });
  expect(gradeOf(preview, "EtcdTooOld", words)).toBe("blocker");
});

it.each([
  ["3.6.7-0", "blocker"],
  ["3.6.8-0", "warning"],
  ["3.6.11-0", "nothing"],
])("kubeadm's etcd %s, entering 1.37, is a %s", async (etcd, grade) => {
  const version = "v1.36.1";
  const t = await useCluster(servers(3, { version, roles: ["control-plane"] }), { kubeadm: { version, etcd } });
  expect(gradeOf(await t.previewRecipe({ version: "v1.37.1" }), "EtcdTooOld", "brings etcd 3.7")).toBe(grade);
});

it.each([
  [{ etcd: "3.5.21-0" }, undefined, "blocker"],
  [{ etcd: "3.5.21-0" }, ["v1.33.7"], "warning"],
  [{ etcd: "3.5.24-0" }, undefined, "warning"],
  [{ etcd: "3.5.26-0" }, undefined, "nothing"],
  [{ etcd: "3.6.5-0" }, undefined, "nothing"],
  [{ etcd: "3.5.16-0", pinnedEtcd: "3.5.16-0" }, undefined, "nothing"],
  [{ etcd: "3.5.16-0", pinnedEtcd: "3.6.5-0" }, undefined, "blocker"],
  [{ externalEtcd: true }, undefined, "nothing"],
])("kubeadm's etcd %j, via %j, is a %s", async (etcd, via, grade) => {
  const nodes = ["s1", "s2", "s3"].map((name) => server(name, { version: "v1.33.1", roles: ["control-plane"] }));
  const t = await useCluster(nodes, { kubeadm: { version: "v1.33.1", ...etcd } });
  expect(gradeOf(await t.previewRecipe({ version: "v1.34.3", via }), "EtcdTooOld", "brings etcd 3.6")).toBe(grade);
});

it.each([
  [{ kubeletFlags: ["max-pods", "cloud-config"] }, 34, "RemovedFlag", "--cloud-config", "blocker"],
  [{ kubeletFlags: ["pod-infra-container-image"] }, 35, "RemovedFlag", "--pod-infra", "blocker"],
  [{ kubeletFlags: ["pod-infra-container-image"] }, 34, "RemovedFlag", "--pod-infra", "nothing"],
  [{ kubeletFlags: ["containerd"] }, 37, "RemovedFlag", "--containerd", "blocker"],
  [{ kubeletFlags: ["enable_load_reader"] }, 37, "RemovedFlag", "--enable-load-reader", "blocker"],
  [{ kubeletFlags: ["housekeeping-interval"] }, 37, "RemovedFlag", "--housekeeping", "nothing"],
  [{ componentFlags: { "kube-apiserver": ["cloud-provider"] } }, 33, "RemovedFlag", "kube-apiserver-arg", "blocker"],
  [{ etcdFlags: ["experimental-x"] }, 37, "RemovedFlag", "--experimental-x", "warning"],
  [{ runtime: "containerd://1.7.27" }, 38, "RuntimeTooOld", "containerd 1.x", "blocker"],
  [{ runtime: "containerd://1.7.27" }, 37, "RuntimeTooOld", "containerd 1.x", "nothing"],
  [{ runtime: "containerd://1.7.27-k3s1" }, 38, "RuntimeTooOld", "containerd 1.x", "nothing"],
  [{ kernel: "3.10.0-1160.el7.x86_64" }, 35, "CgroupV1", "cgroup v1", "blocker"],
  [{ kernel: "3.10.0", kubeletFlags: ["fail-cgroupv1"] }, 35, "CgroupV1", "cgroup v1", "nothing"],
  [{ kernel: "4.18.0", osImage: "Rocky Linux 8.10 (Green Obsidian)" }, 35, "CgroupV1", "cgroup v1", "warning"],
  [{ osImage: "Rocky Linux 9.8 (Blue Onyx)" }, 35, "CgroupV1", "cgroup v1", "nothing"],
  [{ osImage: "Amazon Linux 2023.6" }, 35, "CgroupV1", "cgroup v1", "nothing"],
])("a node with %j that enters 1.%i, for %s (%s), is a %s", async (shows, minor, reason, words, grade) => {
  const version = `v1.${minor - 1}.1+k3s1`;
  const t = await useCluster([server("s1", { version, shows }), worker("w1", { version, shows })]);
  expect(gradeOf(await t.previewPlan({ ...DRAIN, version: `v1.${minor}.1+k3s1` }), reason, words)).toBe(grade);
  expect(gradeOf(await t.previewPlan({ ...DRAIN, version: `v1.${minor - 1}.10+k3s1` }), reason, words)).toBe("nothing");
});

it.each([
  [["ingress-nginx"], "v1.37.0", "blocker"],
  [["ingress-nginx"], "v1.36.3", "nothing"],
  [["traefik", "ingress-nginx"], "v1.37.0", "nothing"],
  [undefined, "v1.37.0", "nothing"],
])("an RKE2 server with the ingress controllers %j that goes to %s is a %s", async (ingressControllers, to, grade) => {
  const t = await useCluster([server("s1", { version: "v1.36.2+rke2r1", shows: { ingressControllers } })]);
  expect(gradeOf(await t.previewRecipe({ version: to }), "RemovedFlag", "ingress-controller")).toBe(grade);
});

it.each([
  [`v1.${COVERAGE.lastMinor}.1`, `v1.${COVERAGE.lastMinor + 1}.0`, "warning"],
  [`v1.${COVERAGE.lastMinor + 1}.0`, `v1.${COVERAGE.lastMinor + 1}.1`, "warning"],
  [`v1.${COVERAGE.lastMinor}.0`, `v1.${COVERAGE.lastMinor}.40`, "nothing"],
  ["v1.28.1", "v1.29.1", "warning"],
  ["v1.28.1", "v1.28.2", "nothing"],
])("for hard stops that are not known, going from %s to %s is a %s", async (from, version, grade) => {
  const t = await useCluster([server("s1", { version: `${from}+k3s1` })]);
  expect(gradeOf(await t.previewRecipe({ version }), "none", `cannot tell what ${version}+k3s1 breaks`)).toBe(grade);
});

it.each([
  ["v1.32.5", ["v1.33.13", "v1.34.3"], "blocker", "In place of v1.33.13+k3s1, name v1.33.7+k3s1 in via"],
  ["v1.32.9", ["v1.33.2", "v1.34.3"], "blocker", "In place of v1.33.2+k3s1, name v1.33.5+k3s1 in via"],
  ["v1.33.13", ["v1.34.3"], "blocker", "The oldest target that works is v1.34.9+k3s1"],
  ["v1.33.10", ["v1.34.5"], "nothing", "k3s-upgrade"],
  ["v1.35.40", ["v1.36.5"], "blocker", "name a later one than v1.36.5+k3s1"],
  ["v1.35.44", ["v1.36.39"], "warning", "k3s-upgrade may refuse"],
  ["v1.35.44", ["v1.36.40"], "nothing", "k3s-upgrade"],
])("for the builds' months, k3s from %s through %j is a %s", async (from, stops, grade, words) => {
  const t = await useCluster([server("s1", { version: `${from}+k3s1`, roles: ["control-plane"] })]);
  const preview = await t.previewRecipe({
    version: stops.at(-1),
    ...(stops.length > 1 && { via: stops.slice(0, -1) }),
  });
  expect(gradeOf(preview, "BuildTooOld", words)).toBe(grade);
});

it("blocks a Plan for a worker with a younger build, before any cordon; if ignored, k3s-upgrade refuses", async () => {
  const t = await useCluster([server("s1"), worker("w1", { version: "v1.33.6+k3s1" })]);
  await t.applyPlan(DRAIN);
  expect((await t.after(HOUR)).status).toMatchObject({
    reason: "BuildTooOld",
    message: naming("w1 from v1.33.6+k3s1", "The oldest target that works is v1.34.2+k3s1"),
  });
  expect(t.lines()).toEqual([]);

  await t.applyPlan(DRAIN, { ignore: ["BuildTooOld"] });
  expect((await t.ended()).nodes.w1).toMatchObject({ reason: "JobFailed", message: naming("is more recent than") });
  expect(t.edge.node("w1").kubeletVersion).toBe("v1.33.6+k3s1");
});
