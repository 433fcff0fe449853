import { chmodSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { root } from "./install.mjs";

const outdir = join(root, "dist");

// Split into chunks, so that a command loads only the libraries that it uses.
const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: { fleetroll: "cli/main.ts" },
  outdir,
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  external: ["libsql"],
  banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
  logLevel: "warning",
  write: false,
});

// Each file is renamed into place, because another `npm start` may be running from this folder.
mkdirSync(outdir, { recursive: true });
for (const file of outputFiles) {
  const draft = `${file.path}.${process.pid}.tmp`;
  writeFileSync(draft, file.contents);
  if (basename(file.path) === "fleetroll.js") chmodSync(draft, 0o755);
  renameSync(draft, file.path);
}
const current = new Set(outputFiles.map((file) => basename(file.path)));
for (const name of readdirSync(outdir)) {
  if (name.endsWith(".js") && !current.has(name)) rmSync(join(outdir, name), { force: true });
}
