import { checkPruneFlags } from "../../shared/apply/input.ts";
import { UserError } from "../../shared/errors.ts";
import { type AppliedItem, titleOf } from "../../shared/model/api/changes.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import { DEFAULT_NAMESPACE } from "../../shared/model/metadata.ts";
import { shortNameSchema } from "../../shared/model/names.ts";
import { listOf } from "../../shared/text/wording.ts";
import { type FileFlags, type ReadResources, readResources } from "../input/read-resources.ts";
import { printResult, warn } from "../output/print.ts";
import { withLocations } from "../run-input.ts";
import { type PipelineFlags, warnIfIdle, withSession } from "../session.ts";

export interface ApplyFlags extends FileFlags {
  applyset?: string;
  prune?: boolean;
  pruneClusters?: boolean;
}

const MAX_FIELDS = 20;

/** The same for `apply` and for `diff`. */
export async function readApplyInput(flags: ApplyFlags): Promise<{ files: ReadResources; input: Input<"diff"> }> {
  const { applyset: applySet, prune, pruneClusters } = flags;
  const [fault] = shortNameSchema.optional().safeParse(applySet).error?.issues ?? [];
  if (fault) throw new UserError(`--applyset ${fault.message}`);
  const files = await readResources(flags);
  if (prune && files.leftOut.length > 0) {
    const refusal =
      "--prune would take what was not read for removed, so nothing was done. Have it read, or move it elsewhere:";
    throw new UserError([refusal, ...files.leftOut].join("\n"));
  }
  warn(...files.warnings);
  const input = { resources: files.resources, applySet, prune, pruneClusters };
  // Before a home is made.
  checkPruneFlags(input);
  return { files, input };
}

export function formatApplied({ result, fields = [], ...id }: AppliedItem): string {
  const title = titleOf(id.namespace === DEFAULT_NAMESPACE ? { ...id, namespace: undefined } : id);
  return `${title} ${result}${fields.length > 0 ? `: ${listOf(fields, MAX_FIELDS)}` : ""}`;
}

export async function apply(options: PipelineFlags & ApplyFlags & { reason?: string }): Promise<void> {
  const { files, input } = await readApplyInput(options);
  return withSession(options, "create", async (session) => {
    const applied = await withLocations(files, session.api.apply({ ...input, reason: options.reason }));
    await printResult(options, applied, [[...applied.items.map(formatApplied), ...applied.notes].join("\n")]);
    warn(...applied.warnings);
    if (applied.items.some(({ kind, result }) => kind === "Upgrade" && result !== "deleted")) warnIfIdle(session);
  });
}
