import { expect, it } from "vitest";
import { checkSkew } from "../../../../shared/engine/planning/skew.ts";
import { aNode, aPlan, aServer } from "../../../support/engine.ts";

const v = (minor: number) => `v1.${minor}.1+k3s1`;

/** `waves` are pairs of a minor and the nodes that go to it. Nodes named `s…` are servers. */
function skewOf(versions: Record<string, number | string>, waves: [number, string][], image = "rancher/k3s-upgrade") {
  const nodes = Object.entries(versions).map(([name, at]) =>
    (name.startsWith("s") ? aServer : aNode)(name, { kubeletVersion: typeof at === "number" ? v(at) : at }),
  );
  const changing = waves.map(([minor, names]) => ({
    of: { plan: aPlan({ upgrade: { image } }), version: v(minor) },
    nodes: nodes.filter(({ name }) => names.includes(name)),
  }));
  return checkSkew(changing, nodes, []);
}

it.each([
  ["one minor", { s1: 33, w1: 33 }, [[34, "s1 w1"]]],
  [
    "two minors in two steps",
    { s1: 32, w1: 32 },
    [
      [33, "s1 w1"],
      [34, "s1 w1"],
    ],
  ],
  ["a worker that ends three minors behind", { s1: 33, w1: 31 }, [[34, "s1"]]],
  ["a wave with no nodes", { s1: 30 }, [[34, ""]]],
])("allows %s", (_case, versions, waves) => {
  expect(skewOf(versions, waves)).toBeUndefined();
});

it.each([
  ["a skipped minor", { w1: 31 }, [[34, "w1"]], "w1", "Upgrade to v1.32 and v1.33 first"],
  [
    "a skipped minor in a later wave",
    { s1: 32 },
    [
      [33, "s1"],
      [35, "s1"],
    ],
    "s1",
    `from ${v(33)}`,
  ],
  ["a server two minors ahead of another", { s1: 33, s2: 32 }, [[34, "s1"]], "s2", "one minor at a time"],
  ["a worker left four minors behind", { s1: 33, w1: 30 }, [[34, "s1"]], "w1", "more than 3 minors behind"],
  ["a version that cannot be read", { w1: "dev" }, [[34, "w1"]], "w1", 'reports "dev"'],
])("refuses %s", (_case, versions, waves, node, words) => {
  expect(skewOf(versions, waves)).toEqual({ reason: "VersionSkew", node, message: expect.stringContaining(words) });
});

it.each([
  ["rancher/k3s-upgrade:v1.34.1-k3s1", 33, undefined],
  ["rancher/k3s-upgrade:v1.34.2-k3s1", 33, "ImagePinned"],
  ["busybox:1.37", 20, undefined],
])("judges the image %s on a node of v1.%i as %s", (image, minor, reason) => {
  expect(skewOf({ w1: minor }, [[34, "w1"]], image)?.reason).toBe(reason);
});
