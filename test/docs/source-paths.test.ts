import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { codeIn, ROOT, read } from "./pages.ts";

test("each name that the architecture places in a file is declared there", () => {
  const places = [...read("docs/concepts/architecture.md").matchAll(/`(\w+)`\s+in\s+`([\w/-]+\.ts)`/g)];
  expect(places.length).toBeGreaterThan(20);
  const wrong = places.filter(([, name, file]) => !new RegExp(`(function|const) ${name}\\b`).test(read(file)));
  expect(wrong.map(([text]) => text)).toEqual([]);
});

test.each([
  ["docs/concepts/architecture.md", "", /^\w+\/([\w-]+\/)*$/],
  ["docs/concepts/safety.md", "shared/engine", /(\.ts|\/)$/],
])("the paths that %s names exist", (page, base, isPath) => {
  const paths = codeIn(read(page).replace(/\[`.*?`\]\(/g, "(")).filter((span) => isPath.test(span));
  expect(paths).not.toEqual([]);
  expect(paths.filter((path) => !existsSync(join(ROOT, base, path)))).toEqual([]);
});
