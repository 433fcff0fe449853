import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { expect, test } from "vitest";
import { anchorsIn, linksIn, PAGES, ROOT, read } from "./pages.ts";

function deadLinks(page, markdown) {
  return linksIn(markdown).filter((link) => {
    if (/^[a-z]+:/.test(link)) return false;
    const [path, anchor] = link.split("#");
    const target = path ? resolve(ROOT, dirname(page), path) : page;
    return path && !existsSync(target) ? true : anchor !== undefined && !anchorsIn(read(target)).includes(anchor);
  });
}

test.each(PAGES)("every relative link and anchor in %s resolves", (page) => {
  expect(deadLinks(page, read(page))).toEqual([]);
});

test("a missing file or heading is noticed", () => {
  const markdown = "[a](gone.md) [b](plan.md#gone) [`c`](#gone) [d](plan.md#spec) [e](https://example.com/#x)";
  expect(deadLinks("docs/reference/commands.md", markdown)).toEqual(["gone.md", "plan.md#gone", "#gone"]);
});

test("the README links to every page", () => {
  const linked = ["README.md", ...linksIn(read("README.md"))];
  expect(PAGES.filter((page) => !linked.includes(page))).toEqual([]);
});
