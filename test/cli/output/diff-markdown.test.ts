import { expect, it } from "vitest";
import { type Diff, formatDiff } from "../../../cli/output/diff.ts";
import { formatDiffAsMarkdown } from "../../../cli/output/diff-markdown.ts";

const NOTHING: Diff = { items: [], clusterEffects: [], forecasts: [], notCompared: [], problems: [], warnings: [] };
const markdown = (diff: Partial<Diff>): string => formatDiffAsMarkdown({ ...NOTHING, ...diff }).join("\n");
const item = (kind, name, fields = [], effects = []) => ({ kind, name, action: "change" as const, fields, effects });

/** By CommonMark's rule: a fence is closed by a line of at least as many backticks, indented by at most three spaces. */
function outsideCodeBlocks(text: string): string {
  let fence = 0;
  const outside = text.split(/\r\n|\r|\n/).filter((line) => {
    const [, ticks = "", rest = ""] = /^ {0,3}(`{3,})(.*)$/.exec(line) ?? [];
    const wasOutside = fence === 0;
    if (wasOutside) fence = ticks.length;
    else if (ticks.length >= fence && rest.trim() === "") fence = 0;
    return wasOutside && fence === 0;
  });
  expect(fence).toBe(0);
  return outside.join("\n");
}

it("keeps users' text inside code blocks, which it cannot close", () => {
  const text = `MARK | <b>x</b> @team #1 \x1b[2J\n\`\`\`\nMARK\r\`\`\`\`\`\rMARK ${"w".repeat(90)} \`\`\`\`\`\`\`\` ${"w".repeat(99)} MARK`;
  const fields = [
    { path: "spec.a", to: text },
    { path: "spec.script", from: "a\nb\n", to: `a\n${text}\n` },
  ];
  const posted = markdown({
    items: [item("Plan", "p", fields, [text])],
    forecasts: [{ upgrade: "up", reason: "Paused", message: text, assumptions: [], warnings: [text] }],
    notCompared: [{ kind: "Secret", name: "s", paths: [text] }],
    ...{ clusterEffects: [text], problems: [text], warnings: [text] },
  });
  expect(posted).toContain("<b>x</b> @team");
  expect(posted).not.toContain("\x1b");
  expect(outsideCodeBlocks(posted)).not.toMatch(/MARK|@team|<b>/);
});

it("fits a comment whatever the size, keeps the effects before the fields, and counts what it leaves out", () => {
  const many = (text: string): string[] =>
    Array.from({ length: 3000 }, (_, index) => `${text} ${index} ${"語".repeat(40)}`);
  const clusters = many("c").map((to, index) => item("Cluster", `c${index}`, [{ path: "metadata.labels.a", to }]));
  const posted = markdown({
    items: [
      item("Calendar", "retail", [{ path: "spec.big", to: "`".repeat(200_000) }], ["Lifts the freeze."]),
      ...clusters,
    ],
    ...{ clusterEffects: many("effect"), problems: many("problem"), warnings: many("warning") },
  });
  expect(Buffer.byteLength(posted)).toBeLessThanOrEqual(60_000);
  expect(posted).toContain("Lifts the freeze.");
  const shown = posted.match(/^\+ /gm).length;
  expect(shown).toBeGreaterThan(10);
  expect(outsideCodeBlocks(posted)).toContain(`Left out for length: ${3001 - shown} more lines.`);
});

it.each([0, 1, 2])("prints the effects on clusters once, when %i Clusters change", (amount) => {
  const items = ["a", "b"].slice(0, amount).map((name) => item("Cluster", name));
  const diff = { ...NOTHING, items, clusterEffects: ["Lets c start."] };
  for (const text of [formatDiff(diff).join("\n"), markdown(diff)]) expect(text.match(/Lets c start/g)).toHaveLength(1);
});

it("shows the lines of a script that differ, and Clusters that change alike once", () => {
  const script = (line) => ["-c", `set -e\n${line}\nreboot\n`];
  const clusters = ["a", "b"].map((name) => item("Cluster", name, [{ path: "spec.paused", from: false, to: "true" }]));
  const items = [
    item("Plan", "p", [{ path: "spec.upgrade.args", from: script("apt update"), to: script("dnf update") }]),
    ...clusters,
  ];
  expect(formatDiff({ ...NOTHING, items })).toEqual([
    "~ Plan p: change",
    "    ~ spec.upgrade.args[1], from line 2:",
    "    -     apt update",
    "    +     dnf update",
    "",
    "~ 2 Clusters (a and b): change",
    '    ~ spec.paused: false -> "true"',
    "",
    "3 resources: 3 to change.",
  ]);
});
