import { describe, expect, it } from "vitest";
import { checkCanDisrupt, findHazard } from "../../../../shared/engine/node/hazards.ts";
import { mayBeDownTogether } from "../../../../shared/engine/roles.ts";
import { aNode, aNodeContext, anActiveTask, aReader, aServer, NEW } from "../../../support/engine.ts";

const DOWN = { ready: false };
const UPGRADED = { kubeletVersion: NEW };
const SCALING_DOWN = { taints: [{ key: "ToBeDeletedByClusterAutoscaler" }] };

describe("the quorum", () => {
  it.each([
    [1, 1],
    [2, 1],
    [3, 1],
    [4, 1],
    [5, 2],
    [7, 3],
  ])("of %i servers spares %i", (size, spared) => {
    const servers = Array.from({ length: size }, (_, index) => aServer(`s${index}`));
    const allowed = servers.filter((_, index) =>
      mayBeDownTogether(new Set(servers.slice(0, index + 1).map(({ name }) => name)), servers),
    );
    expect(allowed).toHaveLength(spared);
  });
});

describe("the hazard of upgrading", () => {
  async function hazard(nodes, change = { version: NEW }, components = []) {
    const found = await findHazard(aReader({ nodes, components }), nodes[0], change);
    return found ? `${found.reason} ${found.node}` : "none";
  }

  it.each([
    ["a server beside healthy ones", [aServer("s1"), aServer("s2"), aServer("s3")], "none"],
    ["a server while another is down", [aServer("s1"), aServer("s2", DOWN), aServer("s3")], "NodeNotReady s2"],
    [
      "a server while another is being removed",
      [aServer("s1"), aServer("s2", SCALING_DOWN), aServer("s3")],
      "RivalController s2",
    ],
    ["a server by two minors", [aServer("s1", { kubeletVersion: "v1.32.1+k3s1" })], "VersionSkew s1"],
    [
      "a server four minors past a node that is down",
      [aServer(), aNode("w1", { ...DOWN, kubeletVersion: "v1.30.1+k3s1" })],
      "VersionSkew s1",
    ],
    ["a worker after its servers", [aNode(), aServer("s1", UPGRADED)], "none"],
    ["a worker before one of its servers", [aNode(), aServer("s1", UPGRADED), aServer("s2")], "WaitingForServers w1"],
    ["a worker while a server is down", [aNode(), aServer("s1", { ...UPGRADED, ...DOWN })], "none"],
    ["a worker that is down", [aNode("w1", DOWN)], "NodeNotReady w1"],
    ["a worker that kured will reboot", [aNode("w1", { kuredMark: "cordon" })], "RivalController w1"],
  ])("%s", async (_what, nodes, expected) => {
    expect(await hazard(nodes)).toBe(expected);
  });

  const kubeadm = ["s1", "s2"].map((name) => aServer(name, { kubeletVersion: "v1.33.5" }));
  const apiServer = (node, tag) => ({ node, name: "kube-apiserver", tag });
  it.each([
    ["the first API server", "apply", [], "none"],
    ["another API server before the first", "control-plane", [], "WaitingForServers s1"],
    ["another API server after the first", "control-plane", [apiServer("s2", "v1.34.1")], "none"],
    ["an API server that is newer", "apply", [apiServer("s1", "v1.34.2")], "AlreadyNewer s1"],
    ["a server while another's etcd is down", "apply", [{ node: "s2", name: "etcd", down: true }], "NodeNotReady s2"],
    ["a server whose own etcd is down", "apply", [{ node: "s1", name: "etcd", down: true }], "none"],
  ])("%s, with kubeadm", async (_what, part, components, expected) => {
    expect(await hazard(kubeadm, { version: "v1.34.1", part }, components)).toBe(expected);
  });
});

describe("a server that is about to be taken down", () => {
  function check(others, active = [], changes = {}) {
    const task = anActiveTask({}, { node: "s1", server: true, ...changes });
    return checkCanDisrupt(
      aNodeContext({ node: aServer(), task, cluster: { nodes: others }, active: [task, ...active] }),
    );
  }
  const upgrading = [anActiveTask({ touched: true }, { node: "s2" })];

  it("waits for a server that is restarting for its own upgrade", async () => {
    const others = [aServer("s2", DOWN), ...["s3", "s4", "s5"].map((name) => aServer(name))];
    expect(await check(others, upgrading)).toMatchObject({ kind: "waiting", task: { blocked: true } });
  });

  it("goes back to Pending if the quorum no longer allows both", async () => {
    expect((await check([aServer("s2"), aServer("s3")], upgrading)).ending).toMatchObject({
      phase: "Pending",
      reason: "Queued",
    });
  });

  it.each([
    [3, "NodeNotReady", false],
    [4, "NodeFlapping", true],
  ])("after %i earlier interruptions gives %s", async (interruptions, reason, postponed) => {
    const { ending, task } = await check([aServer("s2", DOWN)], [], { interruptions });
    expect([ending.reason, task.postponed !== undefined]).toEqual([reason, postponed]);
  });
});
