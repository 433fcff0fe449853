import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type ParsedNode,
  parseDocument,
  type Scalar,
  type YAMLMap,
} from "yaml";
import type { FieldPath } from "../../shared/model/issues.ts";
import { MAX_ALIASES, MAX_FILE_BYTES, MAX_NESTING } from "../../shared/model/limits.ts";
import { Unreadable } from "./findings.ts";
import { aliasesTooLarge, nestedTooDeeply, tooManyAliases } from "./past-limits.ts";
import { hideBraces, showBraces } from "./placeholders.ts";
import type { DocumentText } from "./survey.ts";
import { brokenYaml, likelyCause, ODD_SPACES, TEMPLATE } from "./syntax.ts";

/** A document with aliases and merges resolved. Scalars stay text until the schema says what they must be. */
export type Tree = { line: number; size: number; depth: number } & (
  | { type: "null" }
  | { type: "scalar"; text: string; hasForeignTag: boolean }
  | { type: "list"; items: Tree[] }
  | { type: "map"; fields: Map<string, Field> }
);

export interface Field {
  line: number;
  value: Tree;
  /** The line of an earlier value that this one replaced. */
  replaces?: number;
}

/** What a file's aliases have added so far. */
export interface Expansion {
  aliases: number;
  size: number;
}

const STANDARD_TAG = "tag:yaml.org,2002:";

function measure(line: number, children: Tree[], ownSize: number): Pick<Tree, "line" | "size" | "depth"> {
  const depth = 1 + children.reduce((deepest, child) => Math.max(deepest, child.depth), 0);
  if (depth > MAX_NESTING) throw nestedTooDeeply(line);
  return { line, depth, size: children.reduce((sum, child) => sum + child.size, ownSize) };
}

class TreeBuilder {
  private readonly anchors = new Map<string, { tree: Tree; aliases: number }>();
  private readonly lineAt: (offset: number) => number;
  private readonly expansion: Expansion;

  constructor(lineAt: (offset: number) => number, expansion: Expansion) {
    this.lineAt = lineAt;
    this.expansion = expansion;
  }

  build(node: ParsedNode | null, parentLine: number): Tree {
    const line = node ? this.lineAt(node.range[0]) : parentLine;
    if (isAlias(node)) return this.alias(node.source, line);
    const aliasesBefore = this.expansion.aliases;
    let tree: Tree = { type: "null", line, size: 1, depth: 0 };
    if (isScalar(node)) tree = this.scalar(node, line);
    else if (isMap(node)) tree = this.map(node, line);
    else if (isSeq(node)) {
      const items = node.items.map((item) => this.build(item, line));
      tree = { type: "list", items, ...measure(line, items, 2) };
    }
    if (node?.anchor) this.anchors.set(node.anchor, { tree, aliases: this.expansion.aliases - aliasesBefore });
    return tree;
  }

  private alias(name: string, line: number): Tree {
    const anchor = this.anchors.get(name);
    if (!anchor) throw new Unreadable('this alias has no anchor before it; quote a value that starts with "*"', line);
    this.expansion.aliases += 1 + anchor.aliases;
    this.expansion.size += anchor.tree.size;
    if (this.expansion.aliases > MAX_ALIASES) throw tooManyAliases(line);
    if (this.expansion.size > MAX_FILE_BYTES) throw aliasesTooLarge(line);
    return anchor.tree;
  }

  private scalar({ source, tag, type }: Scalar.Parsed, line: number): Tree {
    const isNull = tag ? tag === `${STANDARD_TAG}null` : type === "PLAIN" && /^(~|null|Null|NULL|)$/.test(source);
    if (isNull) return { type: "null", line, size: 1, depth: 0 };
    const text = tag === `${STANDARD_TAG}binary` ? Buffer.from(source, "base64").toString() : showBraces(source);
    const hasForeignTag = tag !== undefined && !tag.startsWith(STANDARD_TAG);
    return { type: "scalar", text, hasForeignTag, line, size: text.length + 1, depth: 0 };
  }

  private map(node: YAMLMap.Parsed, line: number): Tree {
    const fields = new Map<string, Field>();
    const written = new Map<string, number>();
    for (const pair of node.items) {
      const key = this.build(pair.key, line);
      // `{{ .Values.x }}` is valid YAML: a map whose key is a map.
      if (key.type === "map") throw new Unreadable(TEMPLATE, key.line);
      if (key.type !== "scalar") throw new Unreadable("a key must be text; put it in quotes", key.line);
      if (/^[^\S ]/.test(key.text)) throw new Unreadable(ODD_SPACES, key.line);
      const value = this.build(pair.value, key.line);
      if (key.text !== "<<") {
        fields.set(key.text, { line: key.line, value, replaces: written.get(key.text) });
        written.set(key.text, key.line);
        continue;
      }
      // Of several merged maps the first wins. As in kubectl, a merge also replaces the keys written above it.
      for (const merged of value.type === "list" ? value.items.toReversed() : [value]) {
        if (merged.type !== "map") throw new Unreadable("<< merges only a map, or a list of maps", key.line);
        for (const [name, field] of merged.fields) fields.set(name, { ...field, replaces: written.get(name) });
      }
    }
    const values = [...fields.values()].map(({ value }) => value);
    const keysSize = [...fields.keys()].reduce((sum, name) => sum + name.length, 2);
    return { type: "map", fields, ...measure(line, values, keysSize) };
  }
}

export function parseTree({ text, lineInFile }: DocumentText, expansion: Expansion): Tree {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineInFile(lineCounter.linePos(offset).line);
  const options = { schema: "failsafe", resolveKnownTags: false, uniqueKeys: false, prettyErrors: false, lineCounter };
  const { contents, errors } = parseDocument(hideBraces(text), options);
  const fault = errors.find(({ code }) => code === "TAB_AS_INDENT") ?? errors[0];
  if (!fault) return new TreeBuilder(lineAt, expansion).build(contents, lineInFile(1));
  const line = lineAt(fault.pos[0]);
  if (fault.code === "RESOURCE_EXHAUSTION") throw nestedTooDeeply(line);
  const cause = likelyCause(text, lineCounter.linePos(fault.pos[0]).line - 1);
  throw cause ? new Unreadable(cause.message, lineInFile(cause.line + 1)) : brokenYaml(fault.code, line);
}

/** The line of the field at `path` or, where that is absent, of the nearest one around it. */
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

export function fieldOf(tree: Tree | undefined, key: string): Tree | undefined {
  return tree?.type === "map" ? tree.fields.get(key)?.value : undefined;
}

export function textOf(tree: Tree | undefined, key: string): string | undefined {
  const value = fieldOf(tree, key);
  return value?.type === "scalar" ? value.text : undefined;
}
