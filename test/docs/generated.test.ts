import { expect, test } from "vitest";
import * as z from "zod";
import { describeFields } from "../../scripts/docs/fields.ts";
import { generatePages } from "../../scripts/docs/pages.ts";
import { described, durationOfAtLeast } from "../../shared/model/fields.ts";
import { read } from "./pages.ts";

test.each(Object.entries(generatePages(read)))("%s is up to date (if not, run npm run docs)", (path, text) => {
  expect(read(path)).toBe(text);
});

test("each use of a shared schema has its own description, type and default", () => {
  const shared = durationOfAtLeast(1000);
  const spec = z.object({
    first: described(shared, "One."),
    second: described(shared, "Two."),
    third: described(z.array(shared).optional(), "Three.", "[1s]"),
  });
  expect(describeFields(z.object({ spec }))[1].split("\n")).toEqual([
    "- **`first`** (duration, required): One.",
    "- **`second`** (duration, required): Two.",
    "- **`third`** (list of durations, default `[1s]`): Three.",
  ]);
});

test("a field with no description stops the generator", () => {
  const spec = z.object({ known: described(z.string(), "Known."), added: z.string() });
  expect(() => describeFields(z.object({ spec }))).toThrow("spec.added has no description");
});

test("an edit of the architecture's diagram is undone", () => {
  const path = "docs/concepts/architecture.md";
  const edited = read(path).replace("api --> notify", "api --> sweep");
  expect(edited).not.toBe(read(path));
  expect(generatePages(() => edited)[path]).toBe(read(path));
});
