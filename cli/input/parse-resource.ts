import type * as z from "zod";
import { isUpgradeImage, parseImage } from "../../shared/model/image.ts";
import { describeIssue, type FieldPath, formatPath } from "../../shared/model/issues.ts";
import { MAX_RESOURCE_BYTES } from "../../shared/model/limits.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import type { Plan } from "../../shared/model/plan.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { isSecretKey, secretSchema } from "../../shared/model/secret.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { type Findings, LimitExceeded } from "./findings.ts";
import { type FieldMessage, Interpreter } from "./interpret.ts";
import type { Variables } from "./placeholders.ts";
import { getField, getText, lineOf, type Tree } from "./tree.ts";

interface Kind {
  kind: Resource["kind"];
  apiVersion: string;
  /** On demand, since building a schema takes longer than reading most files. */
  loadSchema(): Promise<z.ZodType<Resource>>;
}

type DocumentType =
  | ({ is: "resource" } & Kind)
  | { is: "list"; items: Tree[] }
  | { is: "skipped" | "left-out" | "wrong"; message: string };

export const KINDS: Kind[] = [
  {
    kind: "Plan",
    apiVersion: "upgrade.cattle.io/v1",
    loadSchema: async () => (await import("../../shared/model/plan.ts")).planSchema,
  },
  { kind: "Secret", apiVersion: "v1", loadSchema: async () => secretSchema },
  {
    kind: "Cluster",
    apiVersion: OWN_API_VERSION,
    loadSchema: async () => (await import("../../shared/model/cluster.ts")).clusterSchema,
  },
  {
    kind: "Calendar",
    apiVersion: OWN_API_VERSION,
    loadSchema: async () => (await import("../../shared/model/calendar.ts")).calendarSchema,
  },
  {
    kind: "Upgrade",
    apiVersion: OWN_API_VERSION,
    loadSchema: async () => (await import("../../shared/model/upgrade.ts")).upgradeSchema,
  },
];

function wrong(message: string): DocumentType {
  return { is: "wrong", message };
}

/** A typo in `kind` or `apiVersion` must not be mistaken for another project's kind, which would be skipped. */
function findTypo(kind: string, apiVersion: string): DocumentType | undefined {
  const named = KINDS.find((known) => known.kind.toLowerCase() === kind.normalize("NFKC").toLowerCase());
  if (named && (apiVersion === "" || apiVersion === "v1" || isTypoOf(apiVersion, named.apiVersion))) {
    return wrong(`its apiVersion or kind is wrong; write apiVersion: ${named.apiVersion} and kind: ${named.kind}`);
  }
  const siblings = KINDS.filter((known) => known.apiVersion === apiVersion).map((known) => known.kind);
  // Kubernetes has many more kinds in v1.
  if (siblings.length === 0 || (apiVersion === "v1" && !nearest(kind, siblings))) return undefined;
  if (kind === "Rollout") return wrong("a Rollout is made by fleetroll, never from a file; apply its Upgrade");
  return wrong(`${apiVersion} has no kind ${quoted(kind)}; write ${nearest(kind, siblings) ?? siblings.join(" or ")}`);
}

function isTypoOf(apiVersion: string, known: string): boolean {
  const [group = "", knownGroup = ""] = [apiVersion, known].map((text) => text.split("/")[0]);
  return nearest(group, [knownGroup]) !== undefined && Math.abs(group.length - knownGroup.length) <= 4;
}

export function classify(tree: Tree): DocumentType {
  if (tree.type === "null") return { is: "list", items: [] };
  if (tree.type === "list") return { is: "list", items: tree.items };
  if (tree.type !== "map") return wrong("this is not a resource, which has apiVersion, kind and metadata");
  const kind = getText(tree, "kind");
  const apiVersion = getText(tree, "apiVersion") ?? "";
  const name = getText(getField(tree, "metadata"), "name");
  const title = `${kind ?? "a document"}${name === undefined ? "" : ` ${quoted(name)}`}`;
  if (getField(tree, "sops")?.type === "map") {
    const what = title.includes("ENC[") ? "a document" : title;
    // SOPS leaves the kind readable only if it is told to.
    const isOurs =
      kind === undefined ||
      kind.startsWith("ENC[") ||
      kind.endsWith("List") ||
      KINDS.some((known) => known.kind === kind);
    return {
      is: isOurs ? "left-out" : "skipped",
      message: `skipped ${what}, which is still encrypted by SOPS; pipe sops --decrypt to -f -`,
    };
  }
  const items = getField(tree, "items");
  // `get` and `validate` print their items under no kind.
  if (items && (kind === undefined || kind.endsWith("List"))) {
    if (items.type === "list" || items.type === "null") return classify(items);
    return wrong("items must be a list of resources");
  }
  if (kind === undefined) return wrong("this document has no kind; add apiVersion and kind, or leave the file out");
  const known = KINDS.find((candidate) => candidate.kind === kind && candidate.apiVersion === apiVersion);
  if (known) return { is: "resource", ...known };
  if (kind === "Config" && getField(tree, "clusters")) {
    return { is: "skipped", message: "skipped a kubeconfig; give it with --kubeconfig" };
  }
  const message = `skipped ${title}${apiVersion && ` (${apiVersion})`}, a kind that fleetroll does not use`;
  const mayBeOurs = apiVersion === "" || /fleetroll/i.test(apiVersion);
  return findTypo(kind, apiVersion) ?? { is: mayBeOurs ? "left-out" : "skipped", message };
}

export interface FileContext {
  file: string;
  /** The file had bytes that were not UTF-8. */
  hasInvalidBytes: boolean;
  variables: Variables;
  findings: Findings;
}

function planWarnings({ spec }: Plan): FieldMessage[] {
  const warnings: FieldMessage[] = [];
  const { repository, tag, digest } = parseImage(spec.upgrade.image);
  if (isUpgradeImage(repository) && (tag !== undefined || digest !== undefined)) {
    const message = `is pinned, so its ${digest ? "digest" : "tag"} decides what is installed, whatever the target is; write ${repository} to follow the target`;
    warnings.push({ path: ["spec", "upgrade", "image"], message });
  }
  if (spec.window && !spec.window.days?.length) {
    warnings.push({ path: ["spec", "window"], message: "has no days, so it never opens; list them" });
  }
  return warnings;
}

/** Returns nothing if the resource has problems, and adds those to `findings`. */
export function parseResource(
  tree: Tree,
  kind: Kind["kind"],
  schema: z.ZodType<Resource>,
  context: FileContext,
): Resource | undefined {
  const { file, findings } = context;
  if (tree.size > MAX_RESOURCE_BYTES) throw new LimitExceeded("resourceSize", tree.line);
  const isSecret = kind === "Secret";
  const interpreter = new Interpreter(context, isSecret);
  const value = interpreter.value(tree, schema, []);
  const { problems, warnings, hints } = interpreter;
  if (Buffer.byteLength(JSON.stringify(value)) > MAX_RESOURCE_BYTES) throw new LimitExceeded("resourceSize", tree.line);

  // Compiling a schema takes longer than parsing a file's few resources with it.
  const result = schema.safeParse(value, { error: describeIssue, jitless: true });
  const explained = new Set(problems.filter(({ line }) => line === undefined).map(({ path }) => formatPath(path)));
  const hinted = new Map(hints.map(({ path, message }) => [formatPath(path), message]));
  for (const issue of result.error?.issues ?? []) {
    const path: FieldPath = issue.path.map((step) => (typeof step === "number" ? step : String(step)));
    const field = formatPath(path);
    if (!explained.has(field)) problems.push({ path, message: hinted.get(field) ?? issue.message });
    explained.add(field);
  }
  if (result.data?.kind === "Plan") warnings.push(...planWarnings(result.data));

  const name = result.data?.metadata.name ?? getText(getField(tree, "metadata"), "name") ?? "";
  const title = isDnsSubdomain(name) ? `${kind} ${name}` : kind;
  const locate = ({ path, line }: FieldMessage): number => line ?? lineOf(tree, path);
  const describe = ({ path, message }: FieldMessage): string => {
    const shown = isSecret && !isSecretKey(String(path[1])) ? path.slice(0, 1) : path;
    return [title, formatPath(shown), message].filter((part) => part !== "").join(": ");
  };
  for (const warning of warnings) findings.warn(`${file}:${locate(warning)}`, describe(warning));
  for (const problem of problems.sort((a, b) => locate(a) - locate(b))) {
    findings.problem(`${file}:${locate(problem)}`, describe(problem));
  }
  return problems.length === 0 ? result.data : undefined;
}
