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
  const markdown = "[a](gone.md) [b](plans.md#gone) [`c`](#gone) [d](plans.md#fields) [e](https://example.com/#x)";
  expect(deadLinks("docs/commands.md", markdown)).toEqual(["gone.md", "plans.md#gone", "#gone"]);
});

test("the README links to every page", () => {
  const linked = ["README.md", ...linksIn(read("README.md"))];
  expect(PAGES.filter((page) => !linked.includes(page))).toEqual([]);
});
