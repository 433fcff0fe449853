import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { root } from "./install.mjs";
import { bundledInto, NOTICES, noticesFor } from "./notices.mjs";
import { writeAtomically } from "./write-atomically.mjs";

const outdir = join(root, "dist");
/** All that `fleetroll/cdk` declares. Their exports name no type from elsewhere in the project. */
const PUBLIC = ["index", "fleetroll", "props"];

// CommonJS, as aws-cdk-lib is, so that both `require` and `import` can load it.
const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: { cdk: "cdk/index.ts", "cdk-app": "cdk/app.ts" },
  outdir,
  outExtension: { ".js": ".cjs" },
  bundle: true,
  loader: { ".sh": "empty" },
  format: "cjs",
  platform: "node",
  target: "node20.19",
  external: ["aws-cdk-lib", "constructs"],
  define: { "import.meta.url": "__fileUrl" },
  banner: { js: '"use strict";const __fileUrl=require("node:url").pathToFileURL(__filename);' },
  logLevel: "warning",
  write: false,
  metafile: true,
});
writeAtomically(
  join(outdir, `cdk.${NOTICES}`),
  noticesFor("fleetroll/cdk", bundledInto(Object.values(metafile.outputs))),
);
for (const file of outputFiles) writeAtomically(file.path, file.contents);

// Each file is read alone, which takes a moment where checking aws-cdk-lib's types would take seconds.
const temporary = mkdtempSync(join(outdir, "declarations-"));
try {
  const flags = "--ignoreConfig --declaration --emitDeclarationOnly --isolatedDeclarations --noCheck --noResolve";
  const sources = PUBLIC.map((name) => `cdk/${name}.ts`);
  const args = ["node_modules/typescript/bin/tsc", ...flags.split(" "), "--outDir", temporary, ...sources];
  const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) throw new Error("The declarations of fleetroll/cdk could not be made.");
  for (const name of PUBLIC) {
    const text = readFileSync(join(temporary, `${name}.d.ts`), "utf8");
    writeAtomically(join(outdir, "cdk-types", `${name}.d.cts`), text.replaceAll('.ts";', '.cjs";'));
  }
} finally {
  rmSync(temporary, { recursive: true, force: true });
}
