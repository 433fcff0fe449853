import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { importTypeScript } from "./import-typescript.mjs";
import { root } from "./install.mjs";

const { generatePages } = await importTypeScript("scripts/docs/pages.ts");
for (const [path, text] of Object.entries(generatePages())) writeFileSync(join(root, path), text);
