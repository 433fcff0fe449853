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
  const files = { "plan.yaml": PLAN, "envs/prod/up.yaml": UPGRADE, "envs/broken.yaml": "kind: Job\n\t[" };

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

describe("-R", () => {
  const read = (folder, flags = {}) => readResources({ file: [folder], recursive: true, set: [], ...flags });
  const kindsOf = ({ resources }) => resources.map(({ kind }) => kind);

  test("reads every subfolder but the hidden ones", async () => {
    const hidden = { ".git/x.yaml": "\t[", ".github/workflows/ci.yml": "kind: Plan", "a/.old/s.yaml": SECRET };
    const input = await read(folderOf({ "plan.yaml": PLAN, "a/b/c/up.yaml": UPGRADE, ...hidden }));
    expect([kindsOf(input), input.warnings]).toEqual([["Plan", "Upgrade"], []]);
  });

  test("survives links that lead in a circle", async () => {
    const folder = folderOf({ "a/plan.yaml": PLAN });
    symlinkSync(folder, join(folder, "a/top"));
    symlinkSync("self", join(folder, "a/self"));
    expect(await read(folder)).toMatchObject({
      resources: [{ kind: "Plan" }],
      leftOut: [containing("a/self: is a link that leads nowhere")],
    });
    symlinkSync("self.yaml", join(folder, "self.yaml"));
    await expect(read(folder)).rejects.toThrow("self.yaml: is a symbolic link that leads in a circle");
  });

  test("follows no link to another folder, and says what that leaves out", async () => {
    const folder = folderOf({ "prod/up.yaml": UPGRADE, "test/plan.yaml": PLAN });
    symlinkSync("../test", join(folder, "prod/link"));
    const input = await read(join(folder, "prod"));
    expect([kindsOf(input), input.leftOut]).toEqual([["Upgrade"], [containing(`add -R -f ${folder}/prod/link`)]]);
    expect(await read("", { file: [join(folder, "prod"), join(folder, "prod/link")] })).toMatchObject({ leftOut: [] });
  });

  test("is refused with -k alone, as is a file or a URL for -k", async () => {
    const file = join(folderOf({ "kustomization.yaml": "" }), "kustomization.yaml");
    const withK = (path, recursive = false) => read("", { file: [], kustomize: [path], recursive });
    await expect(withK("fleet", true)).rejects.toThrow("leave out -R");
    await expect(withK(file)).rejects.toThrow("-k takes the folder");
    await expect(withK("https://example.com/fleet")).rejects.toThrow("-k: takes a folder, not a URL");
  });
});

describe("what may be a resource, and was not read", () => {
  const SOPS = "sops: {version: 3.9.0}\n";
  test.each([
    [1, { "s.yaml": SECRET + SOPS }],
    [1, { "s.yaml": `data: ENC[AES256_GCM,data:x]\n${SOPS}` }],
    [1, { "more/s.yaml": SECRET }],
    [1, { "more/s.yaml": `kind: ENC[AES256_GCM,data:x]\n${SOPS}` }],
    [1, { "more/s.yaml": `${SECRET}\t[` }],
    [1, { "kustomization.yaml": "resources: [a.yaml]\nsecretGenerator: [{name: a}]" }],
    [1, { "kustomization.yaml": "resources: [a.yaml, https://example.com/base]" }],
    [1, { "c.yaml": "kind: Calender" }],
    [1, { "c.yaml": "apiVersion: fleetroll.example.com/v1\nkind: Calendar" }],
    [0, { "c.yaml": "apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster" }],
    [0, { "kustomization.yaml": "resources: [a.yaml]" }],
    [0, { "c.yaml": `apiVersion: v1\nkind: ConfigMap\n${SOPS}`, "docs/values.yaml": "a: 1", "empty.yaml": "" }],
  ])("is listed %d times for %j", async (times, files) => {
    const { leftOut } = await readResources({ file: [folderOf({ "a.yaml": PLAN, ...files })], set: [] });
    expect(leftOut).toHaveLength(times);
  });

  test("includes an empty input that was named, as from a command that failed", async () => {
    const folder = folderOf({ "a.yaml": PLAN, "pipe.yaml": "" });
    const { leftOut } = await readResources({ file: [folder, join(folder, "pipe.yaml")], set: [] });
    expect(leftOut).toEqual([containing("pipe.yaml: has no resources")]);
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
