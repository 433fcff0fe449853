import { expect, test } from "vitest";
import { REASONS } from "../../shared/model/reasons.ts";
import { read } from "./pages.ts";

const entries = read("docs/reference/reasons.md")
  .split(/^### /m)
  .slice(1)
  .map((section) => {
    const [code, meaning, remedy] = section.split("\n\n");
    return { code, meaning, remedy: remedy?.split("**What to do:** ")[1] };
  });

test("the page has every reason code once, and no other", () => {
  expect(entries.map(({ code }) => code).sort()).toEqual([...REASONS].sort());
});

test.each(["meaning", "remedy"])("every code has a %s", (part) => {
  expect(entries.filter((entry) => !/\w+ \S/.test(entry[part] ?? "")).map(({ code }) => code)).toEqual([]);
});
