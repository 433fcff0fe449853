import { expect, test } from "vitest";
import { REASONS } from "../../shared/model/reasons.ts";
import { read } from "./pages.ts";

const rows = read("docs/reasons.md")
  .split("\n")
  .filter((line) => line.startsWith("|") && !/^\|\s*(Reason\s|-)/.test(line))
  .map((line) => {
    const [, code, meaning, remedy] = line.split(/(?<!\\)\|/).map((cell) => cell.trim());
    return { code: code.replaceAll("`", ""), meaning, remedy };
  });

test("the page has every reason code once, and no other", () => {
  expect(rows.map(({ code }) => code).sort()).toEqual([...REASONS].sort());
});

test.each(["meaning", "cure"])("every code has a %s", (column) => {
  expect(rows.filter((row) => !/\w+ \S/.test(row[column] ?? "")).map(({ code }) => code)).toEqual([]);
});
