import { readdirSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { root } from "./install.mjs";
import { place } from "./place.mjs";

const outdir = join(root, "dist");

// Only fleetroll's own code is bundled. Libraries load from node_modules, where users' audits and overrides reach them.
// It is split into chunks, so that a command loads only the libraries that it uses.
const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: { fleetroll: "cli/main.ts" },
  outdir,
  bundle: true,
  loader: { ".sh": "text" },
  splitting: true,
  minify: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  packages: "external",
  logLevel: "warning",
  write: false,
});

for (const { path, contents } of outputFiles) {
  place(path, contents, { mode: basename(path) === "fleetroll.js" ? 0o755 : undefined });
}

// A running command may still load a chunk of the previous build, so old chunks stay for a day, except in a package.
const keepMs = process.env.npm_lifecycle_event === "prepare" ? 0 : 24 * 3_600_000;
const current = new Set(outputFiles.map((file) => basename(file.path)));
for (const name of readdirSync(outdir).filter((each) => each.endsWith(".js") && !current.has(each))) {
  const builtAt = statSync(join(outdir, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - builtAt >= keepMs) rmSync(join(outdir, name), { force: true });
}
