import fc from "fast-check";
import { expect, test } from "vitest";
import { parseDocument, stringify } from "yaml";
import { parseDocuments } from "../../../cli/input/yaml.ts";
import { MAX_FILE_BYTES, MAX_RESOURCE_BYTES, MAX_YAML_TOKENS } from "../../../shared/model/limits.ts";
import { anUpgrade } from "../../shared/model/samples.ts";
import { first, PLAN, read, refusal, SECRET } from "./files.ts";

const documentsIn = (text) =>
  [...parseDocuments(text, MAX_RESOURCE_BYTES, { logLevel: "error" })].map(({ document }) => document);
const filling = (piece) => piece.repeat((MAX_FILE_BYTES - 1000) / piece.length);
const nested = (depth) => `${PLAN}status: ${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}`;
const aliased = (count) => `${PLAN}    args: [&a x${", *a".repeat(count)}]`;
const sized = (length) => `${SECRET}stringData: {a: ${"x".repeat(length)}}`;
const bomb = Array.from({ length: 20 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`).join("\n");

test.each([
  ["a long file", () => PLAN.padEnd(MAX_FILE_BYTES + 1, "#"), "16 MiB"],
  ["65 levels", () => nested(65), "64 levels"],
  [
    "levels added by an alias",
    () => `a: &a ${"[".repeat(40)}${"]".repeat(40)}\nb: ${"[".repeat(40)}*a${"]".repeat(40)}`,
    "64 levels",
  ],
  ["1,001 aliases", () => aliased(1001), "1,000 YAML aliases"],
  ["an alias bomb", () => `a0: &a0 x\n${bomb}`, "1,000 YAML aliases"],
  ["a large Secret", () => sized(MAX_RESOURCE_BYTES), "256 KiB"],
  ["a resource made large by aliases", () => aliased(500).replace("&a x", `&a ${"x".repeat(1000)}`), "256 KiB"],
  ["a resource that is large in bytes only", () => sized(100_000).replaceAll("x", "€"), "256 KiB"],
])("%s is refused, naming the limit", async (_form, content, limit) => {
  expect(await refusal(content())).toMatchObject({ code: "too-large", message: expect.stringContaining(limit) });
});

test.each([
  ["16 MiB", () => PLAN.padEnd(MAX_FILE_BYTES, "#")],
  ["64 levels", () => nested(64)],
  ["1,000 aliases", () => aliased(1000)],
  ["nearly 256 KiB", () => sized(MAX_RESOURCE_BYTES - 200)],
])("%s is within the limits", async (_form, content) => {
  expect((await read(content())).resources).toHaveLength(1);
});

test.each([
  ["brackets", () => filling("["), "64 levels"],
  ["dashes", () => filling("- "), "64 levels"],
  ["indentation", () => Array.from({ length: 2000 }, (_, n) => `${" ".repeat(n)}a:`).join("\n"), "64 levels"],
  ["aliases", () => `a: &a 1\nb:\n${filling("- *a\n")}`, "1,000 YAML aliases"],
  ["list items", () => `a:\n${filling("- 1\n")}`, "256 KiB"],
  ["a script", () => `a: |\n${filling("  x\n")}`, "256 KiB"],
  ["one item of a List", () => `items:\n- kind: Plan\n  spec:\n${filling("  - {kind: a}\n")}`, "256 KiB"],
  ["keys", () => filling("a: 1\n"), "256 KiB"],
  ["Plans with a fault at the end", () => `${PLAN}---\n`.repeat(1000) + "[".repeat(65), "64 levels"],
  ["blank lines", () => PLAN + "\n".repeat(MAX_YAML_TOKENS), "2,000,000 YAML tokens"],
  ["carriage returns", () => filling("\r"), "2,000,000 YAML tokens"],
  ["large items", () => `items:\n${filling(`- [${"{},".repeat(80_000)}]\n`)}`, "2,000,000 YAML tokens"],
  ["tiny items", () => `{"items": [${filling("{},")}]}`, "50,000 documents and List items"],
  ["nested lists", () => `items:\n${`${"- ".repeat(50)}a\n`.repeat(5200)}`, "250,000 maps and lists"],
  ["tiny documents", () => "a\n---\n".repeat(50_001), "50,000 documents and List items"],
])("a huge file of %s is refused while it is parsed", (_form, content, limit) => {
  expect(() => documentsIn(content())).toThrow(limit);
});

test.each([
  ["YAML", (list) => stringify(list)],
  ["YAML as kubectl indents it", (list) => stringify(list, { indentSeq: false })],
  ["JSON", (list) => JSON.stringify(list)],
])("a List in %s may be larger than one resource", async (_form, write) => {
  const items = ["a", "b", "c"].map((name) => anUpgrade({}, { name, annotations: { note: "x".repeat(100_000) } }));
  expect((await read(write({ apiVersion: "v1", items, kind: "List" }))).resources).toEqual(items);
});

test("a document with many faults keeps only the first of each kind", () => {
  const [document] = documentsIn(`a: "${"\\q".repeat(1000)}"\nb: [,,,]`);
  expect(document.errors.map(({ code }) => code)).toEqual(["BAD_DQ_ESCAPE", "UNEXPECTED_TOKEN"]);
});

test("brackets and stars in a script count towards no limit", async () => {
  const lines = "*) [ { it's\n".repeat(1100);
  const secret = await first(`${SECRET}stringData:\n  a: |\n${lines.replaceAll(/^(?=.)/gm, "    ")}`);
  expect(secret.stringData.a).toBe(lines);
});

test("documents are read as they were written, in any style of YAML", () => {
  const pieces = ["a", " ", "\n", "---", "...", "'", '"', "\\", "#", ": ", "- ", "*a", "|", "[".repeat(70), "{"];
  const text = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 20 });
  const document = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.array(fc.dictionary(text, text))), {
    maxKeys: 3,
    noNullPrototype: true,
  });
  const style = fc.record({
    defaultStringType: fc.constantFrom("PLAIN", "QUOTE_SINGLE", "QUOTE_DOUBLE", "BLOCK_LITERAL"),
    defaultKeyType: fc.constant("PLAIN"),
    collectionStyle: fc.constantFrom("block", "flow"),
    indentSeq: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(document, { maxLength: 3 }), style, (documents, options) => {
      const written = documents.map((value) => stringify(value, options));
      expect(documentsIn(written.join("---\n")).map((each) => each.toJS())).toEqual(
        written.map((each) => parseDocument(each, { logLevel: "error" }).toJS()),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});

const padding = (piece) => piece.repeat(MAX_RESOURCE_BYTES + 1);
const PADDINGS = ["\n", "#\n", " \n", "\t\n", "  # a note\n\n"];

test.each([
  ...PADDINGS.map((piece) => [piece, () => PLAN + padding(piece)]),
  ["\n", () => PLAN.replace("spec:\n", `spec:\n${padding("\n")}`)],
  ["\n", () => `{"a": [1,${padding("\n")}2]}`],
  ["\n", () => `a: |\n  x\n${padding("\n")}b: 1`],
  ["---\n", () => PLAN + "---\n".repeat(MAX_RESOURCE_BYTES / 2)],
])("a long run of %j counts towards no resource's size, and is not kept", (_piece, content) => {
  expect(documentsIn(content()).map((document) => String(document).length <= PLAN.length + 20)).toEqual([true]);
});

test.each([
  ["quotes", () => `a: "x${padding("\n")}y"`],
  ["a plain value", () => `a: x${padding("\n")}  y`],
  ["a plain value in brackets", () => `a: [x${padding("\n")} y]`],
  ["a script", () => `a: |\n  x${padding("\n")}  y`],
  ["a script that keeps them", () => `a: |+\n  x${padding("\n")}`],
])("blank lines inside %s count towards the resource's size", (_form, content) => {
  expect(() => documentsIn(content())).toThrow("256 KiB");
});

test("a fault is found on its own line, whatever padding is before it", async () => {
  const padded = PLAN.replace("spec:\n", `spec:\n${"\n# a note\n".repeat(500)}`);
  expect((await refusal(padded.replace("force: true", "force: maybe"))).message).toContain("in.yaml:1014: ");
  expect((await refusal(padded.replace("    force", "\tforce"))).message).toContain("in.yaml:1014: ");
});

test("leaving padding out changes no value", () => {
  const lines = [
    "a: x",
    "b:",
    "  c: |",
    "  d: >-",
    "e: |+",
    "- f: |2",
    "    x",
    "  - y",
    '  g: "x',
    '  y"',
    "h: [x",
    " y]",
  ];
  const blanks = fc.constantFrom("", "", " ", "     ", "#", "  # x", "    # x", '  #"');
  const run = fc
    .array(blanks, { minLength: 1, maxLength: 3 })
    .chain((kinds) => fc.array(fc.constantFrom(...kinds), { minLength: 1, maxLength: 4 }));
  const parts = fc.array(fc.tuple(fc.constantFrom(...lines), fc.oneof(fc.constant([]), run)), { maxLength: 4 });
  const parsed = (text) => {
    const document = parseDocument(text, { uniqueKeys: false, logLevel: "error" });
    return document.errors.length > 0 ? undefined : document.toJS();
  };
  fc.assert(
    fc.property(parts, (chosen) => {
      const written = `z:\n${chosen.flat(2).join("\n")}\n`;
      const value = parsed(written);
      if (value)
        expect(documentsIn(written).map((document) => [document.errors, document.toJS()])).toEqual([[[], value]]);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
