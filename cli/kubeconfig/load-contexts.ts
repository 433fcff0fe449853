import { existsSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { UserError } from "../../shared/errors.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { listOf } from "../../shared/text/wording.ts";
import { describeFileError, type Entry, type Kubeconfig, mergeKubeconfigs, readKubeconfig } from "./kubeconfig-file.ts";
import { contextSchema, toCredential } from "./to-credential.ts";

export interface ContextSelection {
  /** A file, or a folder of files that are each read on their own. */
  kubeconfig?: string;
  contexts: string[];
  allContexts: boolean;
  env: NodeJS.ProcessEnv;
}

export interface LoadedContext {
  context: string;
  /** The file that defines the context. */
  file: string;
  credential: Credential;
}

export interface LoadedContexts {
  contexts: LoadedContext[];
  /** Files and contexts that were asked for and could not be loaded. */
  problems: string[];
}

/** Runs no command and calls no server. Throws a `UserError` when no context at all can be loaded. */
export async function loadContexts(selection: ContextSelection): Promise<LoadedContexts> {
  // An unset variable in a script must not select whichever cluster happens to be current.
  if (selection.kubeconfig === "")
    throw new UserError("--kubeconfig is empty. Name a file or a folder, or leave it out.");
  const contexts: LoadedContext[] = [];
  const problems: string[] = [];
  async function attempt(work: () => Promise<unknown>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      problems.push(error.message);
    }
  }

  const { kubeconfig } = selection;
  const configs: Kubeconfig[] = [];
  if (kubeconfig && isFolder(kubeconfig)) {
    for (const file of filesInFolder(kubeconfig)) await attempt(async () => configs.push(await readKubeconfig(file)));
  } else {
    // One broken file fails them all here: without it, a name could lead to another cluster.
    const files = kubeconfig ? [kubeconfig] : defaultFiles(selection.env);
    configs.push(mergeKubeconfigs(await Promise.all(files.map(readKubeconfig))));
  }

  for (const config of configs) {
    await attempt(async () => {
      for (const entry of selectContexts(config, selection))
        await attempt(async () => contexts.push(await load(entry, config)));
    });
  }
  const known = [...new Set(configs.flatMap((config) => [...config.contexts.keys()]))];
  for (const name of new Set(selection.contexts)) {
    if (!known.includes(name))
      problems.push(`${kubeconfig ?? configs[0]?.source}: ${describeUnknown("context", name, known)}`);
  }
  if (contexts.length === 0) throw new UserError(problems.join("\n"));
  return { contexts, problems };
}

function selectContexts({ source, current, contexts }: Kubeconfig, selection: ContextSelection): Entry[] {
  if (selection.contexts.length > 0 && !selection.allContexts) {
    return [...new Set(selection.contexts)].flatMap((name) => contexts.get(name) ?? []);
  }
  const names = [...contexts.keys()];
  if (names.length === 0) throw new UserError(`${source}: there is no context in it. Check that it is a kubeconfig.`);
  if (selection.allContexts) return [...contexts.values()];
  if (current) {
    const entry = contexts.get(current.name);
    if (!entry) throw new UserError(`${current.place}: ${describeUnknown("context", current.name, names)}`);
    return [entry];
  }
  // People unset the current context of their own kubeconfig so that no command reaches a cluster by accident.
  if (names.length === 1 && selection.kubeconfig) return [...contexts.values()];
  const remedy = `Pass --all-contexts, or --context with one of: ${quoted(names)}.`;
  throw new UserError(`${source}: no current-context is set. ${remedy}`);
}

async function load(entry: Entry, config: Kubeconfig): Promise<LoadedContext> {
  function lookUp(field: "cluster" | "user", name: string): Entry {
    const entries = config[`${field}s`];
    const found = entries.get(name);
    if (!found) throw new UserError(`${entry.placeOf(field)}: ${describeUnknown(field, name, [...entries.keys()])}`);
    return found;
  }
  try {
    const { cluster, user } = entry.parse(contextSchema);
    const credential = await toCredential(lookUp("cluster", cluster), user ? lookUp("user", user) : undefined);
    return { context: entry.name, file: entry.file, credential };
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${error.message} (context ${quoted([entry.name])})`) : error;
  }
}

function describeUnknown(kind: string, name: string, known: string[]): string {
  const missing = `there is no ${kind} named ${quoted([name])}.`;
  const likely = nearest(name, known);
  if (likely !== undefined) return `${missing} Did you mean ${quoted([likely])}?`;
  return known.length > 0 ? `${missing} Choose among ${quoted(known)}.` : `${missing} Add it.`;
}

function quoted(names: string[]): string {
  const inQuotes = names.map((name) => JSON.stringify(name));
  return listOf(inQuotes, 8);
}

/** Files that are commonly found beside kubeconfigs. */
const NOT_KUBECONFIGS = /^\.|\.(crt|cer|csr|key|pem|token|md|lock)$/i;

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

/** Subfolders are not searched. */
function filesInFolder(folder: string): string[] {
  let names: string[];
  try {
    names = readdirSync(folder);
  } catch (error) {
    throw new UserError(`${folder} ${describeFileError(error)}.`);
  }
  const paths = names.filter((name) => !NOT_KUBECONFIGS.test(name)).map((name) => join(folder, name));
  // A broken symbolic link is kept, so that it is reported. A socket or a pipe would block the read.
  const files = paths.filter((path) => !existsSync(path) || statSync(path).isFile()).sort();
  if (files.length === 0) throw new UserError(`${folder} holds no kubeconfig. Subfolders are not read.`, "not-found");
  return files;
}

/** The files that kubectl merges when it is given none. */
function defaultFiles(env: NodeJS.ProcessEnv): string[] {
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

function toDnsName(text: string): string {
  const parts = text
    .toLowerCase()
    .replaceAll(/[^a-z0-9.]+/g, "-")
    .slice(-63)
    .split(".");
  return parts
    .map((part) => part.replace(/^-+|(?<!-)-+$/g, ""))
    .filter(Boolean)
    .join(".");
}

/** The context's name, or the file's name if the context is `default`, as in every k3s and RKE2 kubeconfig. */
export function clusterNameOf({ context, file }: Pick<LoadedContext, "context" | "file">): string {
  const own = toDnsName(context);
  if (own !== "" && own !== "default") return own;
  return toDnsName(basename(file).replace(/(\.(ya?ml|json|conf|config|kubeconfig))+$/i, "")) || "default";
}
