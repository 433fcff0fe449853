import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { root } from "./install.mjs";
import { writeAtomically } from "./write-atomically.mjs";

const outdir = join(root, "dist", "schemas");

// Node 20 cannot run TypeScript.
const outfile = join(root, ".cache", `schemas-${process.pid}.mjs`);
await build({
  absWorkingDir: root,
  entryPoints: ["cli/input/json-schemas.ts"],
  outfile,
  bundle: true,
  loader: { ".sh": "empty" },
  packages: "external",
  format: "esm",
  platform: "node",
  logLevel: "warning",
});
const { jsonSchemas } = await import(pathToFileURL(outfile).href).finally(() => rmSync(outfile));

for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeAtomically(join(outdir, name), `${JSON.stringify(schema, null, 2)}\n`, { tempBeside: outdir });
}
