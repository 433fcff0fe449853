import { join } from "node:path";
import { build, runnerImport } from "vite";
import { root } from "./install.mjs";
import { NOTICES, noticesFor } from "./notices.mjs";

const notices = {
  name: "notices",
  generateBundle(_options, bundle) {
    const files = Object.values(bundle).flatMap((part) => part.moduleIds ?? part.originalFileNames);
    this.emitFile({ type: "asset", fileName: NOTICES, source: noticesFor("fleetroll's dashboard", files) });
  },
};

// The schemas import the distributions, and so their node scripts, which are of no use here.
const table = await runnerImport(join(root, "shared/model/api/operations.ts"), { assetsInclude: ["**/*.sh"] });
const { OPERATIONS } = table.module;
const routes = Object.entries(OPERATIONS).map(([name, { method, path, role }]) => [name, { method, path, role }]);

await build({
  define: { ROUTES: JSON.stringify(Object.fromEntries(routes)) },
  configFile: false,
  root: join(root, "web"),
  base: "./",
  plugins: [notices],
  logLevel: "warn",
  build: {
    outDir: join(root, "dist/web"),
    emptyOutDir: true,
    // The Content-Security-Policy allows nothing inline.
    assetsInlineLimit: 0,
    modulePreload: false,
    // The first that have light-dark(), and generated content that a screen reader can skip.
    target: ["chrome123", "firefox128", "safari17.5"],
  },
});
