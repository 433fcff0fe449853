import { UserError } from "../../shared/errors.ts";
import type { Api, Input, Output } from "../../shared/model/api/operations.ts";
import { withoutSecrets } from "../../shared/secrets/urls.ts";
import { EXIT } from "../exit.ts";
import { type Diff, formatDiff } from "../output/diff.ts";
import { formatDiffAsMarkdown } from "../output/diff-markdown.ts";
import { type Format, print, printData, warn } from "../output/print.ts";
import { locateProblem } from "../run-input.ts";
import { listAll, type PipelineFlags, withSession } from "../session.ts";
import { type ApplyFlags, readApplyInput } from "./apply.ts";

interface DiffOptions extends Omit<PipelineFlags, "output">, ApplyFlags {
  output?: Format | "markdown";
  detailedExitcode?: boolean;
}

/** Only an admin's secrets are sent. The server would drop the others' too. */
export async function withSecretsOfAdmin(api: Api, input: Input<"diff">): Promise<Input<"diff">> {
  const { role } = await api.whoAmI({});
  return role === "admin" ? input : { ...input, resources: input.resources.map(withoutSecrets) };
}

async function diffAllPages(api: Api, input: Input<"diff">): Promise<Output<"diff">> {
  const sent = await withSecretsOfAdmin(api, input);
  const first = await api.diff(sent);
  return {
    ...first,
    items: await listAll(async (after) => (after === undefined ? first : api.diff({ ...sent, after }))),
  };
}

export async function diff(options: DiffOptions): Promise<number> {
  const { output, home, server } = options;
  const { files, input } = await readApplyInput({ ...options, localOnly: true });
  const reply = await withSession({ home, server }, "snapshot", ({ api }) => diffAllPages(api, input));
  const { items, clusterEffects, freeingClusterEffects, forecasts, notCompared } = reply;
  const problems = reply.problems.map((problem) => locateProblem(files, problem));
  const found: Diff = {
    items,
    clusterEffects,
    freeingClusterEffects,
    forecasts,
    notCompared,
    problems,
    warnings: [...files.warnings, ...reply.warnings],
  };
  if (output === "json" || output === "yaml") {
    // The counts of effects that free something serve only the layout of the text.
    const { freeingClusterEffects: _count, ...data } = found;
    await printData({ ...data, items: items.map(({ freeing: _freeing, ...item }) => item) }, output);
  } else print((output ? formatDiffAsMarkdown(found) : formatDiff(found)).join("\n"));
  warn(...reply.warnings);
  if (problems.length > 0) throw new UserError(["apply would be refused:", ...problems].join("\n"));
  return options.detailedExitcode && items.length > 0 ? EXIT.foundWork : EXIT.done;
}
