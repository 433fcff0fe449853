import { existsSync, realpathSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { quoted } from "../../shared/text/wording.ts";
import { type Findings, Unreadable } from "./findings.ts";
import { isFolder, readTextFile } from "./sources.ts";
import { parseTrees, type Tree } from "./tree.ts";

// kustomize has no flag that keeps it off the network. So this follows a kustomization as kustomize would, and finds
// every entry that it would fetch. What cannot be followed with certainty is refused too.

const KUSTOMIZATION_FILES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/** Each entry is a file, a folder or a Git repository. */
const BASES = ["resources", "bases", "components"];
/** The same, or else inline YAML. What they lead to is the configuration of a plugin. */
const PLUGINS = ["generators", "transformers", "validators"];
const GENERATOR_FILES = ["files", "envs", "env"];
const FILES_OF_KUSTOMIZATION = [
  "crds",
  "configurations",
  "openapi.path",
  "patches.path",
  "patchesJson6902.path",
  "patchesStrategicMerge",
  "replacements.path",
  ...GENERATOR_FILES.flatMap((field) => [`configMapGenerator.${field}`, `secretGenerator.${field}`]),
];
/** Of the built-in plugins. Helm and all others stay off without a flag. */
const FILES_OF_PLUGIN = ["path", "paths", "targetFilePath", "replacements.path", ...GENERATOR_FILES];
/** Any other field of a kustomization could write an address into the plugin configurations that it lists. */
const LEAVES_PLUGINS_ALONE = /^(apiversion|kind|metadata|resources|bases|namespace|nameprefix|namesuffix)$/;

const URL_START = /^https?:/i;
/** `gh:` and `_git/` are of kustomize 4. Go turns a dotted capital I into a plain i. */
const REPOSITORY = /^(git::|gh:|[a-z]+:\/\/|[a-z][a-z\d-]*@.*[/:]|g[i\u0130]thub\.com[/:])|(^|\/)_git\//is;
/** Line breaks to kustomize, and not to YAML 1.2. */
const OTHER_LINE_BREAK = /[\u0085\u2028\u2029]/;

const PIPE = "build it yourself and pipe that to -f -";
const UNCERTAIN = "so diff cannot tell whether kustomize would fetch anything";

type Scalar = Extract<Tree, { type: "scalar" }>;

/** As Go matches a key to a field. */
function foldCase(key: string): string {
  return key.toUpperCase().toLowerCase();
}

function itemsOf(tree: Tree): Tree[] {
  return tree.type === "list" ? tree.items.flatMap(itemsOf) : [tree];
}

function valuesOf(tree: Tree, name: string): Tree[] {
  if (tree.type !== "map") return [];
  return [...tree.fields].flatMap(([key, { value, line, replaces }]) => {
    if (foldCase(key) !== foldCase(name)) return [];
    if (replaces !== undefined) throw new Unreadable(`${name} is given twice, ${UNCERTAIN}; remove one`, line);
    return itemsOf(value);
  });
}

function entriesOf(tree: Tree, field: string): Scalar[] {
  const values = field.split(".").reduce((trees, name) => trees.flatMap((each) => valuesOf(each, name)), [tree]);
  return values.filter((value) => value.type === "scalar");
}

function documentsOf(text: string): Tree[] {
  const at = text.search(OTHER_LINE_BREAK);
  if (at >= 0) {
    const line = text.slice(0, at).split("\n").length;
    throw new Unreadable(`this line has a Unicode line separator, ${UNCERTAIN}; remove it`, line);
  }
  return parseTrees(text).flatMap((tree) => {
    if (tree instanceof Unreadable) throw tree;
    return itemsOf(tree);
  });
}

/** Its login and its query may be credentials. */
function describeRemote(field: string, address: string): string {
  const shown = address.replace(/\/\/.*@/s, "//").replace(/\?.*/s, "");
  return `${field}: kustomize would fetch ${quoted(shown)}, and diff contacts no address that the files name; vendor it, such as with kustomize localize, or ${PIPE}`;
}

type Report = (line: number, message: string) => void;

function checkFileEntries(tree: Tree, fields: string[], report: Report): void {
  for (const field of fields) {
    for (const { text, line } of entriesOf(tree, field)) {
      // A generator's file may be given as KEY=PATH.
      const path = field.endsWith("files") && !URL_START.test(text) ? text.slice(text.indexOf("=") + 1) : text;
      if (URL_START.test(path)) report(line, describeRemote(field, path));
    }
  }
}

function checkPlugin(tree: Tree, report: Report): void {
  checkFileEntries(tree, FILES_OF_PLUGIN, report);
  for (const item of valuesOf(tree, "items")) checkPlugin(item, report);
}

function checkInlinePlugins({ text, line }: Scalar, report: Report): void {
  try {
    for (const tree of documentsOf(text)) checkPlugin(tree, (_line, message) => report(line, message));
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    report(line, error.message);
  }
}

interface Listed {
  path: string;
  hasPlugins: boolean;
}

/** Returns the local paths that it lists. */
function checkKustomization(tree: Tree, { path: folder, hasPlugins }: Listed, report: Report): Listed[] {
  checkFileEntries(tree, FILES_OF_KUSTOMIZATION, report);
  for (const [key, { line }] of hasPlugins && tree.type === "map" ? tree.fields : []) {
    if (LEAVES_PLUGINS_ALONE.test(foldCase(key))) continue;
    const remedy = `list finished configurations, or ${PIPE}`;
    report(line, `${quoted(key)} may rewrite a generator or transformer, ${UNCERTAIN}; ${remedy}`);
  }
  const listed: Listed[] = [];
  for (const field of [...BASES, ...PLUGINS]) {
    const isPlugin = PLUGINS.includes(field);
    for (const entry of entriesOf(tree, field)) {
      const { text, line } = entry;
      if (isPlugin && text.includes(":") && !REPOSITORY.test(text)) checkInlinePlugins(entry, report);
      if (URL_START.test(text) || REPOSITORY.test(text)) report(line, describeRemote(field, text));
      else listed.push({ path: resolve(folder, text), hasPlugins: hasPlugins || isPlugin });
    }
  }
  return listed;
}

/** Reports a problem for each entry that kustomize would fetch to build these folders. Other faults are left to it. */
export async function reportRemoteEntries(folders: string[], findings: Findings): Promise<void> {
  const waiting = folders.map((path): Listed => ({ path: resolve(path), hasPlugins: false }));
  const seen = new Set<string>();

  async function inspect(file: string, check: (tree: Tree, report: Report) => void): Promise<void> {
    if (!existsSync(file)) return;
    const name = relative(".", file);
    try {
      if (!statSync(file).isFile()) throw new Unreadable(`is not a regular file, ${UNCERTAIN}; replace it with one`);
      for (const tree of documentsOf(await readTextFile(file)))
        check(tree, (line, message) => findings.problem(`${name}:${line}`, message));
    } catch (error) {
      findings.addError(name, error);
    }
  }

  for (const { path: given, hasPlugins } of waiting) {
    if (!existsSync(given)) continue;
    // To kustomize, ".." leads up from where a link points.
    const path = realpathSync(given);
    if (seen.has(`${hasPlugins} ${path}`)) continue;
    seen.add(`${hasPlugins} ${path}`);
    if (isFolder(path)) {
      for (const name of KUSTOMIZATION_FILES) {
        await inspect(join(path, name), (tree, report) => {
          for (const listed of checkKustomization(tree, { path, hasPlugins }, report)) waiting.push(listed);
        });
      }
    } else if (hasPlugins) await inspect(path, checkPlugin);
  }
}
