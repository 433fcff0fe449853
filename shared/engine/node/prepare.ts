import type { ActiveTask } from "../../model/records/node-task.ts";
import { excerpt } from "../../text/wording.ts";
import { notArmedWarning } from "../conditions/revert.ts";
import { EXIT } from "../jobs/node-scripts.ts";
import { withRun, withWarning } from "./context.ts";
import { type JobContext, readJobLog } from "./job-state.ts";
import { withRevert } from "./revert.ts";

// The `prepare` of a built-in Plan arms a node's revert, or installs its OS updates. Its exit code says how that went.

/** The script has done its work, and has failed its Job only to say something. */
export function hasSomethingToSay({ task: { run }, record, pods }: JobContext): boolean {
  const code = run.os ? EXIT.rebootDue : run.part && !run.rollback ? EXIT.notArmed : undefined;
  return record.step === "prepare" && code !== undefined && pods.some(({ exitCode }) => exitCode === code);
}

/** Takes the result of a `prepare` that is done into its task. */
export async function recordPrepare(context: JobContext): Promise<ActiveTask> {
  const { task, node, now } = context;
  if (task.run.os) return await recordUpdates(context);
  if (!task.run.part || task.run.rollback) return task;
  if (!hasSomethingToSay(context)) return withRevert(withRun(task, { saved: true }), { at: now });
  const warning = notArmedWarning(node.name, (await readJobLog(context)).at(-1));
  return withRun(task.run.revert ? withWarning(task, warning) : task, { revert: undefined });
}

async function recordUpdates(context: JobContext): Promise<ActiveTask> {
  const lines = await readJobLog(context);
  const found = (pattern: RegExp): string[] => lines.flatMap((line) => pattern.exec(line)?.[1] ?? []);
  const warnings = found(/^warning: (.+)/).map((text) => `Node ${context.node.name}: ${excerpt(text, 400)}.`);
  const task = warnings.reduce(withWarning, context.task);
  // An earlier run may have installed them, and have been released before its reboot.
  const counts = [
    task.os?.changed ?? [],
    found(/^changed: (\d{1,6})$/)
      .slice(-1)
      .map(Number),
  ].flat();
  const changed = counts.length > 0 ? counts.reduce((sum, each) => sum + each) : undefined;
  return { ...task, os: { changed, rebooted: false, rebootDue: hasSomethingToSay(context) } };
}

/** Whether a node whose updates are installed is drained and rebooted next. */
export function mustReboot({ run, os }: ActiveTask): boolean {
  return run.os?.reboot === "always" || (run.os?.reboot === "ifRequired" && os?.rebootDue === true);
}
