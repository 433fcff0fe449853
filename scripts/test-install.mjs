import { spawnSync } from "node:child_process";
import { install, root } from "./install.mjs";

install();

const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config", "test/e2e/install/vitest.config.ts"];
const args = [...vitest, ...process.argv.slice(2)];
process.exit(spawnSync(process.execPath, args, { cwd: root, stdio: "inherit" }).status ?? 1);
