import { expect, test } from "vitest";
import { parse } from "yaml";
import { edited, first, PLAN, read, refusal, SECRET, UPGRADE } from "./files.ts";

const plan = parse(PLAN);
const json = JSON.stringify(plan);
const crlf = PLAN.replaceAll("\n", "\r\n");

test.each(
  Object.entries({
    "plain YAML": PLAN,
    "UTF-8 with a mark and CRLF": `\ufeff# São Paulo\r\n${crlf}`,
    "CR alone": PLAN.replaceAll("\n", "\r"),
    "UTF-16LE": Buffer.from(`\ufeff${crlf}`, "utf16le"),
    "UTF-16BE": Buffer.from(`\ufeff${crlf}`, "utf16le").swap16(),
    "one of several files joined with their marks": `\ufeff# first\n\ufeff---\n\ufeff${PLAN}`,
    "Latin-1 in a comment": Buffer.from(`# São Paulo\n${PLAN}`, "latin1"),
    "empty documents around it": `%YAML 1.1\n---\n# later\n---\n\n${PLAN}...\n--- # end\nnull\n`,
    "long comments between fields": PLAN.replaceAll("\n", ` # ${"a".repeat(2000)}\n#${"b".repeat(2000)}\n`),
    "indented as a whole": PLAN.replaceAll(/^/gm, "  "),
    "a JSON List indented with tabs": JSON.stringify({ apiVersion: "v1", kind: "List", items: [plan] }, null, "\t"),
    "JSON objects in a row": `{"kind":"List","items":[]}${json}\n{"kind":"PlanList","items":null}`,
    "JSON on its marker's line": `--- ${json}`,
    "an export": `${edited("spec:", "  uid: 7c1\n  managedFields: [{fieldsV1: {f:spec: {.: {}}}}]\nspec:\n  prepare: null")}status: {applying: [a]}`,
    "no namespace": edited("  namespace: system-upgrade\n", ""),
    "a day in capitals": edited("friday", "FRIDAY"),
    "a quoted number": edited("concurrency: 3", 'concurrency: "3"'),
    "no quotes": PLAN.replaceAll('"', ""),
    "yes for true": edited("force: true", "force: yes"),
    "merged maps": edited(
      "    timeout: 5m\n    force: true",
      "    <<: [&a {force: true}, {force: false, timeout: 1m}, *a]\n    timeout: 5m",
    ),
    "a placeholder": edited("v1.33.5+rke2r1", "${RELEASE}"),
    "a placeholder with a default": edited("concurrency: 3", "concurrency: ${AT_ONCE:=3}"),
    "a placeholder between brackets": edited('["false"]', "[${POOL:-false}]"),
  }),
)("a Plan saved as %s is read the same, with no warning", async (_form, content) => {
  const { resources, warnings } = await read(content, ["RELEASE=v1.33.5+rke2r1"]);
  expect(resources).toEqual([plan]);
  expect(warnings).toEqual([]);
});

test.each([
  ["another kind", `${PLAN}---\napiVersion: v1\nkind: Service\n`, /:23: skipped Service/],
  ["another project's Cluster", `${PLAN}---\napiVersion: cluster.x-k8s.io/v1\nkind: Cluster\n`, /skipped Cluster/],
  [
    "an encrypted Secret",
    `${PLAN}---\n${SECRET}data: {a: "ENC[AES256_GCM,data:x]"}\nsops: {mac: x}\n`,
    /"script".*SOPS/,
  ],
  ["a repeated key", edited("  concurrency: 3", "  concurrency: 9\n  concurrency: 3"), /:9: .*concurrency.*line 8/],
  ["a merge below its key", edited("force: true", "force: false\n    <<: {force: true}"), /force.*line 14/],
  ["an unknown field", `${PLAN}    env: []\n`, /:22: .*"env"; did you mean "envs"/],
  ["an identical copy", `${PLAN}---\n${PLAN}`, /:23: Plan agents is defined twice/],
])("a Plan with %s is read the same, with a warning", async (_form, content, words) => {
  const { resources, warnings } = await read(content);
  expect(resources).toEqual([plan]);
  expect(warnings).toEqual([expect.stringMatching(words)]);
});

test.each([
  ["a tag", edited("rke2-upgrade", "rke2-upgrade:v1.33.5-rke2r1"), /:21: .*pinned, so its tag/],
  ["a digest", edited("rke2-upgrade", `rke2-upgrade@sha256:${"a".repeat(64)}`), /pinned, so its digest/],
  ["a window without days", edited("    days: [friday]\n", ""), /never opens/],
  ["an escape meant for Flux", `${SECRET}stringData: {a: "$\${HOME}"}`, /Flux/],
])("%s warns", async (_form, content, words) => {
  expect((await read(content)).warnings).toEqual([expect.stringMatching(words)]);
});

test.each([
  ["a tab", edited("    force", "\tforce"), /:14: .*tab/],
  ["no-break spaces", edited("    force", "\u00a0\u00a0\u00a0\u00a0force"), /:14: .*no-break/],
  ["a no-break space after a key", edited("kind: ", "kind:\u00a0"), /:2: .*no-break/],
  ["a Markdown fence", `\`\`\`yaml\n${PLAN}\`\`\`\n`, /:1: .*Markdown/],
  ["a merge conflict", edited("  drain:", "<<<<<<< ours\n  drain:"), /:12: .*conflict/],
  ["no concurrency", edited("  concurrency: 3\n", ""), /:6: .*spec.concurrency: is missing/],
  ["seconds as a number", edited("5m", "300"), /:13: .*nanoseconds.*300s or 5m/],
  ["an unknown operator", edited("In,", "Is,"), /:11: .*In, NotIn, Exists, DoesNotExist/],
  ["a version without its v", edited("v1.33", "1.33"), /:7: .*write v1\.33\.5\+rke2r1/],
  ["an unknown zone", edited("Sao_Paulo", "Sao_Paolo"), /:19: .*Sao_Paolo.*Sao_Paulo/],
  ["a Helm value", edited("v1.33.5+rke2r1", "{{ .Values.release }}"), /:7: .*template/],
  ["a quoted Helm value", `${PLAN}    envs: [{name: A, value: "{{ .Values.a }}"}]`, /:22: .*template/],
  ["a Helm condition", `{{- if .Values.on }}\n${PLAN}{{- end }}\n`, /:1: .*template/],
  [
    "a Helm include",
    edited("  namespace: system-upgrade", '  labels:\n    {{- include "x" . | nindent 4 }}'),
    /:6: .*template/,
  ],
  ["only comments", "# later\n", /: no resources/],
  ["a misspelt field of an Upgrade", `${UPGRADE}  stage: []`, /:7: .*did you mean "stages"/],
  ["an ambiguous date", `${UPGRADE}  freezes: [{from: 01/02/2027, to: 2027-03-01}]`, /:7: .*YYYY-MM-DD/],
  ["a label without a value", UPGRADE.replace("{}", "{matchLabels: {ring: }}"), /:5: .*ring: has no value/],
  ["a misspelt kind", edited("kind: Plan", "kind: plan"), /:1: .*kind: Plan/],
  ["a misspelt Secret", SECRET.replace("Secret", "Secrets"), /:1: .*write Secret/],
  ["a wrong group", UPGRADE.replace("fleetroll", "fleetroll.io"), /:1: .*apiVersion: fleetroll\/v1/],
  ["no kind", "replicas: 3", /:1: .*no kind/],
  ["text for a list", edited("[friday]", "friday"), /:16: .*must be a list/],
  ["a tag that eats a value", `${PLAN}    args: [!important x]`, /:22: .*tag/],
  ["Latin-1 in a value", Buffer.from(`${PLAN}    args: [São]`, "latin1"), /:22: .*UTF-8/],
  ["UTF-16 without a mark", Buffer.from(PLAN, "utf16le"), /:1: is not text.*save it .* in UTF-8/],
  ["a stray bracket after JSON", `${json}\n]\n`, /:2: not valid YAML/],
  ["binary content", Buffer.from([31, 139, 8, 0, 0]), /: is not text/],
  ["an alias inside its own anchor", "a: &a [*a]", /:1: .*no anchor/],
  [
    "two different Plans of one name",
    `${PLAN}---\n${edited("system-upgrade", "other")}`,
    /:23: .*differently at .*:1;/,
  ],
])("a file with %s is refused, with its place and the cause", async (_form, content, words) => {
  expect((await refusal(content)).message).toMatch(new RegExp(`in\\.yaml.*${words.source}`));
});

test("a refusal carries the warnings, which may explain it", async () => {
  expect(await refusal(edited("concurrency", "concurency"))).toMatchObject({
    message: expect.stringMatching(/in\.yaml.*is missing/),
    warnings: [expect.stringMatching(/did you mean "concurrency"/)],
  });
});

test("text keeps its spelling", async () => {
  const words = ["1.30", "0755", "1e3", "no", "09:00", "2027-01-01", "0x1F", "12345678901234567890"];
  const { spec } = await first(`${edited("v1.33.5+rke2r1", "1.30").replace("rke2-", "os-")}    args: [${words}]`);
  expect([spec.version, spec.upgrade.args]).toEqual(["1.30", words]);
});

test.each(["0755", "0o755", "493", "0x1ed"])("the mode %s is rwxr-xr-x", async (mode) => {
  expect((await first(`${PLAN}  secrets: [{name: a, defaultMode: ${mode}}]`)).spec.secrets[0].defaultMode).toBe(0o755);
});

test("every problem is listed, a line each, up to twenty", async () => {
  const broken = `${edited("5m", "soon").replace("friday", "fry")}---\na: [\n---\n${UPGRADE}  poll: 0s`;
  const { message } = await refusal(broken);
  expect(message.split("\n").map((line) => /in\.yaml:(\d+)/.exec(line)[1])).toEqual(["13", "16", "24", "31"]);
  expect((await refusal("a\n---\n".repeat(50))).message.split("\n").slice(20)).toEqual(["Stopped after 20 problems."]);
});

test.each([
  "data: {a: hunter2!}",
  "data: hunter2",
  "data: {hunter2 x: YQ==}",
  "stringData: {a: [hunter2]}",
  'stringData: {a: "\\hunter2"}',
  "stringData: {a: *hunter2}",
  "stringData: {a: !hunter2 x}",
  "stringData:\n  a: |hunter2\n",
  "stringData:\n  a: hunter2: hunter2\n",
  "data: {a: '${hunter2}'}",
  "immutable: hunter2\nhunter2: x",
])("the refusal of a Secret with %j does not show its value", async (body) => {
  const { message, warnings } = await refusal(SECRET + body);
  expect([message, warnings].join()).not.toContain("hunter2");
});
