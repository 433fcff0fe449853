import { realpathSync, statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { errorCode } from "../../shared/errors.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import { listOf } from "../../shared/text/wording.ts";
import { decode } from "./decode.ts";
import { type Findings, Unreadable } from "./findings.ts";
import { identify } from "./kinds.ts";
import { entriesOf, readFile } from "./sources.ts";
import { survey } from "./survey.ts";
import { fieldOf, parseTree, type Tree, textOf } from "./tree.ts";

// Looks into what lies beside the files that were read, to say what of fleetroll's is there.

/** `-f .` may name a whole repository. */
const MAX_ENTRIES = 2000;
export const OWN_KIND = /\bkind["']?\s*:\s*["']?(Plan|Secret|Cluster|Upgrade)\b/;

/** A subfolder, or what a kustomization lists. */
export interface Place {
  path: string;
  /** The command that builds the kustomization which lists it. */
  build?: string;
}

interface Unread {
  kind: string;
  title: string;
  file: string;
}

/** Nothing, if it cannot be read: nobody has asked for it to be. */
async function quietly<T>(look: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await look();
  } catch (error) {
    if (error instanceof Unreadable || errorCode(error) !== "") return undefined;
    throw error;
  }
}

/** Never of a pipe, which might not end. */
export function peek(file: string): Promise<string | undefined> {
  return quietly(async () => (statSync(file).isFile() ? decode(await readFile(file)).text : undefined));
}

function unreadIn(tree: Tree, file: string): Unread[] {
  const identity = identify(tree);
  if (identity.is === "list") return identity.items.flatMap((item) => unreadIn(item, file));
  if (identity.is !== "resource") return [];
  const name = textOf(fieldOf(tree, "metadata"), "name") ?? "";
  return [{ kind: identity.kind, title: isDnsSubdomain(name) ? `${identity.kind} ${name}` : identity.kind, file }];
}

async function unreadInFile(file: string): Promise<Unread[]> {
  const documents = await quietly(async () => survey((await peek(file)) ?? ""));
  const unread: Unread[] = [];
  for (const document of documents?.filter(({ text }) => OWN_KIND.test(text)) ?? []) {
    unread.push(...((await quietly(() => unreadIn(parseTree(document, { aliases: 0, size: 0 }), file))) ?? []));
  }
  return unread;
}

/** Nearest first. `seen` holds real paths, so that no link leads in a circle. */
async function search(start: string, seen: Set<string>): Promise<{ unread: Unread[]; whole: boolean }> {
  const unread: Unread[] = [];
  const waiting = [start];
  let whole = true;
  for (const [index, path] of waiting.entries()) {
    if (index === MAX_ENTRIES) return { unread, whole: false };
    const real = await quietly(() => realpathSync(path));
    if (real === undefined || seen.has(real) || basename(path) === "node_modules") continue;
    seen.add(real);
    if (statSync(real).isDirectory()) {
      const entries = await quietly(() => entriesOf(path));
      whole &&= entries !== undefined;
      waiting.push(...[...(entries?.files ?? []), ...(entries?.folders ?? [])].slice(0, MAX_ENTRIES));
    } else unread.push(...(await unreadInFile(path)));
  }
  return { unread, whole };
}

/**
 * Warns of each place that has resources which were not read. To leave out the only Upgrade is refused: `run` would
 * make up another, without its stages and freezes, and `apply` would store Plans that do nothing.
 */
export async function reportLeftOut(
  places: Place[],
  read: { files: string[]; hasUpgrade: boolean },
  findings: Findings,
): Promise<void> {
  if (places.length === 0) return;
  const seen = new Set<string>();
  for (const file of read.files) seen.add((await quietly(() => realpathSync(file))) ?? resolve(file));
  for (const { path, build } of places) {
    const { unread, whole } = await search(path, seen);
    const upgrades = unread.filter(({ kind }) => kind === "Upgrade");
    const listed = [...new Set([...upgrades, ...unread])];
    const [first] = listed;
    if (!first) {
      if (!whole) findings.warn(path, "skipped this subfolder; give it its own -f to read it");
      continue;
    }
    const what = listOf(listed.map(({ title, file }) => (file === path ? title : `${title} in ${file}`)));
    const cause = build ? "a kustomization's resources are not followed" : "a subfolder is not read";
    const remedy = build ? `pipe ${build} to -f -` : `add -f ${dirname(first.file)}`;
    const message = `left out ${what}, because ${cause}; ${remedy}`;
    if (read.hasUpgrade || upgrades.length === 0) findings.warn(path, message);
    else findings.problem(path, `${message}, or name only the files to read, each with its own -f`);
  }
}
