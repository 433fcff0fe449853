import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import { edited, folderOf, PLAN, SECRET, UPGRADE } from "./files.ts";

/** What reading those paths of such a folder comes to, with DIR for the folder. */
async function outcome(files, paths = ["."], folder = folderOf(files)) {
  const short = (text) => text.replaceAll(folder, "DIR");
  return readResources({ file: paths.map((path) => join(folder, path)), set: [] }).then(
    ({ resources, warnings }) => ({ kinds: resources.map(({ kind }) => kind), warnings: warnings.map(short) }),
    (error) => ({ refused: short(error.message) }),
  );
}
const containing = (text) => expect.stringContaining(text);

describe("a file that is no resource", () => {
  const bundle = { "fleet.yaml": "# Options.\ndefaultNamespace: system-upgrade\n", "plan.yaml": PLAN };

  test.each([
    ["fleet.yaml", bundle["fleet.yaml"], "DIR/fleet.yaml:2: skipped the options of a Rancher Fleet bundle"],
    ["fleet.yml", "targetCustomizations: [{name: a}]", containing("read without its targetCustomizations")],
    ["values.yaml", "replicas: 2", containing("has no apiVersion and no kind")],
  ])("is skipped in a folder, with a warning: %s", async (name, content, warning) => {
    expect(await outcome({ [name]: content, "plan.yaml": PLAN })).toEqual({ kinds: ["Plan"], warnings: [warning] });
  });

  test.each([[["fleet.yaml"]], [["fleet.yaml", "."]], [[".", "fleet.yaml"]]])(
    "is refused if named: %j",
    async (paths) => {
      expect(await outcome(bundle, paths)).toEqual({ refused: containing("fleet.yaml:2: this document has no kind") });
    },
  );

  test.each([
    ["an apiVersion", "apiVersion: fleetroll/v1\nname: a"],
    ["a resource's fields", UPGRADE.replace("apiVersion", "APIVersion").replace("kind", "Kind")],
    ["a resource before it", `${UPGRADE}---\nfreezes: []`],
  ])("is refused if it has %s", async (_what, content) => {
    expect(await outcome({ ...bundle, "fleet.yaml": content })).toEqual({ refused: containing("has no kind") });
  });
});

describe("a subfolder", () => {
  const files = { "plan.yaml": PLAN, "envs/prod/up.yaml": UPGRADE, "envs/broken.yaml": "kind: Plan\n\t[" };

  test("that holds the only Upgrade is refused, with the flag that reads it", async () => {
    const { refused } = await outcome(files);
    expect(refused).toMatch(/^DIR\/envs: left out Upgrade nightly in DIR\/envs\/prod\/up.yaml, .* add -R,/);
    expect(await outcome(files, [".", "envs/prod"])).toEqual({ kinds: ["Plan", "Upgrade"], warnings: [] });
    expect(await outcome(files, ["plan.yaml"])).toEqual({ kinds: ["Plan"], warnings: [] });
  });

  test("that holds another Upgrade, or other resources, is named with them", async () => {
    const more = { ...files, "up.yaml": UPGRADE.replace("nightly", "weekly"), "keys/a.yaml": SECRET };
    expect((await outcome(more)).warnings).toEqual([containing("Upgrade nightly"), containing("Secret script")]);
  });

  test("may link back to its folder", async () => {
    const folder = folderOf({ "plan.yaml": PLAN });
    symlinkSync(folder, join(folder, "again"));
    expect(await outcome({}, ["."], folder)).toEqual({ kinds: ["Plan"], warnings: [] });
  });
});

describe("a kustomization", () => {
  const patch = "apiVersion: upgrade.cattle.io/v1\nkind: Plan\nmetadata: {name: agents}\nspec: {version: v2}\n";
  const kustomized = (text, more = {}) =>
    outcome({ "kustomization.yaml": `resources: [a.yaml]\n${text}`, "a.yaml": PLAN, ...more });

  test.each([
    ["patches", "patches: [{target: {kind: Plan}, patch: '[]'}]"],
    ["patches", "patches: [{target: {name: agents}, patch: '[]'}]"],
    ["patches", `patches: [{patch: ${JSON.stringify(patch)}}]`],
    ["patches", "patches: [{path: patches/version.yaml}]"],
    ["patchesStrategicMerge", "patchesStrategicMerge: [patches/version.yaml]"],
    ["replacements", "replacements: [{source: {kind: ConfigMap}, targets: [{select: {kind: Plan}}]}]"],
    ["components", "components: [../newer]"],
  ])("is refused if its %s may change a Plan: %s", async (field, text) => {
    expect((await kustomized(text, { "patches/version.yaml": patch })).refused).toContain(
      `DIR/kustomization.yaml:1: this Kustomization's ${field} would not be applied; give -k DIR instead`,
    );
  });

  test("is named before the Plan that lacks what it would add", async () => {
    const bare = { "a.yaml": edited("  version: v1.33.5+rke2r1\n", "") };
    const { refused } = await kustomized("patches: [{target: {kind: Plan}, patch: '[]'}]", bare);
    expect(refused.split("\n")).toEqual([containing("-k DIR"), containing("names no target")]);
  });

  test("is skipped if it patches only other kinds, with what it would have done", async () => {
    const text = "namespace: a\npatches: [{target: {kind: ClusterRole}, patch: '[]'}, {path: p/controller.yaml}]";
    expect(await kustomized(text, { "p/controller.yaml": "kind: Deployment" })).toEqual({
      kinds: ["Plan"],
      warnings: [containing("skipped a Kustomization, with its namespace")],
    });
  });

  test("is refused if the only Upgrade is in its base", async () => {
    const files = {
      "prod/Kustomization": "resources: [../base, a.yaml]",
      "prod/a.yaml": PLAN,
      "base/up.yaml": UPGRADE,
    };
    expect((await outcome(files, ["prod"])).refused).toMatch(/left out Upgrade nightly .* -k DIR\/prod /);
  });
});

test("-f takes several paths with commas between them, and a name that has one", async () => {
  const folder = folderOf({ "a,b.yaml": PLAN, "c.yaml": UPGRADE, "d.yaml": SECRET });
  const files = [join(folder, "a,b.yaml"), `${join(folder, "c.yaml")},${join(folder, "d.yaml")}`];
  expect((await readResources({ file: files, set: [] })).resources).toHaveLength(3);
});
