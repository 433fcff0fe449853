import { dirname, resolve } from "node:path";
import { z } from "zod";
import { UserError } from "../../shared/errors.ts";
import { Unreadable } from "../input/findings.ts";
import { type ParsedYaml, parseYaml, type YamlPath } from "./parse-yaml.ts";
import { readText } from "./read-text.ts";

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
