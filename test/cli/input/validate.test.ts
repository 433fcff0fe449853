import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { afterEach, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { validate } from "../../../cli/commands/validate.ts";
import { readResources } from "../../../cli/input/read-resources.ts";
import { plainText } from "../../../cli/output/print.ts";
import { aPlan, fullCluster, fullPlan, fullUpgrade } from "../../shared/model/samples.ts";
import { fileOf, folderOf, PLAN, read, SECRET, UPGRADE } from "./files.ts";

afterEach(() => vi.restoreAllMocks());

async function run(file, output) {
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    vi.spyOn(process[stream], "write").mockImplementation((text, done) => {
      printed[stream] += text;
      done?.();
      return true;
    });
  }
  await validate({ file: [file], set: [], output });
  return printed;
}

test.each(["json", "yaml"])("what is printed as %s can be read again, also as YAML 1.1", async (output) => {
  const hostile = "\u001b[2J\u009b\u202e\u2028\nyes";
  const items = [fullPlan, fullUpgrade, fullCluster, aPlan({}, { name: "b", annotations: { a: hostile } })];
  const { stdout } = await run(fileOf(JSON.stringify({ kind: "List", items })), output);
  expect(plainText(stdout)).toBe(stdout);
  expect(parse(stdout, { version: "1.1" })).toEqual({ items });
  expect((await read(stdout)).resources).toEqual(items);
});

test("a Secret's value is not printed, not even from kubectl's annotation", async () => {
  const annotated = SECRET.replace("}", ", annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}");
  const { stdout } = await run(fileOf(`${annotated}stringData: {a: hunter2}`), "json");
  expect(JSON.parse(stdout).items[0].data).toEqual({ a: "(hidden)" });
  expect(stdout).not.toContain("hunter2");
});

test("an Upgrade whose Plan is not in the files is valid, with a warning", async () => {
  const { stdout, stderr } = await run(fileOf(UPGRADE));
  expect(stdout).toBe("Upgrade nightly is valid\n");
  expect(stderr).toMatch(/^warning: .*in\.yaml:6: .*Plan agents, which is not in these files/);
  expect((await run(fileOf(`${UPGRADE}---\n${PLAN}`))).stderr).toBe("");
});

test("a folder gives its YAML and JSON files in order, each once, and says what it passed over", async () => {
  const folder = folderOf({
    "b.yml": PLAN,
    "a.json": JSON.stringify(fullCluster),
    "kustomization.yaml": "resources: [b.yml]",
    "README.md": "# Plans",
    ".sops.yaml": "creation_rules: []",
    "old/b.yaml": PLAN,
    "docs/notes.md": "",
  });
  const { resources, warnings, locate } = await readResources({ file: [folder, join(folder, "b.yml")], set: [] });
  expect(resources.map(({ kind }) => kind)).toEqual(["Cluster", "Plan"]);
  expect(warnings).toEqual([
    expect.stringContaining("Kustomization, and read a.json, which it does not list"),
    expect.stringMatching(/left out Plan agents in .*subfolder/),
  ]);
  expect(locate("Plan", "agents", ["spec", "drain", "force"])).toBe(`${join(folder, "b.yml")}:14`);
  expect(locate("Plan", "agents", ["spec", "drain", "gracePeriod"])).toBe(`${join(folder, "b.yml")}:12`);
  expect(locate("Plan", "other")).toBeUndefined();
});

test("a date that kustomize has rewritten is named with its line", async () => {
  const freeze = '  freezes:\n  - from: "2027-12-20T00:00:00Z"\n    name: holidays\n    to: "2027-12-30T00:00:00Z"\n';
  const { stderr } = await run(fileOf(`${UPGRADE}${freeze}  schedule: {at: "2027-01-09T00:00:00Z"}\n---\n${PLAN}`));
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringMatching(/in.yaml:8: The freeze "holidays" .* write from: "2027-12-20" and to: "2027-12-30"/),
    expect.stringMatching(/in.yaml:11: The spec.schedule.at .* read as that instant/),
  ]);
  await expect(read(PLAN.replace("v1.33.5+rke2r1", '"2027-01-09T00:00:00Z"'))).rejects.toThrow(
    'spec.version: is what kustomize makes of a date without quotes; write "2027-01-09"',
  );
});

test("- is standard input", async () => {
  vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from([Buffer.from(PLAN)]));
  expect((await readResources({ file: ["-"], set: [] })).locate("Plan", "agents")).toBe("stdin:1");
});

test("a file that is not there is named", async () => {
  const files = [join(folderOf({}), "gone.yaml")];
  await expect(readResources({ file: files, set: [] })).rejects.toThrow("gone.yaml: there is no such file or folder");
});

test("text for a terminal loses its escape sequences, and shows its control characters", () => {
  expect(plainText("\u001b[31mred\u001b[0m\u001b]0;title\u0007 é\r\n\tb\rc\u202e\u001b")).toBe(
    "red é\n\tb\\u000dc\\u202e\\u001b",
  );
});

const examples = fileURLToPath(new URL("../../../examples", import.meta.url));

test.each(readdirSync(examples).filter((name) => name.endsWith(".yaml")))(
  "examples/%s is valid, with no warning",
  async (name) => {
    expect(await run(join(examples, name))).toMatchObject({ stderr: "" });
  },
);
