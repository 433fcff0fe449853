import { defineConfig } from "vitest/config";
import { loadedByNode } from "../../support/loaded-by-node.ts";
import { requireTools } from "./tools.ts";

try {
  requireTools();
} catch (error) {
  console.error(error.message);
  process.exit(1);
}

export default defineConfig({
  test: {
    include: ["test/e2e/node/*.node.ts"],
    ...loadedByNode,
    // Each test begins where the last one ended.
    bail: 1,
    reporters: ["verbose"],
    disableConsoleIntercept: true,
    testTimeout: 70 * 60_000,
    hookTimeout: 5 * 60_000,
  },
});
