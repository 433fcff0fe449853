import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { listOf } from "../../shared/text/wording.ts";
import type { Findings } from "./findings.ts";
import { OWN_KIND, type Place, peek } from "./left-out.ts";
import type { Source } from "./sources.ts";
import { fieldOf, type Tree, textOf } from "./tree.ts";

// The files of kustomize, Rancher Fleet and other tools, which lie beside resources without being any.

const FLEET = /^fleet\.ya?ml$/;
/** With one of these, a document is a resource or a piece of one. */
const RESOURCE_FIELDS = ["apiVersion", "kind", "metadata", "spec", "items"];
const FLEET_CHANGES = ["helm", "kustomize", "yaml", "targets", "targetCustomizations", "overrideTargets"];
const LISTS = ["resources", "bases"];
const PATCHES = ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers"];
const TARGETED_KINDS = /\b(Plan|Secret|Cluster|Upgrade)\b|\*/;

export function isKustomization(file: string): boolean {
  return /^(kustomization\.ya?ml|Kustomization)$/.test(basename(file));
}

function itemsOf(tree: Tree, key: string): Tree[] {
  const list = fieldOf(tree, key);
  return list?.type === "list" ? list.items : [];
}

function beside(file: string, path: string): string {
  return isAbsolute(path) ? path : join(dirname(file), path);
}

/** False only where the entry shows that it is for kinds that fleetroll skips, such as a controller's Deployment. */
async function mayChangeResources(entry: Tree, file: string): Promise<boolean> {
  const target = fieldOf(entry, "target");
  const selectors = target ? [target] : itemsOf(entry, "targets").map((each) => fieldOf(each, "select"));
  if (selectors.length > 0) return selectors.some((each) => TARGETED_KINDS.test(textOf(each, "kind") ?? "*"));
  const given = entry.type === "scalar" ? entry.text : (textOf(entry, "patch") ?? textOf(entry, "path") ?? "");
  const patch = given.includes(":") ? given : await peek(beside(file, given));
  return patch === undefined || OWN_KIND.test(patch) || !/^kind:/m.test(patch) || /\bbuiltin\b/.test(patch);
}

/** Gives what it lists. Files that it patches are not what their author means, so they are refused. */
async function kustomization(
  tree: Tree,
  keys: string[],
  file: string,
  read: string[],
  findings: Findings,
): Promise<Place[]> {
  const build = `kubectl kustomize ${dirname(file)}`;
  const changing = itemsOf(tree, "components").length > 0 ? ["components"] : [];
  for (const key of PATCHES) {
    const verdicts = await Promise.all(itemsOf(tree, key).map((entry) => mayChangeResources(entry, file)));
    if (verdicts.includes(true)) changing.push(key);
  }
  const listed = LISTS.flatMap((key) => itemsOf(tree, key)).flatMap((item) =>
    item.type === "scalar" ? item.text : [],
  );
  const paths = listed.map((path) => beside(file, path));
  const place = `${file}:${tree.line}`;
  if (changing.length > 0) {
    const remedy = `pipe ${build} to -f -, or name the files to read as they are, each with its own -f`;
    findings.problem(place, `this Kustomization's ${changing.join(" and ")} would not be applied; ${remedy}`);
    return [];
  }
  const unapplied = keys.filter((key) => ![...RESOURCE_FIELDS, ...LISTS].includes(key));
  const known = new Set([file, ...paths].map((path) => resolve(path)));
  const unlisted = read.filter((path) => dirname(path) === dirname(file) && !known.has(resolve(path)));
  const differences = [
    ...(unapplied.length > 0 ? [`, with its ${listOf(unapplied)}`] : []),
    ...(listed.some((path) => /^[\w.-]+(:\/\/|@)|^github\.com\//.test(path)) ? [", and what it lists by URL"] : []),
    ...(unlisted.length > 0
      ? [`, and read ${listOf(unlisted.map((path) => basename(path)))}, which it does not list`]
      : []),
  ];
  findings.warn(place, `skipped a Kustomization${differences.join("")}; to have it built, pipe ${build} to -f -`);
  return paths.map((path) => ({ path, build }));
}

/**
 * Says what the only document of a file is, if it is another tool's, and gives the places that it refers to. Gives
 * nothing for a document that is to be read as resources. `read` names all the files.
 */
export async function skipCompanion(
  tree: Tree,
  { name: file, named }: Source,
  read: string[],
  findings: Findings,
): Promise<Place[] | undefined> {
  if (tree.type !== "map") return undefined;
  const keys = [...tree.fields.keys()];
  // Flux has a kind of the same name, which is a resource with a spec.
  if (isKustomization(file) && !keys.includes("spec")) return kustomization(tree, keys, file, read, findings);
  if (named || keys.some((key) => RESOURCE_FIELDS.includes(key))) return undefined;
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
