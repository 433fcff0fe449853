import { describe, expect, it } from "vitest";
import { chooseHops } from "../../../../shared/engine/planning/recipe-hops.ts";
import { buildRecipePath } from "../../../../shared/engine/planning/recipe-waves.ts";
import { buildTasks, deferTasks } from "../../../../shared/engine/planning/tasks.ts";
import { sortIntoWaves } from "../../../../shared/engine/planning/upgrade-path.ts";
import { aContext, aNode, aPlan, aReader, aTask, NOW } from "../../../support/engine.ts";

describe("the waves of a user's Plans", () => {
  const plan = (name, image, after?) =>
    aPlan(
      { upgrade: { image }, prepare: after && { image: "rancher/k3s-upgrade", args: ["prepare", after] } },
      { name },
    );
  const [K3S, OS] = ["rancher/k3s-upgrade", "busybox"];

  it.each([
    ["put all servers first", [plan("a", OS), plan("b", OS)], "a:s b:s a:w b:w"],
    ["finish a Plan before one that waits for it", [plan("b", OS, "a"), plan("a", OS)], "a:s a:w b:s b:w"],
    ["never put a worker's kubelet before a server's", [plan("b", K3S, "a"), plan("a", K3S)], "a:s b:s a:w b:w"],
  ])("%s", (_case, plans, expected) => {
    const waves = sortIntoWaves(plans.map((plan) => ({ plan })));
    expect(waves.map(({ of, servers }) => `${of.plan.metadata.name}:${servers ? "s" : "w"}`).join(" ")).toBe(expected);
  });
});

describe("the hops to v1.34.3", () => {
  const via = { kubernetes: { via: [] } };

  it.each([
    ["are all needed from two minors below the first", "v1.31.1", {}, {}, "v1.32.9 v1.33.7 v1.34.3"],
    ["leave out a patch of the oldest node's own minor", "v1.32.1", {}, {}, "v1.33.7 v1.34.3"],
    ["keep that patch if via names it", "v1.32.1", via, {}, "v1.32.9 v1.33.7 v1.34.3"],
    ["follow a newer patch that has been applied", "v1.32.1", {}, { applied: "v1.33.8" }, "v1.33.8 v1.34.3"],
    ["wait for a missing minor", "v1.30.1", {}, {}, "blocked Resolving"],
    ["fail if via misses one", "v1.30.1", via, {}, "failed VersionSkew"],
    ["are blocked by an excluded one", "v1.32.1", { excludeVersions: ["v1.33.7"] }, {}, "blocked VersionExcluded"],
    ["may have an excluded one that is not needed", "v1.33.1", { excludeVersions: ["v1.33.7"] }, {}, "v1.34.3"],
  ])("%s", (_case, kubeletVersion, spec, known, expected) => {
    const target = { version: "v1.34.3", stops: ["v1.32.9", "v1.33.7"] };
    const hops = chooseHops(aContext({ spec }), target, [aNode("w1", { kubeletVersion })], known);
    const needed = () => hops.flatMap(({ needed, version }) => (needed ? version : [])).join(" ");
    expect(hops.verdict ? `${hops.verdict.standing} ${hops.verdict.why.reason}` : needed()).toBe(expected);
  });
});

describe("a built-in upgrade from v1.34.1 to v1.34.3", () => {
  /** Each task as `role node`. Nodes named `s…` are servers. */
  async function tasksOf(distribution, names, { kubernetes = {}, strategy, applied = "v1.34.1", ...config } = {}) {
    const build = distribution === "k3s" ? "+k3s1" : "";
    const roles = ["control-plane", ...(build ? ["etcd"] : [])].map((role) => [`node-role.kubernetes.io/${role}`, ""]);
    const nodes = names.split(" ").map((name) => {
      const labels = { "kubernetes.io/hostname": name, ...(name.startsWith("s") && Object.fromEntries(roles)) };
      return aNode(name, { labels, kubeletVersion: `v1.34.1${build}` });
    });
    const kubeadmConfig = { version: applied, externalEtcd: false, ...config };
    const reader = aReader({ identity: { version: `v1.34.1${build}` }, apiGroup: false, kubeadmConfig });
    const context = { ...aContext({ spec: { kubernetes, strategy } }), reader, nodes, existing: [] };
    context.rollout.plans = [{ name: distribution, distribution, version: `v1.34.3${build}`, stops: [] }];
    const path = await buildRecipePath(context);
    const { tasks } = buildTasks(context, path.waves);
    return path.error?.reason ?? tasks.map(({ plan, node }) => `${plan.split("-34-")[1]} ${node}`).join(", ");
  }
  const noPull = { strategy: { prePull: false } };

  it.each([
    ["k3s", "s1 w1", {}, "pull s1, pull w1, snapshot s1, servers s1, workers w1"],
    ["k3s", "s1 s2", { ...noPull, kubernetes: { snapshot: false } }, "servers s1, servers s2"],
    ["kubeadm", "s1 s2 w1", noPull, "snapshot s1, apply s1, control-plane s2, servers s1, servers s2, workers w1"],
    ["kubeadm", "s1", { ...noPull, externalEtcd: true }, "apply s1, servers s1"],
    ["kubeadm", "s1", { applied: "v1.34.5" }, "VersionSkew"],
  ])("of %s on %s with %j gives: %s", async (distribution, names, settings, expected) => {
    expect(await tasksOf(distribution, names, settings)).toBe(expected);
  });
});

describe("a postponed drain", () => {
  it.each([
    ["of a worker lets other workers go first", "w1 w2", {}, "w1"],
    ["of a worker keeps a later server, and all after it, waiting", "w1 w2 s1 w3", {}, "w1 s1 w3"],
    ["of a server keeps everything after it waiting", "s1 s2 w1", {}, "s1 s2 w1"],
    ["is ended by a retry", "s1 w1", { retry: ["s1"] }, ""],
  ])("%s", (_case, names, clusterRollout, waiting) => {
    const tasks = names.split(" ").map((node) => aTask({ node, server: node.startsWith("s") }));
    const postponed = { ...tasks[0], postponed: { reason: "DrainTimeout", message: "", until: NOW + 1 } };
    const deferred = deferTasks({ ...aContext({ clusterRollout }), existing: [postponed] }, tasks, []);
    expect(deferred.flatMap(({ blocked, node }) => (blocked ? node : [])).join(" ")).toBe(waiting);
  });
});
