import { symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import { needBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { useChannelServer, useCli } from "../../support/fixtures.ts";
import { folderOf, PLAN, SECRET, UPGRADE } from "../input/files.ts";

const K = "kustomization.yaml";
const plugin = (kind, fields) => `{apiVersion: builtin, kind: ${kind}, metadata: {name: a}, ${fields}}`;
const PATCHER = plugin("PatchTransformer", "path: URL");

/** `URL` in the files stands for that address. */
function folderWith(files, url = ""): string {
  return folderOf(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, text.replaceAll("URL", url)])));
}

function outcome(folder: string, localOnly = true): Promise<string> {
  return readResources({ file: [], kustomize: [folder], set: [], localOnly }).then(
    () => "accepted",
    ({ message }) => message.replaceAll(/\S*fleetroll-input-\w+\//g, ""),
  );
}

/** Without Git, so that nothing could be cloned even if a check were missing. */
function usePath(...folders: string[]): void {
  vi.stubEnv("PATH", folders.join(":"));
  onTestFinished(() => void vi.unstubAllEnvs());
}

function kustomizeAlone(): string {
  const folder = folderOf({});
  symlinkSync(needBinary("kustomize"), join(folder, "kustomize"));
  return folder;
}

test.each([
  "github.com/org/repo/base?ref=v1",
  "GitHub.com:org/repo",
  "git@git.invalid:org/repo.git",
  "git::https://git.invalid/org/repo",
  "ssh://git.invalid/org/repo",
  "file:///srv/repo",
])("diff refuses the repository %s", async (entry) => {
  usePath(folderOf({}));
  expect(await outcome(folderWith({ [K]: `components: ["${entry}"]` }))).toMatch(
    /^kustomization.yaml:1: components: kustomize would fetch/,
  );
});

test.each([
  ["resources is given twice", "resources: [a]\nresources: [b]"],
  ["Unicode line separator", "# a\u2028resources: [a]"],
  ["not valid YAML", "resources: [a"],
  ["not valid YAML", "transformers: ['path: [a']"],
])("diff refuses what kustomize might read otherwise: %s", async (message, kustomization) => {
  usePath(folderOf({}));
  expect(await outcome(folderWith({ [K]: kustomization }))).toContain(message);
});

describe.skipIf(skips("diff -k", whatIsMissing("kustomize")))("diff -k", () => {
  const transformer = (text) => ({ [K]: "transformers: [t.yaml]", "t.yaml": text });
  test.each([
    ...["resources", "bases", "crds", "configurations", "generators", "transformers", "validators"]
      .concat("patchesStrategicMerge")
      .map((field) => [`${K}:1: ${field}`, { [K]: `${field}: [URL]` }]),
    ...["patches", "replacements"].map((field) => [`${K}:1: ${field}.path`, { [K]: `${field}: [{path: URL}]` }]),
    [`${K}:1: patchesJson6902.path`, { [K]: "patchesJson6902: [{path: URL, target: {name: a}}]" }],
    [`${K}:1: openapi.path`, { [K]: "openapi: {path: URL}" }],
    [`${K}:1: secretGenerator.files`, { [K]: "secretGenerator: [{name: a, files: [key=URL]}]" }],
    [`${K}:1: secretGenerator.env`, { [K]: "secretGenerator: [{name: a, env: URL}]" }],
    [`${K}:1: configMapGenerator.envs`, { [K]: "configMapGenerator: [{name: a, envs: [URL]}]" }],
    [`${K}:1: resources`, { [K]: "Re\u017fources: [URL]" }],
    [`${K}:1: resources`, { [K]: "<<: {resources: [URL]}" }],
    ["a/Kustomization:2: resources", { [K]: "resources: [a]", "a/Kustomization": "resources:\n- URL" }],
    [`a/${K}:2: crds`, { [K]: "components: [a]", [`a/${K}`]: "kind: Component\ncrds: [URL]" }],
    [`${K}:1: path`, { [K]: `transformers: ["${PATCHER}"]` }],
    ["t.yaml:1: path", transformer(PATCHER)],
    ["t.yaml:1: path", transformer(plugin("PatchTransformer", 'path: URL, "<<": {path: a}'))],
    ["t.yaml:3: path", transformer(`apiVersion: v1\nkind: List\nitems: [${PATCHER}]`)],
    ["t.yaml:1: paths", transformer(plugin("PatchStrategicMergeTransformer", "paths: [URL]"))],
    ["t.yaml:1: targetFilePath", transformer(plugin("ValueAddTransformer", "targetFilePath: URL"))],
    ["t.yaml:1: replacements.path", transformer(plugin("ReplacementTransformer", "replacements: [{path: URL}]"))],
    ["g.yaml:1: files", { [K]: "generators: [g.yaml]", "g.yaml": plugin("SecretGenerator", "files: [URL]") }],
    ["a/t.yaml:1: path", { [K]: "transformers: [a]", [`a/${K}`]: "resources: [t.yaml]", "a/t.yaml": PATCHER }],
    [
      `a/${K}:2: "patches" may rewrite a generator or transformer`,
      {
        [K]: "transformers: [a]",
        [`a/${K}`]: `resources: [t.yaml]\npatches: [{patch: "${PATCHER}"}]`,
        "a/t.yaml": plugin("PatchTransformer", "path: local.yaml"),
      },
    ],
  ])("refuses what kustomize does fetch otherwise: %s", async (place, files) => {
    usePath(kustomizeAlone());
    const server = await useChannelServer();
    const folder = folderWith(files, server.text("a.yaml", PLAN));
    expect((await outcome(folder)).slice(0, place.length)).toBe(place);
    expect(server.requests).toEqual([]);
    await outcome(folder, false);
    expect(server.requests).not.toEqual([]);
  });

  test("follows .. from where a link points", async () => {
    usePath(kustomizeAlone());
    const server = await useChannelServer();
    const files = { [`top/${K}`]: "resources: [link]", [`x/a/${K}`]: "resources: [../b]", [`x/b/${K}`]: "crds: [URL]" };
    const top = join(folderWith(files, server.url("a")), "top");
    symlinkSync(join(dirname(top), "x/a"), join(top, "link"));
    expect(await outcome(top)).toMatch(/^x\/b\/kustomization.yaml:1: crds/);
  });

  test("takes URLs that are only data", async () => {
    usePath(kustomizeAlone());
    const server = await useChannelServer();
    const kustomization = `resources: [base, me@home.yaml]
commonAnnotations: {path: URL}
secretGenerator: [{name: chat, literals: [url=URL]}]
patches: [{target: {kind: Plan}, patch: '- {op: add, path: /spec/channel, value: "URL"}'}]
patchesStrategicMerge: ['{apiVersion: v1, kind: Secret, metadata: {name: script}, stringData: {path: "URL"}}']
transformers: [plugins]`;
    const annotator = plugin(
      "AnnotationsTransformer",
      "annotations: {a: URL}, fieldSpecs: [{path: metadata/annotations}]",
    );
    const files = {
      [K]: kustomization,
      "me@home.yaml": SECRET,
      [`base/${K}`]: "resources: [a.yaml]",
      "base/a.yaml": `${PLAN}---\n${UPGRADE}`,
      [`plugins/${K}`]: "resources: [a.yaml]",
      "plugins/a.yaml": annotator,
    };
    expect(await outcome(folderWith(files, server.url("a")))).toBe("accepted");
    expect(server.requests).toEqual([]);
  });

  test("the command names the entry and the cure but no credential, and apply still fetches", async () => {
    const [cli, server] = [useCli(), await useChannelServer()];
    const url = server.text("a.yaml", PLAN);
    const env = { PATH: kustomizeAlone() };
    cli.write(`fleet/${K}`, `resources:\n- ${url.replace("//", "//me:hunter2@")}\n`);
    const refused = await cli.run(["diff", "-k", "fleet"], { env });
    expect(refused).toMatchObject({ code: 1, stdout: "" });
    expect(refused.stderr).toContain(`fleet/${K}:2: resources: kustomize would fetch "${url}"`);
    expect(refused.stderr).toMatch(/kustomize localize, or build it yourself and pipe that to -f -/);
    expect(server.requests).toEqual([]);
    expect(await cli.run(["apply", "-k", "fleet"], { env })).toMatchObject({ code: 0 });
    expect(server.requests).toHaveLength(1);
  });
});
