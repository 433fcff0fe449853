import { createInterface } from "node:readline/promises";
import { UserError } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { suggestChoice } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { EXIT } from "../exit.ts";
import { say } from "../output/print.ts";
import { oneLine } from "../output/table.ts";
import { DELETABLE_KINDS } from "../program.ts";
import { listAll, withSession } from "../session.ts";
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

export async function deleteResource(
  given: string,
  name: string,
  options: ControlOptions & { yes?: boolean },
): Promise<number> {
  const singular = DELETABLE_KINDS.find((each) => each === given.toLowerCase().replace(/s$/, ""));
  if (!singular) throw new UserError(`${quoted(given)} cannot be deleted. ${suggestChoice(given, DELETABLE_KINDS)}`);
  const kind = `${singular}s` as const;
  if (!options.yes && !(await confirm(`Delete ${singular} ${name}?`))) {
    say("Nothing was deleted.");
    return EXIT.badInput;
  }
  return withSession(options, "existing", async (session) => {
    const { api } = session;
    const users = kind === "plans" ? await upgradesUsingPlan(api, name) : [];
    await printReceipt(await api.delete({ kind, name, reason: options.reason }), options);
    if (kind === "upgrades") await finishNodesInProgress(session, "delete", [name]);
    // Without its Plan an Upgrade can find no target, so resolving it starts nothing.
    if (kind === "plans") await finishNodesInProgress(session, "delete", users, "resolve-channel");
    return EXIT.done;
  });
}
