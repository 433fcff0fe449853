import { readdirSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { root } from "./install.mjs";
import { bundledInto, NOTICES, noticesFor } from "./notices.mjs";
import { place } from "./place.mjs";

const outdir = join(root, "dist");

// Split into chunks, so that a command loads only the libraries that it uses.
const { outputFiles, metafile } = await build({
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
  external: ["libsql"],
  banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
  logLevel: "warning",
  write: false,
  metafile: true,
});

place(join(outdir, NOTICES), noticesFor("The command fleetroll", bundledInto(Object.values(metafile.outputs))));
for (const { path, contents } of outputFiles) {
  place(path, contents, { mode: basename(path) === "fleetroll.js" ? 0o755 : undefined });
}

// A command that is still running may load an older chunk yet, so those stay for a day, except in a package.
const keepMs = process.env.npm_lifecycle_event === "prepare" ? 0 : 24 * 3_600_000;
const current = new Set(outputFiles.map((file) => basename(file.path)));
for (const name of readdirSync(outdir).filter((each) => each.endsWith(".js") && !current.has(each))) {
  const builtAt = statSync(join(outdir, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - builtAt >= keepMs) rmSync(join(outdir, name), { force: true });
}
