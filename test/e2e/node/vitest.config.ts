import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { loadedByNode } from "../../support/loaded-by-node.ts";
import { requireTools } from "./tools.ts";

try {
  requireTools();
} catch (error) {
  console.error(error.message);
  process.exit(1);
}

class ByName extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return files.toSorted((a, b) => a.moduleId.localeCompare(b.moduleId));
  }
}

export default defineConfig({
  test: {
    include: ["test/e2e/node/*.node.ts"],
    ...loadedByNode,
    globalSetup: ["test/e2e/node/start-cluster.ts"],
    fileParallelism: false,
    sequence: { sequencer: ByName },
    // Each test begins where the last one ended.
    bail: 1,
    reporters: ["verbose"],
    disableConsoleIntercept: true,
    testTimeout: 70 * 60_000,
    hookTimeout: 5 * 60_000,
  },
});
