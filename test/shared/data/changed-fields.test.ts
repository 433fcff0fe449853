import { expect, it } from "vitest";
import { byEntry, changedFields } from "../../../shared/data/changed-fields.ts";

const [a, b, c] = ["a", "b", "c"].map((name) => ({ name, soak: "1h" }));
const entries = (from, to) => byEntry(changedFields({ list: from }, { list: to }));

it("tells an empty selector from none, and takes any key", () => {
  expect(changedFields({ spec: {} }, { spec: { clusters: {} } })).toEqual([{ path: "spec.clusters", to: {} }]);
  expect(
    changedFields({ metadata: { labels: {} } }, { metadata: { labels: { constructor: "x", "a.b/c": "" } } }),
  ).toEqual([
    { path: "metadata.labels.constructor", to: "x" },
    { path: 'metadata.labels["a.b/c"]', to: "" },
  ]);
});

it("follows an entry by its name, wherever it now is", () => {
  expect(entries([a, b, c], [b, { ...c, soak: "2h" }])).toEqual([
    { path: "list[a]", from: a },
    { path: "list[c].soak", from: "1h", to: "2h" },
  ]);
  expect(entries([a, b], [b, a])).toEqual([{ path: "list", from: ["a", "b"], to: ["b", "a"] }]);
  expect(entries(undefined, [{ name: "0" }, { name: "x]" }]).map(({ path }) => path)).toEqual([
    'list["0"]',
    'list["x]"]',
  ]);
});

it("follows an entry without a name of its own by its content, and else by its order", () => {
  expect(entries([{ n: 1 }, { n: 2 }, { n: 3 }], [{ n: 2 }, { n: 3 }])).toEqual([{ path: "list[0]", from: { n: 1 } }]);
  expect(entries([a, a], [a, { ...a, soak: "2h" }])).toEqual([{ path: "list[1].soak", from: "1h", to: "2h" }]);
});

it("keeps a list of words whole, and never loses a change", () => {
  expect(entries(["a"], ["a", "b"])).toEqual([{ path: "list", from: ["a"], to: ["a", "b"] }]);
  expect(entries([], undefined)).toEqual([{ path: "list", from: [] }]);
});
