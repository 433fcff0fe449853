import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { build } from "esbuild";
import { root } from "./install.mjs";
import { bundledInto, NOTICES, noticesFor } from "./notices.mjs";
import { writeAtomically } from "./write-atomically.mjs";

const names = readdirSync(join(root, "functions")).filter((name) =>
  existsSync(join(root, "functions", name, "lambda.ts")),
);

/** No module of ours is imported for its side effects, so a bundle leaves out those whose exports it does not use. */
const dropUnusedModules = {
  name: "drop-unused-modules",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\..*\.ts$/ }, ({ path, resolveDir }) => ({
      path: join(resolveDir, path),
      sideEffects: false,
    })),
};

// The AWS SDK is bundled too: the runtime's own copy loads more slowly, and changes without notice.
const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: Object.fromEntries(names.map((name) => [`${name}/index`, `functions/${name}/lambda.ts`])),
  outdir: join(root, "dist", "lambda"),
  outExtension: { ".js": ".mjs" },
  bundle: true,
  loader: { ".sh": "text" },
  plugins: [dropUnusedModules],
  minifySyntax: true,
  // Names stay, so that a stack trace in the log can be read.
  minifyWhitespace: true,
  format: "esm",
  platform: "node",
  mainFields: ["module", "main"],
  target: "node20.19",
  banner: {
    js: 'import{createRequire as __requireFrom}from"node:module";const require=__requireFrom(import.meta.url);',
  },
  logLevel: "warning",
  write: false,
  metafile: true,
});

// All of a function's folder is deployed, so it carries its own licences, and temporary files are kept out of it.
for (const { path, contents } of outputFiles) {
  const folder = dirname(path);
  const output = metafile.outputs[`dist/lambda/${basename(folder)}/index.mjs`];
  const files = {
    [NOTICES]: noticesFor(`fleetroll's function ${basename(folder)}`, bundledInto([output])),
    LICENSE: readFileSync(join(root, "LICENSE")),
    [basename(path)]: contents,
  };
  for (const [name, content] of Object.entries(files))
    writeAtomically(join(folder, name), content, { tempBeside: folder });
}
