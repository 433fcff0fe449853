import type * as z from "zod";
import { UserError } from "../../shared/errors.ts";
import { type FieldPath, formatPath } from "../../shared/model/issues.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { Findings, Unreadable } from "./findings.ts";
import { classify, type FileContext, parseResource } from "./parse-resource.ts";
import { parseVariables } from "./placeholders.ts";
import { isKustomization, reportUnreadResources, skipOtherToolsFile, type UnreadPath } from "./skipped-files.ts";
import { listSources, type PathFlags } from "./sources.ts";
import { lineOf, parseTrees, type Tree } from "./tree.ts";

export interface FileFlags extends PathFlags {
  set: string[];
  /** Refuse a kustomization for which kustomize would fetch anything. */
  localOnly?: boolean;
}

export function namesFiles({ file, kustomize = [] }: PathFlags): boolean {
  return file.length + kustomize.length > 0;
}

export interface ReadResources {
  resources: Resource[];
  /** Each starts with its `file:line`. Control characters are not yet removed. */
  warnings: string[];
  /** Those of the warnings that tell of something unread which is, or may be, a resource: it is not absent. */
  leftOut: string[];
  /** `file:line` of a resource, or of a field in it. A Secret's name may be `namespace/name`. */
  locate(kind: string, name: string, path?: FieldPath): string | undefined;
}

interface LocatedResource {
  resource: Resource;
  file: string;
  tree: Tree;
}

/** An Upgrade names a Plan without its namespace, so only Secrets are told apart by theirs. */
function keyOf({ kind, metadata }: Resource): string {
  return kind === "Secret" ? `${kind} ${metadata.namespace}/${metadata.name}` : `${kind} ${metadata.name}`;
}

function addResource(found: Map<string, LocatedResource>, next: LocatedResource, findings: Findings): void {
  const key = keyOf(next.resource);
  const first = found.get(key);
  const location = `${next.file}:${next.tree.line}`;
  if (!first) {
    found.set(key, next);
  } else if (JSON.stringify(first.resource) === JSON.stringify(next.resource)) {
    findings.warn(location, `${key} is defined twice; it is the same at ${first.file}:${first.tree.line}`);
  } else {
    findings.problem(
      location,
      `${key} is defined twice, and differently at ${first.file}:${first.tree.line}; remove or rename one`,
    );
  }
}

const schemas: Partial<Record<Resource["kind"], z.ZodType<Resource>>> = {};

async function addResources(tree: Tree, found: Map<string, LocatedResource>, context: FileContext): Promise<void> {
  const { file, findings } = context;
  const type = classify(tree);
  switch (type.is) {
    case "list":
      for (const item of type.items) await addResources(item, found, context);
      return;
    case "skipped":
      return findings.warn(`${file}:${tree.line}`, type.message);
    case "left-out":
      return findings.leaveOut(`${file}:${tree.line}`, type.message);
    case "wrong":
      return findings.problem(`${file}:${tree.line}`, type.message);
    case "resource": {
      const schema = schemas[type.kind] ?? (await type.loadSchema());
      schemas[type.kind] = schema;
      const resource = parseResource(tree, type.kind, schema, context);
      if (resource) addResource(found, { resource, file, tree }, findings);
    }
  }
}

/** Not part of the schema, because the CEL library is loaded asynchronously, and only when a file needs it. */
async function reportInvalidChecks({ resource, file, tree }: LocatedResource, findings: Findings): Promise<void> {
  if (resource.kind !== "Upgrade" || !resource.spec.checks) return;
  const { validateChecks } = await import("../../shared/checks/checks.ts");
  for (const { path, problem } of await validateChecks(resource)) {
    findings.problem(`${file}:${lineOf(tree, path)}`, `${keyOf(resource)}: ${formatPath(path)}: ${problem}`);
  }
}

/** Reads what `-f`, `-R`, `-k` and `--set` name. Throws one `UserError` that lists the problems, a line each. */
export async function readResources(flags: FileFlags): Promise<ReadResources> {
  if (!namesFiles(flags)) {
    throw new UserError("no file was named; give -f FILE, -f FOLDER, -f - for standard input, or -k FOLDER");
  }
  if (flags.recursive && flags.file.length === 0) {
    throw new UserError("-R is for the folders of -f, and a kustomization lists its own subfolders; leave out -R");
  }
  const variables = parseVariables(flags.set);
  const findings = new Findings();
  if (flags.localOnly && flags.kustomize?.length) {
    await (await import("./remote-entries.ts")).reportRemoteEntries(flags.kustomize, findings);
    findings.finish();
  }
  const { sources, subfolders } = await listSources(flags, findings);
  const names = sources.map(({ name }) => name);
  const found = new Map<string, LocatedResource>();
  const unreadPaths: UnreadPath[] = [];
  // A kustomization goes first, since its patches may explain the problems in the files beside it.
  for (const source of sources.toSorted((a, b) => Number(isKustomization(b.name)) - Number(isKustomization(a.name)))) {
    const file = source.name;
    try {
      const text = await source.read();
      const context = { file, hasInvalidBytes: text.includes("\ufffd"), variables, findings };
      const trees = parseTrees(text);
      // A pipe is empty when the command before it has failed. A file in a folder was emptied on purpose.
      if (trees.length === 0 && sources.length > 1)
        findings[source.origin === "found" ? "warn" : "leaveOut"](file, "has no resources");
      for (const tree of trees) {
        if (tree instanceof Unreadable) {
          findings.addError(file, tree);
          continue;
        }
        const referred = trees.length === 1 ? await skipOtherToolsFile(tree, source, names, findings) : undefined;
        if (referred) unreadPaths.push(...referred);
        else await addResources(tree, found, context);
      }
    } catch (error) {
      findings.addError(file, error);
    }
  }
  unreadPaths.push(...subfolders.map((path) => ({ path })));
  const all = [...found.values()];
  const hasUpgrade = all.some(({ resource }) => resource.kind === "Upgrade");
  await reportUnreadResources(unreadPaths, { files: names, hasUpgrade }, findings);

  for (const next of all) await reportInvalidChecks(next, findings);
  const built = new Set(sources.filter(({ origin }) => origin === "built").map(({ name }) => name));
  if (built.size > 0) {
    const { findRenamedSecrets } = await import("./renamed-secrets.ts");
    for (const { user, message } of findRenamedSecrets(all, built)) {
      findings.problem(`${user.file}:${user.tree.line}`, `${keyOf(user.resource)} ${message}`);
    }
  }

  const warnings = findings.finish();
  if (found.size === 0) {
    const given = [...flags.file, ...(flags.kustomize ?? [])].map((file) => (file === "-" ? "stdin" : file)).join(", ");
    findings.fail(`${given}: no resources found; fleetroll reads Plans, Secrets, Clusters, Calendars and Upgrades`);
  }
  return {
    resources: all.map(({ resource }) => resource),
    warnings,
    leftOut: findings.leftOut,
    locate(kind, name, path = []): string | undefined {
      const match =
        found.get(`${kind} ${name}`) ??
        all.find(({ resource }) => resource.kind === kind && resource.metadata.name === name);
      return match && `${match.file}:${lineOf(match.tree, path)}`;
    },
  };
}
