import { createReadStream } from "node:fs";
import { dirname, resolve } from "node:path";
import { isNode, isScalar, visit } from "yaml";
import { z } from "zod";
import { errorCode, UserError } from "../../shared/errors.ts";
import { readAtMost, TooLarge } from "../../shared/http/body.ts";
import { formatLimit, MAX_ALIASES, MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { decodeText } from "../../shared/text/decode.ts";
import { Unreadable } from "../input/findings.ts";
import { parseDocuments, type YamlDocument } from "../input/yaml.ts";

/**
 * A named cluster, user or context. It is validated only when it is used, so a bad entry does not affect the others.
 */
export interface Entry {
  name: string;
  file: string;
  /** The base of its relative paths. */
  folder: string;
  placeOf(key: string): string;
  error(key: string, problem: string): UserError;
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
    throw new UserError(`${file} ${describeFileError(error)}.`);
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
      const placeOf = (key: string): string => yaml.placeOf([...path, key]);
      entries.set(name, {
        name,
        file,
        folder: dirname(resolve(file)),
        placeOf,
        error: (key, problem) => new UserError(`${placeOf(key)}: ${key} ${problem}.`),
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

type YamlPath = readonly PropertyKey[];

interface ParsedYaml {
  data: unknown;
  /** `file:line` of that field, or of its nearest ancestor that the file has. */
  placeOf(path: YamlPath): string;
}

const SEVERAL_FILES_HINT =
  "To use several kubeconfigs, keep each in its own file and name their folder, or list them in KUBECONFIG";

/** By the parser's error code. Its own messages quote the file, and any line of a kubeconfig may be a credential. */
const SYNTAX_HINTS: Record<string, string> = {
  TAB_AS_INDENT: "indent with spaces, not tabs",
  BAD_INDENT: "check the indentation",
  MISSING_CHAR: "check for an unclosed quote or bracket, or a long line that was wrapped",
};
const DEFAULT_HINT = "check the indentation, and that no long line was wrapped when it was copied";

function parseYaml(text: string, file: string): ParsedYaml {
  try {
    const found = onlyDocument(text);
    return {
      data: found && toData(found),
      placeOf(path: YamlPath): string {
        for (let length = path.length; found && length > 0; length--) {
          const node = found.document.getIn(path.slice(0, length), true);
          if (isNode(node) && node.range) return `${file}:${found.lineAt(node.range[0])}`;
        }
        return file;
      },
    };
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    throw new UserError(`${file}${error.line === undefined ? "" : `:${error.line}`}: ${error.message}.`);
  }
}

/** Empty documents do not count. */
function onlyDocument(text: string): YamlDocument | undefined {
  let found: YamlDocument | undefined;
  for (const each of parseDocuments(text, MAX_FILE_BYTES, { version: "1.1", logLevel: "error" })) {
    const { contents, errors } = each.document;
    if (errors[0]) throw new Unreadable(describeSyntaxError(errors[0].code, text), each.lineAt(errors[0].pos[0]));
    if (isScalar(contents) && contents.value === null) continue;
    const line = each.lineAt(contents?.range[0] ?? 0);
    if (found) throw new Unreadable(`a second document begins here. ${SEVERAL_FILES_HINT}`, line);
    found = each;
  }
  return found;
}

function describeSyntaxError(code: string, text: string): string {
  if (/^```/m.test(text)) return "this is not valid YAML: remove the ``` lines around it";
  if (text.includes("\u00a0")) return "this is not valid YAML: replace the file's non-breaking spaces with plain ones";
  if (/^[ \t]*\/\//m.test(text)) return "this is not valid YAML or JSON: remove the // comments";
  return `this is not valid YAML: ${SYNTAX_HINTS[code] ?? DEFAULT_HINT}`;
}

/** Scalars stay strings, as for a context named `042` or `no`. Only an extension's data keeps YAML's types. */
function toData({ document, lineAt }: YamlDocument): unknown {
  visit(document, {
    Map(_key, { items }): void {
      const seen = new Set<unknown>();
      for (const key of items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value))
          throw new Unreadable(`this key is given twice. ${SEVERAL_FILES_HINT}`, lineAt(key.range?.[0] ?? 0));
        seen.add(key.value);
      }
    },
    Pair: (_key, pair) => (isScalar(pair.key) && pair.key.value === "extension" ? visit.SKIP : undefined),
    Scalar(_key, scalar): void {
      const { value, source } = scalar;
      if (value !== null && typeof value !== "symbol" && source !== undefined) scalar.value = source;
    },
  });
  try {
    return document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch {
    throw new Unreadable("its aliases or its nesting cannot be followed. Quote any value that starts with *");
  }
}

/** Worded to follow the file's name. */
export function describeFileError(error: unknown): string {
  if (error instanceof TooLarge) return `is larger than the limit of ${formatLimit(MAX_FILE_BYTES)}`;
  const code = errorCode(error);
  if (code === "ENOENT" || code === "ENOTDIR") return "does not exist";
  if (code === "EISDIR") return "is a folder";
  if (code === "EACCES") return "may not be read by this user";
  return `cannot be read (${code})`;
}

/** A pipe works too. */
export async function readText(path: string): Promise<string> {
  return decodeText(await readAtMost(createReadStream(path), MAX_FILE_BYTES));
}
