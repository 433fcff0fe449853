import { spawnSync } from "node:child_process";
import { install, root } from "./install.mjs";

install();
if (!process.env.FLEETROLL_TEST_CLI) await import("./build-cli.mjs");

const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config", "test/e2e/node/vitest.config.ts"];
process.exit(
  spawnSync(process.execPath, [...vitest, ...process.argv.slice(2)], { cwd: root, stdio: "inherit" }).status ?? 1,
);
