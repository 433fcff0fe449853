import { expect, test } from "vitest";
import { edited, first, PLAN, refusal, SECRET, UPGRADE } from "./files.ts";

const SCRIPT = "${A} ${B} ${A:-x} ${B:-x} ${B:=x} $(A) $${A} ${#A} {{ .x }}";
const FILLED = "1 ${B} 1 ${B:-x} ${B:=x} $(A) $${A} ${#A} {{ .x }}";

test("in a script and a Secret, only what --set names is filled", async () => {
  const { spec } = await first(`${PLAN}    args: ["${SCRIPT}"]\n    envs: [{name: A, value: "a\\n${SCRIPT}"}]`, [
    "A=1",
  ]);
  expect([spec.upgrade.args[0], spec.upgrade.envs[0].value]).toEqual([FILLED, `a\n${FILLED}`]);
  expect((await first(`${SECRET}stringData: {a: "${SCRIPT}"}`, ["A=1"])).stringData.a).toBe(FILLED);
});

test("elsewhere a default is used, and a placeholder without one is left alone", async () => {
  const { spec } = await first(`${PLAN}    envs: [{name: A, value: "\${A:=x} \${B:-y z} \${C} \${E:-e}"}]`, ["E="]);
  expect(spec.upgrade.envs[0].value).toBe("x y z ${C} e");
});

test("a value stays text: it adds no YAML and no placeholder", async () => {
  const value = 'a=b"]\n  cordon: true # ${B} $&';
  const { spec } = await first(`${PLAN}    args: [\${A}]`, ["A=old", `A=${value}`, "B=2"]);
  expect([spec.upgrade.args, spec.cordon]).toEqual([[value], undefined]);
});

test("a label's key is filled too", async () => {
  const { spec } = await first(UPGRADE.replace("{}", "{matchLabels: {${KEY}: a}}"), ["KEY=ring"]);
  expect(spec.clusters.matchLabels).toEqual({ ring: "a" });
});

test.each([
  ["version", edited("v1.33.5+rke2r1", "${X}")],
  ["image", edited("rancher/", "${X}/")],
  ["channel", `${PLAN}  channel: https://example.com/\${X}`],
  ["selector", edited('"false"', "${X}")],
  ["number", edited("concurrency: 3", "concurrency: ${X}")],
  ["list of excluded versions", `${UPGRADE}  excludeVersions: [\${X}]`],
])("a placeholder left in a %s is refused once, with the flag to add", async (_field, content) => {
  expect((await refusal(content)).message).toMatch(/^[^\n]*add --set X=value$/);
});

test("a --set without a name is refused, and not repeated", async () => {
  expect((await refusal(PLAN, ["A=1", "hunter2"])).message).toMatch(/^--set number 2 is not NAME=value(?!.*hunter2)/);
});
