import { UserError } from "../../shared/errors.ts";
import { type FieldPath, formatPath } from "../../shared/model/issues.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { isKustomization, skipCompanion } from "./companions.ts";
import { decode } from "./decode.ts";
import { Findings } from "./findings.ts";
import { identify } from "./kinds.ts";
import { type Place, reportLeftOut } from "./left-out.ts";
import { type FileContext, parseResource } from "./parse-resource.ts";
import { parseSettings } from "./placeholders.ts";
import { listSources, type Source } from "./sources.ts";
import { type DocumentText, survey } from "./survey.ts";
import { type Expansion, lineOf, parseTree, type Tree } from "./tree.ts";

export interface ReadResources {
  resources: Resource[];
  /** Each starts with its `file:line`. Not yet safe for a terminal. */
  warnings: string[];
  /** `file:line` of a resource, or of a field in it. A Secret's name may be `namespace/name`. */
  locate(kind: string, name: string, path?: FieldPath): string | undefined;
}

interface Found {
  resource: Resource;
  file: string;
  tree: Tree;
}

/** An Upgrade names a Plan without its namespace, so only Secrets are told apart by theirs. */
function keyOf({ kind, metadata }: Resource): string {
  return kind === "Secret" ? `${kind} ${metadata.namespace}/${metadata.name}` : `${kind} ${metadata.name}`;
}

function keep(found: Map<string, Found>, next: Found, findings: Findings): void {
  const key = keyOf(next.resource);
  const first = found.get(key);
  const place = `${next.file}:${next.tree.line}`;
  if (!first) {
    found.set(key, next);
  } else if (JSON.stringify(first.resource) === JSON.stringify(next.resource)) {
    findings.warn(place, `${key} is defined twice; it is the same at ${first.file}:${first.tree.line}`);
  } else {
    findings.problem(
      place,
      `${key} is defined twice, and differently at ${first.file}:${first.tree.line}; remove or rename one`,
    );
  }
}

function* resourcesIn(tree: Tree, context: FileContext): Generator<Found> {
  const { file, findings } = context;
  const identity = identify(tree);
  switch (identity.is) {
    case "list":
      for (const item of identity.items) yield* resourcesIn(item, context);
      return;
    case "skipped":
      return findings.warn(`${file}:${tree.line}`, identity.message);
    case "wrong":
      return findings.problem(`${file}:${tree.line}`, identity.message);
    case "resource": {
      const resource = parseResource(tree, identity, context);
      if (resource) yield { resource, file, tree };
    }
  }
}

function* treesOf(documents: DocumentText[], { file, findings }: FileContext): Generator<Tree> {
  const expansion: Expansion = { aliases: 0, size: 0 };
  const parse = (document: DocumentText): Tree[] => {
    try {
      return [parseTree(document, expansion)];
    } catch (error) {
      findings.caught(file, error);
      return [];
    }
  };
  // Only parsing shows how far aliases expand, so those documents go first: a limit is met before the long work.
  const early = new Map(
    documents.filter(({ hasAliases }) => hasAliases).map((document) => [document, parse(document)]),
  );
  for (const document of documents) yield* early.get(document) ?? parse(document);
}

/** Apart from the schema, which cannot wait for a library that is loaded only when a file needs it. */
async function reportInvalidChecks({ resource, file, tree }: Found, findings: Findings): Promise<void> {
  if (resource.kind !== "Upgrade" || !resource.spec.checks) return;
  const { validateChecks } = await import("../../shared/checks/checks.ts");
  for (const { path, problem } of await validateChecks(resource)) {
    findings.problem(`${file}:${lineOf(tree, path)}`, `${keyOf(resource)}: ${formatPath(path)}: ${problem}`);
  }
}

/** Reads what `-f` and `--set` name. Throws one `UserError` that lists the problems, a line each. */
export async function readResources({ files, set }: { files: string[]; set: string[] }): Promise<ReadResources> {
  if (files.length === 0) throw new UserError("no file was named; give -f FILE, -f FOLDER, or -f - for standard input");
  const settings = parseSettings(set);
  const findings = new Findings();
  const { sources, subfolders } = listSources(files, findings);
  const names = sources.map(({ name }) => name);
  const surveyed: { source: Source; documents: DocumentText[]; context: FileContext }[] = [];
  // A kustomization goes first, since what it would do explains the faults of the files beside it.
  for (const source of sources.toSorted((a, b) => Number(isKustomization(b.name)) - Number(isKustomization(a.name)))) {
    try {
      const { text, damaged } = decode(await source.read());
      surveyed.push({ source, documents: survey(text), context: { file: source.name, damaged, settings, findings } });
    } catch (error) {
      findings.caught(source.name, error);
    }
  }

  const found = new Map<string, Found>();
  const referred: Place[] = [];
  for (const { source, documents, context } of surveyed) {
    if (documents.length === 0 && surveyed.length > 1) findings.warn(context.file, "has no resources");
    try {
      for (const tree of treesOf(documents, context)) {
        const places = documents.length === 1 ? await skipCompanion(tree, source, names, findings) : undefined;
        if (places) referred.push(...places);
        else for (const next of resourcesIn(tree, context)) keep(found, next, findings);
      }
    } catch (error) {
      findings.caught(context.file, error);
    }
  }
  const hasUpgrade = [...found.values()].some(({ resource }) => resource.kind === "Upgrade");
  await reportLeftOut([...referred, ...subfolders.map((path) => ({ path }))], { files: names, hasUpgrade }, findings);

  for (const next of found.values()) await reportInvalidChecks(next, findings);

  const warnings = findings.conclude();
  if (found.size === 0) {
    const given = files.map((file) => (file === "-" ? "stdin" : file)).join(", ");
    findings.fail(`${given}: no resources found; fleetroll reads Plans, Secrets, Clusters and Upgrades`);
  }
  const all = [...found.values()];
  return {
    resources: all.map(({ resource }) => resource),
    warnings,
    locate(kind, name, path = []): string | undefined {
      const match =
        found.get(`${kind} ${name}`) ??
        all.find(({ resource }) => resource.kind === kind && resource.metadata.name === name);
      return match && `${match.file}:${lineOf(match.tree, path)}`;
    },
  };
}
