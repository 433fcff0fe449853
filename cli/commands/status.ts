import { parseTarget, parseTimeout } from "../arguments.ts";
import { EXIT } from "../exit.ts";
import { printResult, say } from "../output/print.ts";
import { formatExplanation, printStatuses } from "../output/status.ts";
import { IDLE_HOME_WARNING, isIdle, type PipelineFlags, warnIfIdle, withSession } from "../session.ts";
import { exitCodeFor, RolloutWatcher } from "../watch/watcher.ts";

export interface StatusOptions extends PipelineFlags {
  rollout?: string;
  watch?: boolean;
  timeout?: string;
}

export async function wait(upgrade: string, options: StatusOptions): Promise<number> {
  const deadline = parseTimeout(options.timeout);
  const watched = await withSession(options, "existing", (session) => {
    const watcher = new RolloutWatcher();
    let wasIdle = false;
    const beforePoll = (): boolean => {
      // Warns one poll late, since the process may have exited because the rollout ended.
      if (wasIdle) watcher.display.note(`warning: ${IDLE_HOME_WARNING}`);
      wasIdle = isIdle(session);
      return false;
    };
    const { api, metered } = session;
    return watcher.watch(api, { upgrades: [upgrade], rollout: options.rollout, deadline, metered, beforePoll });
  });
  await printStatuses(watched.statuses, options.output);
  const stopped = watched.outcome === "interrupted" ? "Stopped watching." : "The timeout has run out.";
  if (watched.outcome !== "ended") say(`${stopped} The rollout is not affected.`);
  return exitCodeFor(watched);
}

export async function status(upgrade: string, options: StatusOptions): Promise<number> {
  if (options.watch) return wait(upgrade, options);
  return withSession(options, "existing", async (session) => {
    const found = await session.api.status({ upgrade, rollout: options.rollout });
    await printStatuses([found], options.output);
    if (!found.ended) warnIfIdle(session);
    return EXIT.done;
  });
}

export function explain(target: string, options: PipelineFlags): Promise<void> {
  return withSession(options, "existing", async (session) => {
    const explanation = await session.api.explain(parseTarget(target));
    await printResult(options, explanation, formatExplanation(explanation));
    if (explanation.upgrades.some(({ nextCheckAt }) => nextCheckAt !== undefined)) warnIfIdle(session);
  });
}
