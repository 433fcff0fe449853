// Lets Node's own `import` read the source, as the build does: TypeScript without its types, and a shell script as text.
// Vitest's own transform turns every import into a getter, which makes the pipeline's tests take half as long again.
import { readFileSync } from "node:fs";
import { register } from "node:module";
import { fileURLToPath } from "node:url";
import { isMainThread } from "node:worker_threads";
import { transform } from "esbuild";

// Node loads this file a second time, as the hooks, in a thread of their own.
if (isMainThread) register(import.meta.url);

export async function load(url, context, next) {
  const loader = { ts: "ts", sh: "text" }[url.match(/\.(\w+)(\?.*)?$/)?.[1]];
  if (!loader) return next(url, context);
  const sourcefile = fileURLToPath(url);
  const options = { loader, sourcefile, format: "esm", sourcemap: "inline", target: `node${process.versions.node}` };
  return { format: "module", source: (await transform(readFileSync(sourcefile), options)).code, shortCircuit: true };
}
