import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { install, root } from "./install.mjs";

install();
if (!process.env.FLEETROLL_TEST_CLI) await import("./build.mjs");

// Node 20 cannot run TypeScript. The bundle lies two folders deep, as test/support does, so relative paths hold.
const { build } = await import("esbuild");
const outfile = join(root, ".cache/bench/main.mjs");
await build({
  entryPoints: [join(root, "bench/main.ts")],
  outfile,
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
  logLevel: "warning",
});

process.chdir(root);
await import(pathToFileURL(outfile).href);
