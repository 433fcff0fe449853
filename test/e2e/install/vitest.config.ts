import { defineConfig } from "vitest/config";
import { CONTROL_PLANE, needBinary } from "../../support/binaries.ts";
import { loadedByNode } from "../../support/loaded-by-node.ts";
import { patience } from "../../support/patience.ts";

for (const program of CONTROL_PLANE) needBinary(program);

// Unlike the other tests these keep the user's HOME, since npm needs its registry and cache. fleetroll never gets it.
export default defineConfig({
  test: {
    include: ["test/e2e/install/*.check.ts"],
    reporters: ["verbose"],
    ...loadedByNode,
    ...patience,
  },
});
