import { UserError } from "../../shared/errors.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { allItems } from "../all-items.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Session, type Whereabouts, warnIfIdle, withSession } from "../session.ts";
import { parseTarget } from "./target.ts";
import { windDown } from "./wind-down.ts";

export interface SteerOptions extends Whereabouts {
  reason?: string;
  rollout?: string;
  revision?: string;
  all?: boolean;
  stage?: string;
  output?: Format;
}

export async function printReceipt(receipt: Receipt, format: Format): Promise<void> {
  if (format) await printData(receipt, format);
  else print(receipt.message);
  warn(...receipt.warnings);
}

function give(
  options: SteerOptions,
  order: (api: Api) => Promise<Receipt>,
  after: (session: Session) => void | Promise<void>,
): Promise<number> {
  return withSession(options, "existing", async (session) => {
    await printReceipt(await order(session.api), options.output);
    await after(session);
    return EXIT.done;
  });
}

function orderOf(upgrade: string, { reason, rollout, revision }: SteerOptions): Input<"abort"> {
  return { upgrade, reason, rollout, revision };
}

function requireOne(command: string, upgrade: string | undefined, { all, rollout, revision }: SteerOptions): void {
  if ((upgrade === undefined) !== (all === true))
    throw new UserError(`Write either fleetroll ${command} UPGRADE or fleetroll ${command} --all.`);
  if (all && rollout !== undefined)
    throw new UserError("--rollout names one Upgrade's rollout, so it cannot go with --all.");
  if (all && revision !== undefined) throw new UserError("--revision is one Upgrade's, so it cannot go with --all.");
}

async function upgradeNames(api: Api): Promise<string[]> {
  return (await allItems((after) => api.listUpgrades({ after }))).map(({ metadata }) => metadata.name);
}

export function pause(upgrade: string | undefined, options: SteerOptions): Promise<number> {
  requireOne("pause", upgrade, options);
  return give(
    options,
    (api) => (upgrade === undefined ? api.pauseAll({ reason: options.reason }) : api.pause(orderOf(upgrade, options))),
    async (session) => windDown(session, "pause", upgrade === undefined ? await upgradeNames(session.api) : [upgrade]),
  );
}

export function resume(upgrade: string | undefined, options: SteerOptions): Promise<number> {
  requireOne("resume", upgrade, options);
  return give(
    options,
    (api) =>
      upgrade === undefined ? api.resumeAll({ reason: options.reason }) : api.resume(orderOf(upgrade, options)),
    warnIfIdle,
  );
}

export function abort(upgrade: string, options: SteerOptions): Promise<number> {
  return give(
    options,
    (api) => api.abort(orderOf(upgrade, options)),
    (session) => windDown(session, "abort", [upgrade]),
  );
}

export function approve(upgrade: string, stage: string, options: SteerOptions): Promise<number> {
  return give(options, (api) => api.approve({ ...orderOf(upgrade, options), stage }), warnIfIdle);
}

export function retryOrSkip(
  action: "retry" | "skip",
  upgrade: string,
  target: string | undefined,
  options: SteerOptions,
): Promise<number> {
  const aim = target === undefined ? {} : parseTarget(target);
  const { stage } = options;
  if (stage !== undefined && target !== undefined)
    throw new UserError("Write either fleetroll skip UPGRADE CLUSTER[/NODE] or fleetroll skip UPGRADE --stage NAME.");
  const order = { ...orderOf(upgrade, options), ...aim, ...(stage !== undefined && { stage }) };
  return give(options, (api) => api[action](order), warnIfIdle);
}
