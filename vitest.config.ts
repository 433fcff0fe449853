import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { CONTROL_PLANE, cacheFolder, skips, whatIsMissing } from "./test/support/binaries.ts";
import { patience } from "./test/support/patience.ts";

const REAL_TESTS = "test/**/*.real.test.ts";
const AWS_TESTS = ["test/**/*.aws.test.ts", "test/**/*.aws.real.test.ts"];
/** The pipeline on simulated clusters and simulated time: much CPU, and no socket or process. */
const LOGIC_TESTS = [
  "test/{sandbox,simulation,runtime/lambda,e2e/pipeline,shared/engine}/**/*.test.ts",
  "test/functions/!(agent|notify)/**/*.test.ts",
  "test/shared/distributions/*.test.ts",
];
const real = !skips("a real control plane (*.real.test.ts)", whatIsMissing(...CONTROL_PLANE));
const moto = !skips("an emulated AWS (*.aws.*)", whatIsMissing("moto_server"));

const skipped = moto ? [] : AWS_TESTS;

/** A file that replaces modules cannot share a process, in which they are loaded once. */
const mocking = readdirSync(join(import.meta.dirname, "test"), { recursive: true, encoding: "utf8" })
  .map((name) => `test/${name.replaceAll("\\", "/")}`)
  .filter((file) => file.endsWith(".test.ts") && !file.endsWith(".real.test.ts"))
  .filter((file) => /\bvi\.(mock|doMock|resetModules)\(/.test(readFileSync(join(import.meta.dirname, file), "utf8")));

const common = {
  ...patience,
  setupFiles: ["test/support/isolate.ts"],
  env: { FLEETROLL_TEST_CACHE: cacheFolder() },
};

const fast = {
  ...common,
  // The default leaves one core idle, which on two cores is half of them.
  maxWorkers: Math.min(availableParallelism() + 1, 8),
  sequence: { groupOrder: 0 },
};

/** As the build does. */
const scriptsAsText = {
  name: "scripts-as-text",
  transform: (text: string, file: string) =>
    file.endsWith(".sh") ? { code: `export default ${JSON.stringify(text)};`, map: null } : undefined,
};

/** Vitest's transform makes every call across modules slower. Node 24 runs TypeScript without it. */
const untransformed = {
  experimental: { viteModuleRunner: false, nodeLoader: false },
  execArgv: ["--import", new URL("test/support/load-source.mjs", import.meta.url).href],
};

/** Loading the product, and compiling what is hot in it, costs more than most files' tests. */
function sharingProcesses(name: string, include: string[], exclude: string[], settings: object = {}) {
  return {
    plugins: [scriptsAsText],
    test: { ...fast, name, include, exclude: [REAL_TESTS, ...mocking, ...exclude], isolate: false, ...untransformed, ...settings },
  };
}

/** With no earlier run to go by, the order is by size, and a short file that takes long would end alone. */
const LONGEST =
  /\/(faults\/kills\.real|pipeline\/faults|distributions\/walks|scripts\/kubeadm-kills|simulation\/(simulation|guards))\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONGEST.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      sharingProcesses("fast", ["test/**/*.test.ts"], [...LOGIC_TESTS, ...AWS_TESTS]),
      sharingProcesses("aws", moto ? AWS_TESTS : [], []),
      sharingProcesses("logic", LOGIC_TESTS, AWS_TESTS, { ...untransformed }),
      { plugins: [scriptsAsText], test: { ...fast, name: "mocking", include: mocking, exclude: skipped } },
      {
        plugins: [scriptsAsText],
        test: {
          ...common,
          name: "real",
          include: real ? [REAL_TESTS] : [],
          exclude: skipped,
          isolate: false,
          // These mostly wait for controllers, so more files than cores can run; each takes about 1 GB.
          maxWorkers: Math.min(availableParallelism() + 2, 6),
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
