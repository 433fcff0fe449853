import { createInterface } from "node:readline/promises";
import { isFromRun } from "../../shared/apply/input.ts";
import { UserError } from "../../shared/errors.ts";
import { idOf, titleOf } from "../../shared/model/api/changes.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { suggestChoice } from "../../shared/text/suggest.ts";
import { listOf, quoted } from "../../shared/text/wording.ts";
import { EXIT } from "../exit.ts";
import { type FileFlags, namesFiles, readResources } from "../input/read-resources.ts";
import { printResult, say, warn } from "../output/print.ts";
import { oneLine } from "../output/table.ts";
import { DELETABLE_KINDS } from "../program.ts";
import { withLocations } from "../run-input.ts";
import { listAll, type Session, withSession } from "../session.ts";
import { formatApplied } from "./apply.ts";
import { type ControlOptions, finishNodesInProgress, printReceipt } from "./control.ts";

async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return true;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D reject the question, and mean no.
  const answer = await terminal.question(`${oneLine(question)} [y/N] `).catch(() => "");
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** If no applied Plan has that name, these are the runs that have their own. */
async function upgradesUsingPlan(api: Api, name: string): Promise<string[]> {
  try {
    return (await api.listPlans({ name })).items.flatMap(({ status }) => status.upgrades);
  } catch (error) {
    if (!(error instanceof UserError) || error.code !== "not-found") throw error;
    const upgrades = await listAll((after) => api.listUpgrades({ after }));
    return upgrades.flatMap(({ metadata, spec }) => (spec.plans?.includes(name) ? metadata.name : []));
  }
}

interface DeleteOptions extends ControlOptions, FileFlags {
  yes?: boolean;
  ignoreNotFound?: boolean;
}

/** For the Upgrades that were deleted, and for those that have lost a Plan. */
async function finishStopped(session: Session, deleted: string[], withoutPlan: string[]): Promise<void> {
  await finishNodesInProgress(session, "delete", deleted);
  // Without its Plan an Upgrade can find no target, so resolving it starts nothing.
  await finishNodesInProgress(session, "delete", withoutPlan, "resolve-channel");
}

async function deleteNamed(given: string, name: string, options: DeleteOptions): Promise<boolean> {
  const singular = DELETABLE_KINDS.find((each) => each === given.toLowerCase().replace(/s$/, ""));
  if (!singular) throw new UserError(`${quoted(given)} cannot be deleted. ${suggestChoice(given, DELETABLE_KINDS)}`);
  const kind = `${singular}s` as const;
  if (!options.yes && !(await confirm(`Delete ${singular} ${name}?`))) return false;
  await withSession(options, "existing", async (session) => {
    const users = kind === "plans" ? await upgradesUsingPlan(session.api, name) : [];
    await printReceipt(await session.api.delete({ kind, name, reason: options.reason }), options);
    await finishStopped(session, kind === "upgrades" ? [name] : [], users);
  });
  return true;
}

const MAX_NAMES_IN_QUESTION = 10;

async function deleteFromFiles(options: DeleteOptions): Promise<boolean> {
  const { reason, ignoreNotFound } = options;
  const files = await readResources(options);
  warn(...files.warnings);
  const ofRuns = files.resources.filter(isFromRun).map((resource) => titleOf(idOf(resource)));
  if (ofRuns.length > 0) warn(`Left out, as belonging to fleetroll run: ${listOf(ofRuns)}. Delete those by name.`);
  const resources = files.resources.filter((resource) => !isFromRun(resource)).map(idOf);
  const question = `Delete ${listOf(resources.map(titleOf), MAX_NAMES_IN_QUESTION)}?`;
  if (resources.length > 0 && !options.yes && !(await confirm(question))) return false;
  await withSession(options, "existing", async (session) => {
    const { api } = session;
    const deleted = await withLocations(files, api.deleteResources({ resources, ignoreNotFound, reason }));
    await printResult(options, deleted, [deleted.items.map(formatApplied).join("\n") || "Nothing was deleted."]);
    warn(...deleted.warnings);
    const namesOf = (kind: string): string[] => deleted.items.flatMap((item) => (item.kind === kind ? item.name : []));
    const plans = namesOf("Plan");
    const upgrades = plans.length > 0 ? await listAll((after) => api.listUpgrades({ after })) : [];
    const users = upgrades.filter(
      ({ spec, status }) => !status.fromRun && spec.plans?.some((name) => plans.includes(name)),
    );
    await finishStopped(
      session,
      namesOf("Upgrade"),
      users.map(({ metadata }) => metadata.name),
    );
  });
  return true;
}

export async function deleteResource(
  kind: string | undefined,
  name: string | undefined,
  options: DeleteOptions,
): Promise<number> {
  const fromFiles = namesFiles(options);
  if (fromFiles ? kind !== undefined : name === undefined || options.ignoreNotFound || options.recursive)
    throw new UserError(
      "Write either fleetroll delete KIND NAME or fleetroll delete -f FILE, with the flags for files.",
    );
  if (await (kind !== undefined && name !== undefined ? deleteNamed(kind, name, options) : deleteFromFiles(options)))
    return EXIT.done;
  say("Nothing was deleted.");
  return EXIT.badInput;
}
