import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { importTypeScript } from "./import-typescript.mjs";
import { root } from "./install.mjs";

const { generatePages } = await importTypeScript("scripts/docs/pages.ts");
const pages = generatePages((path) => readFileSync(join(root, path), "utf8"));
for (const [path, text] of Object.entries(pages)) writeFileSync(join(root, path), text);
