import { existsSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { UserError } from "../../shared/errors.ts";
import { faultOf } from "./read-text.ts";

/** What lies beside kubeconfigs without being one. */
const COMPANIONS = /^\.|\.(crt|cer|csr|key|pem|token|md|lock)$/i;

export function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

/** Not those of its subfolders. */
export function filesInFolder(folder: string): string[] {
  let names: string[];
  try {
    names = readdirSync(folder);
  } catch (error) {
    throw new UserError(`${folder} ${faultOf(error)}.`);
  }
  const paths = names.filter((name) => !COMPANIONS.test(name)).map((name) => join(folder, name));
  // A broken link stays in, to be reported. A socket or a pipe would block the read.
  const files = paths.filter((path) => !existsSync(path) || statSync(path).isFile()).sort();
  if (files.length === 0) throw new UserError(`${folder} holds no kubeconfig. Subfolders are not read.`, "not-found");
  return files;
}

/** The files that kubectl merges when it is given none. */
export function defaultFiles(env: NodeJS.ProcessEnv): string[] {
  const listed = [...new Set((env.KUBECONFIG ?? "").split(delimiter).filter(Boolean))];
  const candidates = listed.length > 0 ? listed : [join(env.HOME || env.USERPROFILE || homedir(), ".kube", "config")];
  const files = candidates.filter((path) => existsSync(path));
  if (files.length > 0) return files;
  const message =
    listed.length > 0
      ? `No file in KUBECONFIG exists (${listed.join(", ")}). Correct it, or pass --kubeconfig FILE.`
      : `There is no kubeconfig at ${candidates.join()}. Pass --kubeconfig FILE, or set KUBECONFIG.`;
  throw new UserError(message, "not-found");
}
