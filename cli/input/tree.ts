import { type ErrorCode, isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import type { FieldPath } from "../../shared/model/issues.ts";
import { MAX_ALIASES, MAX_FILE_BYTES, MAX_NESTING, MAX_RESOURCE_BYTES } from "../../shared/model/limits.ts";
import { LimitExceeded, MAX_PROBLEMS, Unreadable } from "./findings.ts";
import { hideBraces, showBraces } from "./placeholders.ts";
import { parseDocuments, type YamlDocument } from "./yaml.ts";

/** A document with aliases and merges resolved. Scalars stay text until the schema says what they must be. */
export type Tree = { line: number; size: number; depth: number } & (
  | { type: "null" }
  | { type: "scalar"; text: string; hasUnknownTag: boolean }
  | { type: "list"; items: Tree[] }
  | { type: "map"; fields: Map<string, Field> }
);

export interface Field {
  line: number;
  value: Tree;
  /** The line of an earlier value for the same key. */
  replaces?: number;
}

/** What a file's aliases have added so far. */
interface Expansion {
  aliases: number;
  size: number;
}

const STANDARD_TAG = "tag:yaml.org,2002:";

export const UNRENDERED_TEMPLATE =
  "this is a template that has not been rendered; render it first, such as with helm template";
const SPECIAL_SPACES = "this line has no-break or other special spaces; retype them as plain spaces";

/** The library's own messages quote the file, and so could quote a Secret. */
const SYNTAX_MESSAGES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "a tab is used to indent; YAML takes only spaces",
  BAD_INDENT: "the indentation does not line up, or a bracket is not closed",
  BLOCK_AS_IMPLICIT_KEY: 'the indentation does not line up, or a value has ": " in it and needs quotes',
  MULTILINE_IMPLICIT_KEY: 'a key lacks its ": ", or the indentation does not line up',
  MISSING_CHAR: "a quote, bracket, comma, colon or space is missing, or the indentation does not line up",
  BAD_DQ_ESCAPE: "a backslash between double quotes starts no known escape; double it, or use single quotes",
  BAD_SCALAR_START: "a value starts with a character that YAML reserves; put it in quotes",
};

/** Recognises common accidents, which say more than the parser's error on `errorLine` does. */
function findLikelyCause({ source, firstLine }: YamlDocument, errorLine: number): Unreadable | undefined {
  const lines = source.split("\n");
  const at = (index: number, message: string): Unreadable => new Unreadable(message, firstLine + index);
  const conflict = lines.findIndex((line) => line.startsWith("<<<<<<< "));
  if (conflict >= 0) return at(conflict, "a merge conflict is still marked here; resolve it");
  const fence = lines.findIndex((line) => line.startsWith("```"));
  if (fence >= 0) return at(fence, "a Markdown fence was copied along; remove the lines with ```");
  // A script may have braces of its own, so only those at the error count. The parser can be a line early or late.
  for (const index of [0, 1, -1].map((shift) => errorLine - firstLine + shift)) {
    if (/^[^#"']*\{[{%]/.test(lines[index] ?? "")) return at(index, UNRENDERED_TEMPLATE);
    if (/^ *(-|[^\s:]+:)?[\u00a0\u2000-\u200b\u3000]/.test(lines[index] ?? "")) return at(index, SPECIAL_SPACES);
  }
  return undefined;
}

function checkSyntax(parsed: YamlDocument): void {
  const { errors } = parsed.document;
  const error = errors.find(({ code }) => code === "TAB_AS_INDENT") ?? errors[0];
  if (!error) return;
  const line = parsed.lineAt(error.pos[0]);
  const cause =
    SYNTAX_MESSAGES[error.code] ?? "something here is out of place; check the indentation, quotes and brackets";
  throw findLikelyCause(parsed, line) ?? new Unreadable(`not valid YAML or JSON: ${cause}`, line);
}

function measure(line: number, children: Tree[], ownSize: number): Pick<Tree, "line" | "size" | "depth"> {
  const depth = 1 + children.reduce((deepest, child) => Math.max(deepest, child.depth), 0);
  if (depth > MAX_NESTING) throw new LimitExceeded("nesting", line);
  return { line, depth, size: children.reduce((sum, child) => sum + child.size, ownSize) };
}

/** As in kubectl, `"<<"` in quotes is a key like any other. */
function isMergeKey(key: ParsedNode | null): boolean {
  if (!isScalar(key) || key.source !== "<<") return false;
  return key.tag ? key.tag === `${STANDARD_TAG}merge` || key.tag === "!" : key.type === "PLAIN";
}

class TreeBuilder {
  readonly #anchors = new Map<string, { tree: Tree; aliases: number }>();
  readonly #lineAt: YamlDocument["lineAt"];
  readonly #expansion: Expansion;

  constructor(lineAt: YamlDocument["lineAt"], expansion: Expansion) {
    this.#lineAt = lineAt;
    this.#expansion = expansion;
  }

  build(node: ParsedNode | null, parentLine: number): Tree {
    const line = node ? this.#lineAt(node.range[0]) : parentLine;
    if (isAlias(node)) return this.#alias(node.source, line);
    const aliasesBefore = this.#expansion.aliases;
    let tree: Tree = { type: "null", line, size: 1, depth: 0 };
    if (isScalar(node)) tree = this.#scalar(node, line);
    else if (isMap(node)) tree = this.#map(node, line);
    else if (isSeq(node)) {
      const items = node.items.map((item) => this.build(item, line));
      tree = { type: "list", items, ...measure(line, items, 2) };
    }
    if (node?.anchor) this.#anchors.set(node.anchor, { tree, aliases: this.#expansion.aliases - aliasesBefore });
    return tree;
  }

  #alias(name: string, line: number): Tree {
    const anchor = this.#anchors.get(name);
    if (!anchor) throw new Unreadable('this alias has no anchor before it; quote a value that starts with "*"', line);
    this.#expansion.aliases += 1 + anchor.aliases;
    this.#expansion.size += anchor.tree.size;
    if (this.#expansion.aliases > MAX_ALIASES) throw new LimitExceeded("aliases", line);
    if (this.#expansion.size > MAX_FILE_BYTES) throw new LimitExceeded("aliasSize", line);
    return anchor.tree;
  }

  #scalar({ source, tag, type }: Scalar.Parsed, line: number): Tree {
    const isNull = tag ? tag === `${STANDARD_TAG}null` : type === "PLAIN" && /^(~|null|Null|NULL|)$/.test(source);
    if (isNull) return { type: "null", line, size: 1, depth: 0 };
    const text = tag === `${STANDARD_TAG}binary` ? Buffer.from(source, "base64").toString() : showBraces(source);
    const hasUnknownTag = tag !== undefined && !tag.startsWith(STANDARD_TAG);
    return { type: "scalar", text, hasUnknownTag, line, size: text.length + 1, depth: 0 };
  }

  #map(node: YAMLMap.Parsed, line: number): Tree {
    const fields = new Map<string, Field>();
    const writtenOnLine = new Map<string, number>();
    for (const pair of node.items) {
      const key = this.build(pair.key, line);
      // `{{ .Values.x }}` is valid YAML: a map whose key is a map.
      if (key.type === "map") throw new Unreadable(UNRENDERED_TEMPLATE, key.line);
      if (key.type !== "scalar") throw new Unreadable("a key must be text; put it in quotes", key.line);
      if (/^[^\S ]/.test(key.text)) throw new Unreadable(SPECIAL_SPACES, key.line);
      const value = this.build(pair.value, key.line);
      if (!isMergeKey(pair.key)) {
        fields.set(key.text, { line: key.line, value, replaces: writtenOnLine.get(key.text) });
        writtenOnLine.set(key.text, key.line);
        continue;
      }
      // Of several merged maps the first wins. As in kubectl, a merge also replaces the keys written above it.
      for (const merged of value.type === "list" ? value.items.toReversed() : [value]) {
        if (merged.type !== "map") throw new Unreadable("<< merges only a map, or a list of maps", key.line);
        for (const [name, field] of merged.fields) fields.set(name, { ...field, replaces: writtenOnLine.get(name) });
      }
    }
    const values = [...fields.values()].map(({ value }) => value);
    const keysSize = [...fields.keys()].reduce((sum, name) => sum + name.length, 2);
    return { type: "map", fields, ...measure(line, values, keysSize) };
  }
}

/** One entry for each document of a file: its tree, or why it cannot be read. Throws if a limit is exceeded. */
export function parseTrees(text: string): (Tree | Unreadable)[] {
  const results: (Tree | Unreadable)[] = [];
  const expansion: Expansion = { aliases: 0, size: 0 };
  const options = { schema: "failsafe", resolveKnownTags: false };
  let broken = 0;
  for (const parsed of parseDocuments(hideBraces(text), MAX_RESOURCE_BYTES, options)) {
    try {
      checkSyntax(parsed);
      results.push(new TreeBuilder(parsed.lineAt, expansion).build(parsed.document.contents, parsed.firstLine));
    } catch (error) {
      if (!(error instanceof Unreadable) || error instanceof LimitExceeded) throw error;
      results.push(error);
      if (++broken === MAX_PROBLEMS) break;
    }
  }
  return results;
}

/** The line of the field at `path` or, if that is absent, of its nearest parent. */
export function lineOf(tree: Tree, path: FieldPath): number {
  let { line } = tree;
  let current: Tree | undefined = tree;
  for (const step of path) {
    const field: Field | undefined = current?.type === "map" ? current.fields.get(String(step)) : undefined;
    current = current?.type === "list" ? current.items[Number(step)] : field?.value;
    line = field?.line ?? current?.line ?? line;
  }
  return line;
}

export function getField(tree: Tree | undefined, key: string): Tree | undefined {
  return tree?.type === "map" ? tree.fields.get(key)?.value : undefined;
}

export function getText(tree: Tree | undefined, key: string): string | undefined {
  const value = getField(tree, key);
  return value?.type === "scalar" ? value.text : undefined;
}
