import { tryLock } from "../../runtime/embedded/home/lock.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import type { Preview, Status } from "../../shared/model/api/views.ts";
import type { Message } from "../../shared/model/messages.ts";
import { isIntendedWait } from "../../shared/model/reasons.ts";
import { quoted } from "../../shared/text/wording.ts";
import { parseTarget, parseTimeout } from "../arguments.ts";
import { EXIT } from "../exit.ts";
import { formatRollback } from "../output/preview.ts";
import { print, printData, say, warn } from "../output/print.ts";
import { formatStatus } from "../output/status.ts";
import { isIdle, REAL_WORLD, type Session, withSession } from "../session.ts";
import { startLocalRunner } from "../watch/local-runner.ts";
import { exitCodeFor, RolloutWatcher, type WatchResult } from "../watch/watcher.ts";
import type { ControlOptions } from "./control.ts";

export interface RollbackOptions extends ControlOptions {
  dryRun?: boolean;
  ignore: string[];
  timeout?: string;
}

function parseIgnore(given: string[]): Input<"rollback">["ignore"] {
  const other = given.find((reason) => reason !== "Frozen");
  if (other !== undefined)
    throw new UserError(`--ignore: a rollback can only ignore Frozen, and not ${quoted(other)}.`);
  return given.length > 0 ? ["Frozen"] : undefined;
}

async function previewAllPages(api: Api, input: Input<"rollback">): Promise<Preview> {
  const { next, ...preview } = await api.previewRollback(input);
  for (let after = next; after !== undefined; ) {
    const page = await api.previewRollback({ ...input, after });
    preview.clusters.push(...page.clusters);
    after = page.next;
  }
  return preview;
}

/** Undefined for an Upgrade that cannot be rolled back at all. Its preview says how to go back instead. */
async function order(api: Api, command: Input<"rollback">): Promise<Receipt | undefined> {
  try {
    return await api.rollback(command);
  } catch (error) {
    const refused = error instanceof UserError && error.code === "conflict";
    if (refused && (await api.previewRollback(command)).blockers.length > 0) return undefined;
    throw error;
  }
}

function isRefused({ blockers, clusters }: Preview): boolean {
  return [...blockers, ...clusters.flatMap((cluster) => cluster.blockers)].some(
    ({ reason }) => reason === "RollbackRefused",
  );
}

/** After a `run` no process works on the home, so this one does. It does not sit out a freeze or a pause. */
async function runHere(session: Session, upgrade: string, deadline?: number): Promise<WatchResult | undefined> {
  const { api, home } = session;
  const lock = home && isIdle(session) ? tryLock(home.path, "rollback") : undefined;
  if (!home || !lock) return undefined;
  say("Nothing else is working on this home, so this command runs the rollback.");
  // Channels are not resolved here, since a new version would start a rollout.
  const wants = (message: Message): boolean =>
    "upgrade" in message && message.upgrade === upgrade && message.type !== "resolve-channel";
  const until = ({ ended, inProgress, reason }: Status): boolean =>
    ended || (inProgress === 0 && reason !== undefined && isIntendedWait(reason));
  const watcher = new RolloutWatcher();
  const runner = startLocalRunner(home, REAL_WORLD, watcher, wants);
  let watched: WatchResult | undefined;
  try {
    watched = await watcher.watch(api, { upgrades: [upgrade], deadline, until, beforePoll: () => true });
    return watched;
  } finally {
    await runner.end(watched?.outcome);
    lock.release();
  }
}

export function rollback(upgrade: string, target: string | undefined, options: RollbackOptions): Promise<number> {
  const { reason, rollout, revision, dryRun, output } = options;
  const scope = { upgrade, ...(target !== undefined && parseTarget(target)), ignore: parseIgnore(options.ignore) };
  const deadline = parseTimeout(options.timeout);
  return withSession(options, dryRun ? "snapshot" : "existing", async (session) => {
    const { api } = session;
    const command = { ...scope, rollout, revision, reason };
    // The release is stopped first, since reading a large fleet takes a while.
    const receipt = dryRun ? undefined : await order(api, command);
    const preview = await previewAllPages(api, receipt ? scope : command);
    if (!output) print(formatRollback(preview, receipt?.message ?? "Nothing was changed.").join("\n"));
    warn(...(receipt?.warnings ?? []).filter((warning) => !preview.warnings.includes(warning)));

    const watched = receipt && (await runHere(session, upgrade, deadline));
    const status = watched?.statuses[0];
    if (output) await printData({ ...preview, message: receipt?.message, status }, output);
    else if (status) print("", ...formatStatus(status));
    if (status && !status.ended) say("The rollback has not ended. To go on with it, run the same command again.");
    if (isRefused(preview)) return EXIT.failed;
    return watched && (status?.ended || watched.outcome !== "ended") ? exitCodeFor(watched) : EXIT.done;
  });
}
