import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const FENCED = /^ *```.*\n([\s\S]*?)^ *```/gm;
const SPAN = /`([^`]+)`/g;

export function filesIn(folder: string, ending: string): string[] {
  return readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
}

export const PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md", ...filesIn("docs", ".md")];

export function read(path: string): string {
  return readFileSync(resolve(ROOT, path), "utf8").replaceAll("\r\n", "\n");
}

/** Each line of a fenced block, and each code span. */
export function codeIn(markdown: string): string[] {
  const lines = [...markdown.matchAll(FENCED)].flatMap(([, block = ""]) => block.split("\n"));
  const spans = [...markdown.replace(FENCED, "").matchAll(SPAN)].map(([, span = ""]) => span.replace(/\s+/g, " "));
  return [...lines, ...spans];
}

export function linksIn(markdown: string): string[] {
  const prose = markdown.replace(FENCED, "").replace(SPAN, "");
  return [...prose.matchAll(/\]\(([^)\s]+)[^)]*\)/g)].map(([, target = ""]) => target);
}

/** As GitHub makes them from headings. */
export function anchorsIn(markdown: string): string[] {
  return [...markdown.replace(FENCED, "").matchAll(/^#+ (.+)$/gm)].map(([, heading = ""]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}
