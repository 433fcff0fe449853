import { describeIssue, formatPath } from "../../shared/model/issues.ts";
import { MAX_RESOURCE_BYTES } from "../../shared/model/limits.ts";
import { type SupportTable, supportTableSchema } from "../../shared/model/support.ts";
import { Findings, LimitExceeded, Unreadable } from "../input/findings.ts";
import { Interpreter } from "../input/interpret.ts";
import { readStandardInput, readTextFile } from "../input/sources.ts";
import { lineOf, parseTrees } from "../input/tree.ts";
import { printData, warn } from "../output/print.ts";
import { type PipelineFlags, withSession } from "../session.ts";
import { type ControlOptions, printReceipt } from "./control.ts";

function parseTable(text: string, file: string, findings: Findings): SupportTable | undefined {
  const [tree, second] = parseTrees(text);
  if (tree instanceof Unreadable) throw tree;
  if (tree?.type !== "map" || second)
    throw new Unreadable("must have one support table; start from what fleetroll support-table show prints");
  if (tree.size > MAX_RESOURCE_BYTES) throw new LimitExceeded("resourceSize", tree.line);
  const context = { file, findings, hasInvalidBytes: text.includes("\ufffd"), variables: new Map() };
  const interpreter = new Interpreter(context, false);
  const { data, error } = supportTableSchema.safeParse(interpreter.value(tree, supportTableSchema, []), {
    error: describeIssue,
  });
  const issues = (error?.issues ?? []).map(({ path, message }) => ({ path: path.map(String), message }));
  for (const { path, message } of interpreter.warnings)
    findings.warn(`${file}:${lineOf(tree, path)}`, `${formatPath(path)}: ${message}`);
  for (const { path, message, line } of [
    ...interpreter.problems,
    ...issues.map((each) => ({ ...each, line: undefined })),
  ])
    findings.problem(`${file}:${line ?? lineOf(tree, path)}`, [formatPath(path), message].filter(Boolean).join(": "));
  return data;
}

async function readTable(path: string): Promise<SupportTable> {
  const findings = new Findings();
  const file = path === "-" ? "stdin" : path;
  try {
    const table = parseTable(await (path === "-" ? readStandardInput() : readTextFile(path)), file, findings);
    warn(...findings.finish());
    if (table) return table;
  } catch (error) {
    findings.addError(file, error);
  }
  return findings.fail();
}

export async function show(options: PipelineFlags): Promise<void> {
  const table = await withSession(options, "existing-or-empty", ({ api }) => api.getSupportTable({}));
  await printData(table, options.output ?? "yaml");
}

export async function set(file: string, options: ControlOptions): Promise<void> {
  const table = await readTable(file);
  const { reason } = options;
  await printReceipt(
    await withSession(options, "create", ({ api }) => api.setSupportTable({ table, reason })),
    options,
  );
}

export async function reset(options: ControlOptions): Promise<void> {
  const { reason } = options;
  await printReceipt(await withSession(options, "existing", ({ api }) => api.resetSupportTable({ reason })), options);
}
