import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { root } from "./install.mjs";

/** Imports a source file by way of a bundle, since Node 20 cannot run TypeScript. Node scripts load as empty. */
export async function importTypeScript(path) {
  const outfile = join(root, ".cache", `${path.replaceAll("/", "-")}-${process.pid}.mjs`);
  await build({
    absWorkingDir: root,
    entryPoints: [path],
    outfile,
    bundle: true,
    loader: { ".sh": "empty" },
    packages: "external",
    format: "esm",
    platform: "node",
    logLevel: "warning",
  });
  return await import(pathToFileURL(outfile).href).finally(() => rmSync(outfile));
}
