import type { Home } from "../../runtime/embedded/home/home.ts";
import { tryLock } from "../../runtime/embedded/home/lock.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import type { Message } from "../../shared/model/messages.ts";
import { keys } from "../../shared/state/keys.ts";
import { UPGRADE } from "../../shared/state/record-types.ts";
import { createTable } from "../../shared/state/table.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { parseTarget } from "../arguments.ts";
import { printResult, say, warn } from "../output/print.ts";
import { isIdle, listAll, type PipelineFlags, REAL_WORLD, type Session, warnIfIdle, withSession } from "../session.ts";
import { resolveAlertsIfIdle } from "../watch/last-notifications.ts";
import { startLocalRunner } from "../watch/local-runner.ts";
import { RolloutWatcher } from "../watch/watcher.ts";

const MAX_FINISH_MS = MINUTE;

/** Such a hook may be waiting to hear of a cluster's end, though no node is in progress. */
async function hasAfterHook({ store }: Home, name: string): Promise<boolean> {
  const upgrade = await createTable(store).get(UPGRADE, keys.upgrade(name));
  return upgrade?.resource.spec.hooks?.some(({ when, http }) => http && when === "afterCluster") ?? false;
}

/**
 * For commands that stop Upgrades from starting nodes. If no process is working on the home, this one finishes or
 * uncordons the nodes in progress, so that an interrupted `run` leaves no cordon behind.
 */
export async function finishNodesInProgress(
  session: Session,
  command: string,
  upgrades: string[],
  also?: Message["type"],
): Promise<void> {
  const { api, home } = session;
  if (!home || !isIdle(session)) return;
  const statuses = await Promise.all(upgrades.map((upgrade) => api.status({ upgrade, summary: true })));
  const busy = statuses.some(({ inProgress }) => inProgress > 0);
  const ended = statuses.filter((status) => status.ended);
  const tells = (await Promise.all(ended.map(({ upgrade }) => hasAfterHook(home, upgrade)))).includes(true);
  const lock = busy || tells ? tryLock(home.path, command) : undefined;
  if (!lock) return resolveAlertsIfIdle(session);
  if (busy) say("Nothing else is working on this home, so this command handles the nodes in progress.");
  // Channels are not resolved here, since a new version would start a rollout.
  const wants = (message: Message): boolean =>
    "upgrade" in message &&
    upgrades.includes(message.upgrade) &&
    (message.type !== "resolve-channel" || message.type === also);
  const watcher = new RolloutWatcher();
  const runner = startLocalRunner(home, REAL_WORLD, watcher, wants);
  try {
    const until = ({ inProgress }: { inProgress: number }): boolean => inProgress === 0;
    const { outcome } = await watcher.watch(api, {
      upgrades,
      deadline: Date.now() + MAX_FINISH_MS,
      until,
      beforePoll: () => true,
    });
    // A `delete` cannot be repeated.
    const remedy = command === "delete" ? "start fleetroll serve" : "run this command again";
    if (outcome !== "ended") warn(`Some nodes are still in progress, and may be cordoned. To finish them, ${remedy}.`);
    await runner.end(outcome);
  } finally {
    await runner.end(undefined);
    lock.release();
  }
}

export interface ControlOptions extends PipelineFlags {
  reason?: string;
  rollout?: string;
  revision?: string;
  all?: boolean;
  stage?: string;
}

export async function printReceipt(receipt: Receipt, options: PipelineFlags): Promise<void> {
  await printResult(options, receipt, [receipt.message]);
  warn(...receipt.warnings);
}

/** For a command that lets a rollout continue. */
function sendCommand(options: ControlOptions, command: (api: Api) => Promise<Receipt>): Promise<void> {
  return withSession(options, "existing", async (session) => {
    await printReceipt(await command(session.api), options);
    await resolveAlertsIfIdle(session);
    warnIfIdle(session);
  });
}

function commandInput(upgrade: string, { reason, rollout, revision }: ControlOptions): Input<"abort"> {
  return { upgrade, reason, rollout, revision };
}

function requireUpgradeOrAll(
  command: string,
  upgrade: string | undefined,
  { all, rollout, revision }: ControlOptions,
): void {
  if ((upgrade === undefined) !== (all === true))
    throw new UserError(`Write either fleetroll ${command} UPGRADE or fleetroll ${command} --all.`);
  if (all && rollout !== undefined)
    throw new UserError("--rollout names one Upgrade's rollout, so it cannot go with --all.");
  if (all && revision !== undefined) throw new UserError("--revision is one Upgrade's, so it cannot go with --all.");
}

async function upgradeNames(api: Api): Promise<string[]> {
  return (await listAll((after) => api.listUpgrades({ after }))).map(({ metadata }) => metadata.name);
}

export function pause(upgrade: string | undefined, options: ControlOptions): Promise<void> {
  requireUpgradeOrAll("pause", upgrade, options);
  return withSession(options, "existing", async (session) => {
    const { api } = session;
    const receipt =
      upgrade === undefined ? api.pauseAll({ reason: options.reason }) : api.pause(commandInput(upgrade, options));
    await printReceipt(await receipt, options);
    await finishNodesInProgress(session, "pause", upgrade === undefined ? await upgradeNames(api) : [upgrade]);
  });
}

export function resume(upgrade: string | undefined, options: ControlOptions): Promise<void> {
  requireUpgradeOrAll("resume", upgrade, options);
  if (upgrade === undefined) return sendCommand(options, (api) => api.resumeAll({ reason: options.reason }));
  return sendCommand(options, (api) => api.resume(commandInput(upgrade, options)));
}

export function abort(upgrade: string, options: ControlOptions): Promise<void> {
  return withSession(options, "existing", async (session) => {
    await printReceipt(await session.api.abort(commandInput(upgrade, options)), options);
    await finishNodesInProgress(session, "abort", [upgrade]);
  });
}

export function approve(upgrade: string, stage: string, options: ControlOptions): Promise<void> {
  return sendCommand(options, (api) => api.approve({ ...commandInput(upgrade, options), stage }));
}

export function retry(upgrade: string, target: string | undefined, options: ControlOptions): Promise<void> {
  const command = { ...commandInput(upgrade, options), ...(target !== undefined && parseTarget(target)) };
  return sendCommand(options, (api) => api.retry(command));
}

export function skip(upgrade: string, target: string | undefined, options: ControlOptions): Promise<void> {
  const subject = target === undefined ? {} : parseTarget(target);
  const { stage } = options;
  if (stage !== undefined && target !== undefined)
    throw new UserError("Write either fleetroll skip UPGRADE CLUSTER[/NODE] or fleetroll skip UPGRADE --stage NAME.");
  const command = { ...commandInput(upgrade, options), ...subject, ...(stage !== undefined && { stage }) };
  return sendCommand(options, (api) => api.skip(command));
}

export function expedite(
  upgrade: string,
  cluster: string,
  options: ControlOptions & { ignoreCalendar?: boolean },
): Promise<void> {
  const { ignoreCalendar } = options;
  return sendCommand(options, (api) => api.expedite({ ...commandInput(upgrade, options), cluster, ignoreCalendar }));
}

export async function hold(cluster: string, options: ControlOptions & { until: string }): Promise<void> {
  const { dayOrInstantSchema } = await import("../../shared/model/calendar.ts");
  const { data: until, error } = dayOrInstantSchema.safeParse(options.until);
  if (error) throw new UserError(`--until ${error.issues[0]?.message}`);
  return withSession(options, "existing", async ({ api }) => {
    await printReceipt(await api.hold({ cluster, until, reason: options.reason }), options);
  });
}

export function unhold(cluster: string, options: ControlOptions): Promise<void> {
  return sendCommand(options, (api) => api.unhold({ cluster, reason: options.reason }));
}

export function redrive(queue: string | undefined, options: ControlOptions): Promise<void> {
  return withSession(options, "existing", async (session) => {
    const receipt = await session.api.redrive({ queue, reason: options.reason });
    await printReceipt(receipt, options);
    if (receipt.moved > 0) warnIfIdle(session);
  });
}
