import { createReadStream } from "node:fs";
import { dirname, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Document, isNode, isScalar, visit } from "yaml";
import { z } from "zod";
import { errorCode, UserError } from "../../shared/errors.ts";
import { formatLimit, MAX_ALIASES, MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { decodeText } from "../../shared/text/decode.ts";
import { Unreadable } from "../input/findings.ts";
import { parseDocuments } from "../input/yaml.ts";

/** A named cluster, user or context. Its content is checked only when it is used, so a bad one spoils no other. */
export interface Entry {
  name: string;
  file: string;
  /** What its relative paths start from. */
  folder: string;
  placeOf(...path: YamlPath): string;
  parse<T>(schema: z.ZodType<T>): T;
}

export interface Kubeconfig {
  /** The file or files, as a message names them. */
  source: string;
  current?: { name: string; place: string };
  clusters: Map<string, Entry>;
  users: Map<string, Entry>;
  contexts: Map<string, Entry>;
}

const entriesSchema = z.array(z.looseObject({ name: z.string() })).nullish();
const fileSchema = z.object({
  kind: z.string().nullish(),
  "current-context": z.string().nullish(),
  clusters: entriesSchema,
  users: entriesSchema,
  contexts: entriesSchema,
});

const EXPECTED: Record<string, string> = { string: "text", array: "a list", object: "a map", record: "a map" };

export async function readKubeconfig(file: string): Promise<Kubeconfig> {
  const text = await readText(file).catch((error: unknown) => {
    throw error instanceof Unreadable ? new UserError(`${file} ${error.message}.`) : error;
  });
  return parseKubeconfig(text, file);
}

export function parseKubeconfig(text: string, file: string): Kubeconfig {
  const yaml = parseYaml(text, file);
  if (typeof yaml.data === "string" || Array.isArray(yaml.data)) {
    throw new UserError(`${file} is not a kubeconfig. If it is one in base64, decode it first.`);
  }
  const config = parseAt(yaml, [], yaml.data ?? {}, fileSchema);
  if (config.kind && config.kind !== "Config") {
    throw new UserError(`${yaml.placeOf(["kind"])}: this is not a kubeconfig, whose kind is Config.`);
  }

  function entriesOf(field: "cluster" | "user" | "context"): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    for (const [index, item] of (config[`${field}s`] ?? []).entries()) {
      const { name } = item;
      const path = [`${field}s`, index, field];
      if (entries.has(name)) {
        const place = yaml.placeOf([`${field}s`, index, "name"]);
        throw new UserError(`${place}: a second ${field} is named ${JSON.stringify(name)}. Rename one of them.`);
      }
      entries.set(name, {
        name,
        file,
        folder: dirname(resolve(file)),
        placeOf: (...inner) => yaml.placeOf([...path, ...inner]),
        parse: (schema) => parseAt(yaml, path, item[field] ?? {}, schema),
      });
    }
    return entries;
  }

  const current = config["current-context"];
  return {
    source: file,
    current: current ? { name: current, place: yaml.placeOf(["current-context"]) } : undefined,
    clusters: entriesOf("cluster"),
    users: entriesOf("user"),
    contexts: entriesOf("context"),
  };
}

/** The first file to set a name, or the current context, wins. */
export function mergeKubeconfigs(configs: Kubeconfig[]): Kubeconfig {
  function merged(field: "clusters" | "users" | "contexts"): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    for (const [name, entry] of configs.flatMap((config) => [...config[field]])) {
      if (!entries.has(name)) entries.set(name, entry);
    }
    return entries;
  }
  return {
    source: configs.map((config) => config.source).join(", "),
    current: configs.find((config) => config.current)?.current,
    clusters: merged("clusters"),
    users: merged("users"),
    contexts: merged("contexts"),
  };
}

function parseAt<T>(yaml: ParsedYaml, base: YamlPath, data: unknown, schema: z.ZodType<T>): T {
  const parsed = schema.safeParse(data, {
    error(issue): string | undefined {
      if (issue.input === undefined || issue.input === null) return "is missing; add it";
      return issue.code === "invalid_type" ? `must be ${EXPECTED[issue.expected] ?? issue.expected}` : "is not valid";
    },
  });
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const path = [...base, ...(issue?.path ?? [])];
  const field = path.filter((step) => typeof step === "string").join(".") || "the file";
  throw new UserError(`${yaml.placeOf(path)}: ${field} ${issue?.message}.`);
}

export type YamlPath = readonly PropertyKey[];

export interface ParsedYaml {
  data: unknown;
  /** `file:line` of that field, or of the nearest one around it that the file has. */
  placeOf(path: YamlPath): string;
}

const JOINED =
  "To use several kubeconfigs, keep each in its own file and name their folder, or list them in KUBECONFIG";

/** The parser's own messages quote the file, and any line of a kubeconfig may be a credential. */
const FAULTS: Record<string, string> = {
  TAB_AS_INDENT: "this is not valid YAML: indent with spaces, not tabs",
  BAD_INDENT: "this is not valid YAML: check the indentation",
  MISSING_CHAR: "this is not valid YAML: check for an unclosed quote or bracket, or a long line that was wrapped",
};
const OTHER_FAULT =
  "this is not valid YAML: check the indentation, and that no long line was wrapped when it was copied";

interface Located {
  document: Document.Parsed;
  at(offset: number): string;
}

/** Those that are not empty, each parsed only when it is asked for. */
function* documentsIn(text: string, file: string): Generator<Located, undefined> {
  try {
    const options = { version: "1.1", logLevel: "error" } as const;
    for (const { document, lineAt } of parseDocuments(text, MAX_FILE_BYTES, options)) {
      const at = (offset: number): string => `${file}:${lineAt(offset)}`;
      const [error] = document.errors;
      if (error)
        throw new UserError(`${at(error.pos[0])}: ${pastingFault(text) ?? FAULTS[error.code] ?? OTHER_FAULT}.`);
      refuseRepeatedKeys({ document, at });
      if (!isScalar(document.contents) || document.contents.value !== null) yield { document, at };
    }
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    throw new UserError(`${file}${error.line === undefined ? "" : `:${error.line}`}: ${error.message}.`);
  }
}

function refuseRepeatedKeys({ document, at }: Located): void {
  visit(document, {
    Map(_key, { items }): void {
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value)) throw new UserError(`${at(key.range?.[0] ?? 0)}: this key is given twice. ${JOINED}.`);
        seen.add(key.value);
      }
    },
  });
}

export function parseYaml(text: string, file: string): ParsedYaml {
  const [first, second] = documentsIn(text, file);
  if (second)
    throw new UserError(
      `${second.at(second.document.contents?.range[0] ?? 0)}: a second document begins here. ${JOINED}.`,
    );
  return {
    data: first && guarded(file, () => keepAsWritten(first.document).toJS({ maxAliasCount: MAX_ALIASES })),
    placeOf(path: YamlPath): string {
      for (let length = path.length; first && length > 0; length--) {
        const node = first.document.getIn(path.slice(0, length), true);
        if (isNode(node) && node.range) return first.at(node.range[0]);
      }
      return file;
    },
  };
}

function pastingFault(text: string): string | undefined {
  if (/^```/m.test(text)) return "this is not valid YAML: remove the ``` lines around it";
  if (text.includes("\u00a0")) return "this is not valid YAML: replace the file's non-breaking spaces with plain ones";
  return /^[ \t]*\/\//m.test(text) ? "this is not valid YAML or JSON: remove the // comments" : undefined;
}

function guarded<T>(file: string, parse: () => T): T {
  try {
    return parse();
  } catch {
    throw new UserError(`${file}: its aliases or its nesting cannot be followed. Quote any value that starts with *.`);
  }
}

/** A context named `042` or `no`, or a token of digits, is text. Only an extension's own data keeps YAML's types. */
function keepAsWritten(document: Document): Document {
  visit(document, {
    Pair: (_key, pair) => (isScalar(pair.key) && pair.key.value === "extension" ? visit.SKIP : undefined),
    Scalar(_key, scalar): void {
      const { value, source } = scalar;
      if (value !== null && typeof value !== "symbol" && source !== undefined) scalar.value = source;
    },
  });
  return document;
}

export function faultOf(error: unknown): string {
  const code = errorCode(error);
  if (code === "ENOENT" || code === "ENOTDIR") return "does not exist";
  if (code === "EISDIR") return "is a folder";
  if (code === "EACCES") return "may not be read by this user";
  return `cannot be read (${code})`;
}

/** Throws `Unreadable`, with words that follow the file's name. A pipe works too. */
export async function readText(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new Unreadable(faultOf(error));
  });
  if (bytes.length > MAX_FILE_BYTES) throw new Unreadable(`is larger than the limit of ${formatLimit(MAX_FILE_BYTES)}`);
  return decodeText(bytes);
}
