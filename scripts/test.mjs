import { spawnSync } from "node:child_process";
import { install, root } from "./install.mjs";

install();
await import("./build.mjs");

const chosen = process.argv.length > 2 ? process.argv.slice(2) : ["--project=logic", "--project=mocking"];
const vitest = ["node_modules/vitest/vitest.mjs", "run", ...chosen];
process.exit(spawnSync(process.execPath, vitest, { cwd: root, stdio: "inherit" }).status ?? 1);
