import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { CONTROL_PLANE, cacheFolder, skips, whatIsMissing } from "./test/support/binaries.ts";
import { loadedByNode } from "./test/support/loaded-by-node.ts";
import { patience } from "./test/support/patience.ts";

// Each test file is in one project. CONTRIBUTING.md says which command runs which.

const REAL = ["test/**/*.real.test.ts"];
/** They repeat on a real control plane what a test of the sandbox, or the simulation, already shows. */
const TWINS = [
  "test/e2e/{cases,examples}/*.real.test.ts",
  "test/e2e/run/{edits,failures,gates,homes,rollback}.real.test.ts",
  "test/e2e/{agent/agent.aws,aws/stack.aws,faults/kills}.real.test.ts",
  "test/shared/distributions/{fleet,refusals,walk}.real.test.ts",
  "test/web/*.real.test.ts",
];
const AWS = ["test/**/*.aws.test.ts", "test/**/*.aws.real.test.ts"];
const SLOW = [
  // They start other programs: the built command, a browser, the node scripts or an emulator of AWS.
  "test/**/*.aws.test.ts",
  "test/{web,e2e/{agent,examples,faults},shared/{os,distributions/scripts},cli/{remote,commands}}/**/*.test.ts",
  "test/cli/{usage,kubeconfig/saved-login,watch/frozen-server}.test.ts",
  "test/runtime/embedded/serve/{commands,dead-letters,http,process}.test.ts",
  "test/{cdk/package,shared/adapters/sqlite/processes,shared/hooks/alertmanager}.test.ts",
  // They wait in real time, derive keys, read huge files, or search many seeds.
  "test/shared/kube/{connections,cache/stalled-watch}.test.ts",
  "test/{cli/backup/*,cli/input/limits,runtime/lambda/pace}.test.ts",
  "test/simulation/{simulation,guards,agents/seeds}.test.ts",
];

const real = !skips("a real control plane (*.real.test.ts)", whatIsMissing(...CONTROL_PLANE));
const moto = !skips("an emulated AWS (*.aws.*)", whatIsMissing("moto_server"));
const skipped = [...(real ? [] : REAL), ...(moto ? [] : AWS)];

/** A file that replaces modules cannot share a process, in which they are loaded once. */
const MOCKING = readdirSync(join(import.meta.dirname, "test"), { recursive: true, encoding: "utf8" })
  .map((name) => `test/${name.replaceAll("\\", "/")}`)
  .filter((file) => file.endsWith(".test.ts") && !file.endsWith(".real.test.ts"))
  .filter((file) => /\bvi\.(mock|doMock|resetModules)\(/.test(readFileSync(join(import.meta.dirname, file), "utf8")));

const common = {
  ...patience,
  setupFiles: ["test/support/isolate.ts"],
  env: { FLEETROLL_TEST_CACHE: cacheFolder() },
  // The default leaves one core idle, which on two cores is half of them.
  maxWorkers: Math.min(availableParallelism() + 1, 8),
};

/** These mostly wait for controllers, so more files than cores can run. Each takes about 1 GB. */
const onControlPlanes = { maxWorkers: Math.min(availableParallelism() + 2, 6), sequence: { groupOrder: 1 } };

/** Files share their processes, since loading the product costs more than most files' tests. */
function project(name: string, include: string[], exclude: string[], settings: object = {}) {
  const files = { include, exclude: [...exclude, ...MOCKING, ...skipped] };
  return { test: { name, ...files, ...common, ...loadedByNode, isolate: false, ...settings } };
}

/** As the build does. */
const scriptsAsText = {
  name: "scripts-as-text",
  transform: (text: string, file: string) =>
    file.endsWith(".sh") ? { code: `export default ${JSON.stringify(text)};`, map: null } : undefined,
};

/** With no earlier run to go by, the order is by size, and a short file that takes long would end alone. */
const LONGEST = /\/(kills\.real|stopping\.real|api-server\.real|walks|kubeadm-kills|simulation)\.test\.ts$/;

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
      project("logic", ["test/**/*.test.ts"], [...SLOW, ...REAL]),
      { plugins: [scriptsAsText], test: { name: "mocking", include: MOCKING, exclude: skipped, ...common } },
      project("slow", SLOW, REAL),
      project("real", REAL, TWINS, onControlPlanes),
      project("twins", TWINS, [], onControlPlanes),
    ],
  },
});
