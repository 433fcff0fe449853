import { lstatSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { errorCode } from "../../shared/errors.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import { listOf } from "../../shared/text/wording.ts";
import { type Findings, Unreadable } from "./findings.ts";
import { classify, KINDS } from "./parse-resource.ts";
import { listFolder, readTextFile, type Source } from "./sources.ts";
import { getField, getText, parseTrees, type Tree } from "./tree.ts";

// `-f FOLDER` reads neither subfolders, without `-R`, nor the files of kustomize and Rancher Fleet. This tells the user what that
// leaves out, and refuses the cases in which the result would not be what they meant.

/** `-f .` may name a whole repository. */
const MAX_ENTRIES = 2000;
const KIND_NAMES = KINDS.map(({ kind }) => kind).join("|");
const OWN_KIND = new RegExp(`\\bkind["']?\\s*:\\s*["']?(?:(${KIND_NAMES})\\b|ENC\\[)`);

/** A subfolder, or what a kustomization lists. */
export interface UnreadPath {
  path: string;
  /** The folder of the kustomization that lists it. */
  kustomization?: string;
}

interface UnreadResource {
  kind: string;
  title: string;
  file: string;
}

/** The user did not ask for these files, so one that cannot be read is no error. */
async function ignoreUnreadable<T>(read: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof Unreadable || errorCode(error) !== "") return undefined;
    throw error;
  }
}

/** Skips a pipe, which might never end. */
function readIfFile(file: string): Promise<string | undefined> {
  return ignoreUnreadable(async () => (statSync(file).isFile() ? await readTextFile(file) : undefined));
}

function resourcesInTree(tree: Tree, file: string): UnreadResource[] {
  const type = classify(tree);
  if (type.is === "list") return type.items.flatMap((item) => resourcesInTree(item, file));
  if (type.is === "left-out") return [{ kind: "", title: "an encrypted or mistyped document", file }];
  if (type.is !== "resource") return [];
  const name = getText(getField(tree, "metadata"), "name") ?? "";
  return [{ kind: type.kind, title: isDnsSubdomain(name) ? `${type.kind} ${name}` : type.kind, file }];
}

async function resourcesInFile(file: string): Promise<UnreadResource[]> {
  const text = (await readIfFile(file)) ?? "";
  if (!OWN_KIND.test(text)) return [];
  const broken = { kind: "", title: "a document that is not valid YAML", file };
  const trees = await ignoreUnreadable(() => parseTrees(text));
  return trees?.flatMap((tree) => (tree instanceof Unreadable ? broken : resourcesInTree(tree, file))) ?? [broken];
}

/** Searches breadth first. `seen` has real paths, so that symbolic links cannot cause a loop. */
async function search(start: string, seen: Set<string>): Promise<{ unread: UnreadResource[]; complete: boolean }> {
  const unread: UnreadResource[] = [];
  const waiting = [start];
  let complete = true;
  for (const [index, path] of waiting.entries()) {
    if (index === MAX_ENTRIES) return { unread, complete: false };
    const real = await ignoreUnreadable(() => realpathSync(path));
    if (real === undefined || seen.has(real)) continue;
    seen.add(real);
    if (statSync(real).isDirectory()) {
      const entries = await ignoreUnreadable(() => listFolder(path));
      complete &&= entries !== undefined;
      waiting.push(...[...(entries?.files ?? []), ...(entries?.folders ?? [])].slice(0, MAX_ENTRIES));
    } else unread.push(...(await resourcesInFile(path)));
  }
  return { unread, complete };
}

function explainUnread({ path, kustomization }: UnreadPath): string {
  if (kustomization) return `-f does not follow a kustomization's resources; give -k ${kustomization} instead`;
  if (lstatSync(path).isSymbolicLink()) return `a link to a folder is not followed; add -R -f ${path}`;
  return "a subfolder is not read; add -R";
}

/**
 * Warns of each path with resources that were not read. Leaving out the only Upgrade is an error: `run` would
 * generate another, without its stages and freezes, and `apply` would store Plans that do nothing.
 */
export async function reportUnreadResources(
  unreadPaths: UnreadPath[],
  read: { files: string[]; hasUpgrade: boolean },
  findings: Findings,
): Promise<void> {
  if (unreadPaths.length === 0) return;
  const seen = new Set<string>();
  for (const file of read.files) seen.add((await ignoreUnreadable(() => realpathSync(file))) ?? resolve(file));
  for (const unreadPath of unreadPaths) {
    const { path } = unreadPath;
    const { unread, complete } = await search(path, seen);
    const upgrades = unread.filter(({ kind }) => kind === "Upgrade");
    const listed = [...new Set([...upgrades, ...unread])];
    if (listed.length === 0) {
      if (!complete) findings.leaveOut(path, `skipped this folder, because ${explainUnread(unreadPath)}`);
      continue;
    }
    const what = listOf(listed.map(({ title, file }) => (file === path ? title : `${title} in ${file}`)));
    const message = `left out ${what}, because ${explainUnread(unreadPath)}`;
    if (read.hasUpgrade || upgrades.length === 0) findings.leaveOut(path, message);
    else findings.problem(path, `${message}, or name only the files to read, each with its own -f`);
  }
}

const FLEET = /^fleet\.ya?ml$/;
/** With one of these, a document is a resource or a piece of one. */
const RESOURCE_FIELDS = ["apiVersion", "kind", "metadata", "spec", "items", "sops"];
const FLEET_CHANGES = ["helm", "kustomize", "yaml", "targets", "targetCustomizations", "overrideTargets"];
const LISTS = ["resources", "bases"];
const GENERATORS = ["secretGenerator", "generators", "helmCharts"];
const PATCHES = ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers"];
const TARGETED_KINDS = new RegExp(`\\b(${KIND_NAMES})\\b|\\*`);

export function isKustomization(file: string): boolean {
  return /^(kustomization\.ya?ml|Kustomization)$/.test(basename(file));
}

function getList(tree: Tree, key: string): Tree[] {
  const list = getField(tree, key);
  return list?.type === "list" ? list.items : [];
}

function resolveFrom(file: string, path: string): string {
  return isAbsolute(path) ? path : join(dirname(file), path);
}

/** False only where the entry shows that it is for kinds that fleetroll skips, such as a controller's Deployment. */
async function mayChangeResources(entry: Tree, file: string): Promise<boolean> {
  const target = getField(entry, "target");
  const selectors = target ? [target] : getList(entry, "targets").map((each) => getField(each, "select"));
  if (selectors.length > 0) return selectors.some((each) => TARGETED_KINDS.test(getText(each, "kind") ?? "*"));
  const given = entry.type === "scalar" ? entry.text : (getText(entry, "patch") ?? getText(entry, "path") ?? "");
  const patch = given.includes(":") ? given : await readIfFile(resolveFrom(file, given));
  return patch === undefined || OWN_KIND.test(patch) || !/^kind:/m.test(patch) || /\bbuiltin\b/.test(patch);
}

/** Returns the paths that it lists. Patches are refused, since the unpatched files are not what the author means. */
async function checkKustomization(
  tree: Tree,
  keys: string[],
  file: string,
  read: string[],
  findings: Findings,
): Promise<UnreadPath[]> {
  const folder = dirname(file);
  const changing = getList(tree, "components").length > 0 ? ["components"] : [];
  for (const key of PATCHES) {
    const verdicts = await Promise.all(getList(tree, key).map((entry) => mayChangeResources(entry, file)));
    if (verdicts.includes(true)) changing.push(key);
  }
  const listed = LISTS.flatMap((key) => getList(tree, key)).flatMap((item) =>
    item.type === "scalar" ? item.text : [],
  );
  const paths = listed.map((path) => resolveFrom(file, path));
  const location = `${file}:${tree.line}`;
  if (changing.length > 0) {
    const remedy = `give -k ${folder} instead, or name the files to read as they are, each with its own -f`;
    findings.problem(location, `this Kustomization's ${changing.join(" and ")} would not be applied; ${remedy}`);
    return [];
  }
  const unapplied = keys.filter((key) => ![...RESOURCE_FIELDS, ...LISTS].includes(key));
  const known = new Set([file, ...paths].map((path) => resolve(path)));
  const unlisted = read.filter((path) => dirname(path) === dirname(file) && !known.has(resolve(path)));
  const listsUrls = listed.some((path) => /^[\w.-]+(:\/\/|@)|^github\.com\//.test(path));
  const differences = [
    ...(unapplied.length > 0 ? [`, with its ${listOf(unapplied)}`] : []),
    ...(listsUrls ? [", and what it lists by URL"] : []),
    ...(unlisted.length > 0
      ? [`, and read ${listOf(unlisted.map((path) => basename(path)))}, which it does not list`]
      : []),
  ];
  const message = `skipped a Kustomization${differences.join("")}; to have it built, give -k ${folder} instead`;
  if (listsUrls || keys.some((key) => GENERATORS.includes(key))) findings.leaveOut(location, message);
  else findings.warn(location, message);
  return paths.map((path) => ({ path, kustomization: folder }));
}

/**
 * If a file's only document belongs to another tool, warns and returns the paths that it refers to. Returns nothing
 * for a document that should be read as resources. `read` lists all the files of this command.
 */
export async function skipOtherToolsFile(
  tree: Tree,
  { name: file, origin }: Source,
  read: string[],
  findings: Findings,
): Promise<UnreadPath[] | undefined> {
  if (tree.type !== "map" || origin === "built") return undefined;
  const keys = [...tree.fields.keys()];
  // Flux has a kind of the same name, which is a resource with a spec.
  if (isKustomization(file) && !keys.includes("spec")) return checkKustomization(tree, keys, file, read, findings);
  if (origin === "named" || keys.some((key) => RESOURCE_FIELDS.includes(key))) return undefined;
  const changes = keys.filter((key) => FLEET_CHANGES.includes(key));
  const unapplied = changes.length > 0 ? `; the files beside it are read without its ${changes.join(" and ")}` : "";
  findings.warn(
    `${file}:${tree.line}`,
    FLEET.test(basename(file))
      ? `skipped the options of a Rancher Fleet bundle${unapplied}`
      : "skipped this file, which has no apiVersion and no kind",
  );
  return [];
}
