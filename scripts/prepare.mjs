import { execSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { installLocked, root } from "./install.mjs";

/** The largest of the tools that only test or deploy. */
const NOT_FOR_BUILDING = /cdk|^(constructs|@biomejs\/biome|knip|playwright-core|vitest)$/;

/** Gives `target` the locked dependencies, and those of the development tools that are `wanted`. */
function installInto(target, wanted) {
  const folder = fs.mkdtempSync(join(target, ".install-"));
  const { peerDependencies: _peers, ...manifest } = JSON.parse(fs.readFileSync(join(root, "package.json"), "utf8"));
  const devDependencies = Object.fromEntries(Object.entries(manifest.devDependencies).filter(([name]) => wanted(name)));
  fs.writeFileSync(join(folder, "package.json"), JSON.stringify({ ...manifest, devDependencies }));
  fs.copyFileSync(join(root, "package-lock.json"), join(folder, "package-lock.json"));
  installLocked(folder);
  // With that file, install.mjs would assume that every dependency is installed.
  fs.rmSync(join(folder, "node_modules", ".package-lock.json"));
  fs.rmSync(join(target, "node_modules"), { recursive: true, force: true });
  fs.renameSync(join(folder, "node_modules"), join(target, "node_modules"));
  fs.rmSync(folder, { recursive: true });
}

/**
 * For a global install from git, npm 11 prepares its temporary clone with `npm install --global`. That puts a link to
 * the clone in place of the folder that it is filling, and the command would be gone with the clone.
 */
function undoLinkToClone() {
  if (!process.env._PACOTE_NO_PREPARE_ || process.env.npm_config_global !== "true") return;
  const place = join(execSync("npm root --global", { encoding: "utf8" }).trim(), "fleetroll");
  if (!fs.existsSync(place) || fs.realpathSync(place) !== fs.realpathSync(root)) return;
  fs.unlinkSync(place);
  fs.mkdirSync(place);
  installInto(place, () => false);
}

undoLinkToClone();
// The build's tools are missing in that temporary clone, and for `npm pack` in a fresh one.
if (!fs.existsSync(join(root, "node_modules", "esbuild"))) installInto(root, (name) => !NOT_FOR_BUILDING.test(name));
await import("./build.mjs");
