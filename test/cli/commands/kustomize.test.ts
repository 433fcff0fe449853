import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import { needBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { useCli } from "../../support/fixtures.ts";
import { folderOf, PLAN, SECRET, UPGRADE } from "../input/files.ts";

const containing = (text) => expect.stringContaining(text);

/** A PATH with nothing but these programs. */
function pathWith(...programs: string[]): string {
  const folder = folderOf({});
  for (const program of programs) symlinkSync(needBinary(program), join(folder, program));
  return folder;
}

function build(kustomization: string, files = {}, program = "kustomize") {
  vi.stubEnv("PATH", pathWith(program));
  onTestFinished(() => void vi.unstubAllEnvs());
  const folder = folderOf({ "kustomization.yaml": kustomization, ...files });
  return readResources({ file: [], kustomize: [folder], set: [] });
}

function refusal(...given: Parameters<typeof build>): Promise<string> {
  return build(...given).then(
    () => "accepted",
    ({ message, warnings }) => [message, ...warnings].join("\n").replaceAll(/[./]*\/\S*fleetroll-input-\w+/g, "DIR"),
  );
}

test("-k with neither program in PATH says what to install, and makes no home", async () => {
  const cli = useCli();
  cli.write("fleet/kustomization.yaml", "resources: []");
  expect(await cli.run(["apply", "-k", "fleet"], { env: { PATH: pathWith() } })).toMatchObject({
    code: 1,
    stderr: containing("fleet: -k needs kustomize or kubectl, and neither is in PATH; install one"),
  });
  expect(existsSync(cli.home)).toBe(false);
});

describe.skipIf(skips("-k", whatIsMissing("kustomize", "kubectl")))("-k", () => {
  const CLUSTER = "apiVersion: fleetroll/v1\nkind: Cluster\nmetadata: {name: store-1}\n";
  const notifying = `${UPGRADE}  notify: [{slack: {secret: chat}}]\n`;

  test.each(["kustomize", "kubectl"])("builds an overlay with %s", async (program) => {
    const overlay = `resources: [base]
namespace: upgrades
labels: [{pairs: {team: retail}, includeSelectors: true}]
patches: [{target: {kind: Plan}, patch: '- {op: replace, path: /spec/concurrency, value: 7}'}]`;
    const files = {
      "base/kustomization.yaml": "resources: [a.yaml]",
      "base/a.yaml": [PLAN, UPGRADE, CLUSTER].join("---\n"),
    };
    const { resources, warnings } = await build(overlay, files, program);
    const metadata = { namespace: "upgrades", labels: { team: "retail" } };
    expect(resources).toMatchObject([
      { kind: "Cluster", metadata },
      { kind: "Upgrade", metadata },
      { kind: "Plan", metadata, spec: { concurrency: 7, window: { startTime: "21:15" } } },
    ]);
    // Common labels reach the selectors of Kubernetes' own kinds only.
    expect([resources[1].spec.clusters, warnings]).toEqual([{}, []]);
  });

  test("takes a folder's name as text, and goes with -f", async () => {
    const cli = useCli();
    const folder = "--a $(touch b); c";
    cli.write(`${folder}/kustomization.yaml`, "resources: [a.yaml]");
    cli.write(`${folder}/a.yaml`, PLAN);
    const args = ["validate", `--kustomize=${folder}`, "-f", cli.write("up.yaml", UPGRADE)];
    expect(await cli.run(args, { env: { PATH: pathWith("kustomize") } })).toMatchObject({
      code: 0,
      stdout: "Upgrade nightly is valid\nPlan agents is valid\n",
    });
  });

  test("reads what get has exported, as the guide has it", async () => {
    const cli = useCli();
    await cli.run(["apply", "-f", cli.write("cluster.yaml", CLUSTER)]);
    const { stdout } = await cli.run(["get", "clusters", "-o", "yaml"]);
    const { resources } = await build("resources: [a.yaml]", { "a.yaml": `kind: List\n${stdout}` });
    expect(resources).toMatchObject([{ kind: "Cluster", metadata: { name: "store-1" } }]);
  });

  test("names a fault in the output by the command that prints it", async () => {
    expect(await refusal("resources: [a.yaml]", { "a.yaml": `${UPGRADE}  stagse: []\n` })).toMatch(
      /^kustomize build DIR:9: Upgrade nightly: .*unknown field "?stagse.*stages/,
    );
  });

  test("refuses a generated Secret that its user names without the hash", async () => {
    const generating = (options) =>
      `resources: [a.yaml]\nsecretGenerator: [{name: chat, literals: [url=x], options: {${options}}}]`;
    expect(await refusal(generating(""), { "a.yaml": notifying })).toMatch(
      /Upgrade nightly names the Secret chat, which kustomize has renamed chat-\w{10}; .*disableNameSuffixHash: true/,
    );
    expect(await refusal(generating("disableNameSuffixHash: true"), { "a.yaml": notifying })).toBe("accepted");
  });

  test("tells of a Secret that is still encrypted", async () => {
    const { leftOut } = await build("resources: [a.yaml]", {
      "a.yaml": `${PLAN}---\n${SECRET}sops: {version: 3.9.0}\n`,
    });
    expect(leftOut).toEqual([containing("still encrypted by SOPS")]);
  });

  const listing = "resources: [s.yaml]";
  const secret = `${SECRET}stringData:\n  a: hunter2\n`;
  test.each([
    ['it lists "DIR/gone.yaml", which does not exist', "resources: [s.yaml, gone.yaml]", secret],
    ['"DIR/empty" has no kustomization.yaml', "resources: [empty]", secret],
    ["has the unknown field resource;", "resource: [s.yaml]", secret],
    ["a kustomization is not valid YAML near line 1", "resources: [\n", secret],
    ['"s.yaml" is not valid YAML near line 5', listing, `${secret} b: c\n`],
    ['"s.yaml" is not valid YAML;', listing, secret.replace("hunter2", "*hunter2")],
    ['a document in "s.yaml" is not a resource', listing, secret.replace("kind: Secret\n", "")],
    ["Secret script is defined twice", "resources: [s.yaml, ./s.yaml]", secret],
    ["is outside its folder", `resources: [${import.meta.filename}]`, secret],
    ["list each other", "resources: [.]", secret],
    ["a patch is for Secret script, which is not among", "resources: []\npatches: [{path: s.yaml}]", secret],
    ["a patch is neither", `${listing}\npatches: [{patch: "{stringData: {a: hunter2}}"}]`, secret],
    ["a literal with no key", "secretGenerator: [{name: a, literals: [hunter2]}]", secret],
    [
      "to see why, run kustomize build DIR",
      "secretGenerator: [{name: a, envs: [s.yaml]}]",
      Buffer.from("a=hunter2\xff", "latin1"),
    ],
  ])("says of a build that fails, with no Secret's value: %s", async (cause, kustomization, file) => {
    const message = await refusal(kustomization, { "s.yaml": file, "empty/.keep": "" });
    expect(message).toMatch(/^DIR: cannot be built/);
    expect(message).toContain(cause);
    expect(message).not.toContain("hunter2");
  });
});
