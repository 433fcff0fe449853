import { isUpgradeImage, parseImage } from "../../shared/model/image.ts";
import { type FieldPath, formatPath, plainIssue } from "../../shared/model/issues.ts";
import { MAX_RESOURCE_BYTES } from "../../shared/model/limits.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import type { Plan } from "../../shared/model/plan.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { isSecretKey } from "../../shared/model/secret.ts";
import type { Findings } from "./findings.ts";
import { interpret, type Remark } from "./interpret.ts";
import type { Kind } from "./kinds.ts";
import { resourceTooLarge } from "./past-limits.ts";
import type { Settings } from "./placeholders.ts";
import { fieldOf, lineOf, type Tree, textOf } from "./tree.ts";

export interface FileContext {
  file: string;
  damaged: boolean;
  settings: Settings;
  findings: Findings;
}

function planWarnings({ spec }: Plan): Remark[] {
  const warnings: Remark[] = [];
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

/** Undefined when it has problems, which are then in `findings`. */
export function parseResource(tree: Tree, { kind, schema }: Kind, context: FileContext): Resource | undefined {
  const { file, damaged, settings, findings } = context;
  if (tree.size > MAX_RESOURCE_BYTES) throw resourceTooLarge(tree.line);
  const isSecret = kind === "Secret";
  const { value, problems, warnings, hints } = interpret(tree, schema, { settings, damaged, isSecret });
  if (Buffer.byteLength(JSON.stringify(value)) > MAX_RESOURCE_BYTES) throw resourceTooLarge(tree.line);

  // Compiling a schema takes longer than parsing a file's few resources with it.
  const result = schema.safeParse(value, { error: plainIssue, jitless: true });
  const explained = new Set(problems.filter(({ line }) => line === undefined).map(({ path }) => formatPath(path)));
  const hinted = new Map(hints.map(({ path, message }) => [formatPath(path), message]));
  for (const issue of result.error?.issues ?? []) {
    const path: FieldPath = issue.path.map((step) => (typeof step === "number" ? step : String(step)));
    const field = formatPath(path);
    if (!explained.has(field)) problems.push({ path, message: hinted.get(field) ?? issue.message });
    explained.add(field);
  }
  if (result.data?.kind === "Plan") warnings.push(...planWarnings(result.data));

  const name = result.data?.metadata.name ?? textOf(fieldOf(tree, "metadata"), "name") ?? "";
  const title = isDnsSubdomain(name) ? `${kind} ${name}` : kind;
  const locate = ({ path, line }: Remark): number => line ?? lineOf(tree, path);
  const describe = ({ path, message }: Remark): string => {
    const shown = isSecret && !isSecretKey(String(path[1])) ? path.slice(0, 1) : path;
    return [title, formatPath(shown), message].filter((part) => part !== "").join(": ");
  };
  for (const warning of warnings) findings.warn(`${file}:${locate(warning)}`, describe(warning));
  for (const problem of problems.sort((a, b) => locate(a) - locate(b))) {
    findings.problem(`${file}:${locate(problem)}`, describe(problem));
  }
  return problems.length === 0 ? result.data : undefined;
}
