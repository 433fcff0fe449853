import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { describeWanted, isWantedVersion } from "./versions.ts";

export const CONTROL_PLANE = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/** What each folder of ~/.cache/fleetroll is made from, and the programs that it then has. */
const CACHED = {
  k8s: { packages: "kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4", has: [...CONTROL_PLANE, "etcdctl"] },
  moto: { packages: "python=3.12 moto=5.1 flask flask-cors", has: ["moto_server"] },
  shellcheck: { packages: "shellcheck=0.11", has: ["shellcheck"] },
  kustomize: { packages: "kustomize=5.8", has: ["kustomize"] },
};

const found = new Map<string, string | undefined>();

/** Tests have a throwaway HOME, so vitest.config.ts hands them the real folder in FLEETROLL_TEST_CACHE. */
export function cacheFolder(): string {
  return process.env.FLEETROLL_TEST_CACHE ?? join(homedir(), ".cache/fleetroll");
}

function folders(list = ""): string[] {
  return list
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder));
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** One in FLEETROLL_TEST_BIN is taken as it is, to try another version. One in PATH must be a version that is wanted. */
export function findBinary(name: string): string | undefined {
  const { FLEETROLL_TEST_BIN, PATH } = process.env;
  const cached = Object.entries(CACHED).filter(([, { has }]) => has.includes(name));
  const own = [...folders(FLEETROLL_TEST_BIN), ...cached.map(([folder]) => join(cacheFolder(), folder, "bin"))];
  const programsIn = (places: string[]) => places.map((folder) => join(folder, name)).filter(isProgram);
  const key = JSON.stringify([name, own, PATH]);
  if (!found.has(key)) {
    found.set(key, programsIn(own)[0] ?? programsIn(folders(PATH)).find((file) => isWantedVersion(name, file)));
  }
  return found.get(key);
}

/** Which of these programs are not found, and how to get them. Nothing, if all are there. */
export function whatIsMissing(...programs: string[]): string | undefined {
  const missing = programs.filter((name) => !findBinary(name));
  if (missing.length === 0) return undefined;
  const commands = Object.entries(CACHED)
    .filter(([, { has }]) => has.some((name) => missing.includes(name)))
    .map(([name, { packages }]) => `micromamba create -y -p ~/.cache/fleetroll/${name} -c conda-forge ${packages}`);
  const remedy = commands.length > 0 ? `Run: ${commands.join("; ")}` : ".ci/run installs them on Debian.";
  return `${missing.map(describeWanted).join(", ")} cannot be found. ${remedy}`;
}

export function needBinary(name: string): string {
  const file = findBinary(name);
  if (!file) throw new Error(whatIsMissing(name));
  return file;
}

/** For `describe.skipIf`: true if there is a reason. With FLEETROLL_TEST_ALL, as in .ci/, that is an error. */
export function skips(tests: string, reason: string | undefined): boolean {
  if (reason === undefined) return false;
  if (process.env.FLEETROLL_TEST_ALL) throw new Error(`The tests of ${tests} must run, but ${reason}`);
  console.warn(`Skipping the tests of ${tests}: ${reason}\n`);
  return true;
}
