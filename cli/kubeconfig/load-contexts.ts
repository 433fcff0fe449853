import { existsSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { UserError } from "../../shared/errors.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { listOf } from "../../shared/text/wording.ts";
import { type Entry, faultOf, type Kubeconfig, mergeKubeconfigs, readKubeconfig } from "./kubeconfig-file.ts";
import { contextSchema, toCredential } from "./to-credential.ts";

export interface ContextChoice {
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
export async function loadContexts(choice: ContextChoice): Promise<LoadedContexts> {
  // An unset variable in a script must not fall back on whichever cluster is the current one.
  if (choice.kubeconfig === "") throw new UserError("--kubeconfig is empty. Name a file or a folder, or leave it out.");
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

  const { kubeconfig } = choice;
  const configs: Kubeconfig[] = [];
  if (kubeconfig && isFolder(kubeconfig)) {
    for (const file of filesInFolder(kubeconfig)) await attempt(async () => configs.push(await readKubeconfig(file)));
  } else {
    // One broken file fails them all here: without it, a name could lead to another cluster.
    const files = kubeconfig ? [kubeconfig] : defaultFiles(choice.env);
    configs.push(mergeKubeconfigs(await Promise.all(files.map(readKubeconfig))));
  }

  for (const config of configs) {
    await attempt(async () => {
      for (const entry of chosenIn(config, choice)) await attempt(async () => contexts.push(await load(entry, config)));
    });
  }
  const known = [...new Set(configs.flatMap((config) => [...config.contexts.keys()]))];
  for (const name of new Set(choice.contexts)) {
    if (!known.includes(name)) problems.push(`${kubeconfig ?? configs[0]?.source}: ${unknown("context", name, known)}`);
  }
  if (contexts.length === 0) throw new UserError(problems.join("\n"));
  return { contexts, problems };
}

function chosenIn({ source, current, contexts }: Kubeconfig, choice: ContextChoice): Entry[] {
  if (choice.contexts.length > 0 && !choice.allContexts) {
    return [...new Set(choice.contexts)].flatMap((name) => contexts.get(name) ?? []);
  }
  const names = [...contexts.keys()];
  if (names.length === 0) throw new UserError(`${source}: there is no context in it. Check that it is a kubeconfig.`);
  if (choice.allContexts) return [...contexts.values()];
  if (current) {
    const entry = contexts.get(current.name);
    if (!entry) throw new UserError(`${current.place}: ${unknown("context", current.name, names)}`);
    return [entry];
  }
  // People unset the current context of their own kubeconfig so that no command reaches a cluster by accident.
  if (names.length === 1 && choice.kubeconfig) return [...contexts.values()];
  const remedy = `Pass --all-contexts, or --context with one of: ${quoted(names)}.`;
  throw new UserError(`${source}: no current-context is set. ${remedy}`);
}

async function load(entry: Entry, config: Kubeconfig): Promise<LoadedContext> {
  function referred(field: "cluster" | "user", name: string): Entry {
    const entries = config[`${field}s`];
    const found = entries.get(name);
    if (!found) throw new UserError(`${entry.placeOf(field)}: ${unknown(field, name, [...entries.keys()])}`);
    return found;
  }
  try {
    const { cluster, user } = entry.parse(contextSchema);
    const credential = await toCredential(referred("cluster", cluster), user ? referred("user", user) : undefined);
    return { context: entry.name, file: entry.file, credential };
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${error.message} (context ${quoted([entry.name])})`) : error;
  }
}

function unknown(kind: string, name: string, known: string[]): string {
  const missing = `there is no ${kind} named ${quoted([name])}.`;
  const likely = nearest(name, known);
  if (likely !== undefined) return `${missing} Did you mean ${quoted([likely])}?`;
  return known.length > 0 ? `${missing} Choose among ${quoted(known)}.` : `${missing} Add it.`;
}

function quoted(names: string[]): string {
  return listOf(
    names.map((name) => JSON.stringify(name)),
    8,
  );
}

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

function asName(text: string): string {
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

/** The context's name. Every k3s and RKE2 kubeconfig calls its context `default`, so then the file's. */
export function clusterNameOf({ context, file }: Pick<LoadedContext, "context" | "file">): string {
  const own = asName(context);
  if (own !== "" && own !== "default") return own;
  return asName(basename(file).replace(/(\.(ya?ml|json|conf|config|kubeconfig))+$/i, "")) || "default";
}
