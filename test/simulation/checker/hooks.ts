import type { Rule } from "./change.ts";
import type { CommandLog } from "./commands.ts";
import type { FinalState, HookDelivery, SentAction, StoredEvent, Violation } from "./contract.ts";
import { isRollback } from "./notation.ts";
import type { HistoryEntry, Status } from "./product.d.ts";
import type { FinalContext } from "./reasons.ts";
import { DECISION_MS } from "./tolerances.ts";
import type { TrackedCluster } from "./tracked-cluster.ts";

// The rules of hooks, as their receivers and the cluster see them.

type Sender = Pick<SentAction, "pipeline" | "upgrade">;

/** Those that every possible version of the Upgrade has. */
function hookNames(commands: CommandLog, upgrade: string, when: string, kind: "http" | "job"): string[] {
  const [first = [], ...others] = commands.upgrades
    .presentSince(upgrade, -Infinity)
    .map(({ hooks = [] }) => hooks.flatMap((hook) => (hook.when === when && hook[kind] ? hook.name : [])));
  return first.filter((name) => others.every((names) => names.includes(name)));
}

function deliveriesOf({ hookDeliveries }: TrackedCluster, { pipeline, upgrade }: Sender): HookDelivery[] {
  return hookDeliveries.filter((each) => each.pipeline === pipeline && each.data.upgrade === upgrade);
}

function jobPassed({ cluster }: TrackedCluster, hook: string, since: number): boolean {
  const passes = (entry: HistoryEntry): boolean =>
    entry.type === "podEnded" && entry.step === "hook" && entry.plan === hook && entry.exitCode === 0;
  return cluster.history.some((entry) => entry.at >= since && passes(entry));
}

export function checkDelivery(
  delivery: HookDelivery,
  tracked: TrackedCluster,
  commands: CommandLog,
  now: number,
): Violation[] {
  const { pipeline, handledSince, data } = delivery;
  const { upgrade, hook, maintenance, outcome, id } = data;
  const earlier = deliveriesOf(tracked, { pipeline, upgrade });
  const subject = `The hook ${hook} of ${tracked.name}`;
  // After a retry, the same outcome is news again.
  const ofSameTry = earlier.filter(
    ({ timestamp, data }) => outcome === undefined || timestamp === delivery.timestamp || data.id === id,
  );
  const repeated = ofSameTry.find(
    ({ data }) => data.maintenance === maintenance && data.hook === hook && data.outcome === outcome,
  );
  if (repeated)
    return repeated.data.id === id ? [] : [{ promise: "Once", message: `${subject} was repeated with another id.` }];
  if (earlier.some(({ data }) => data.id === id))
    return [{ promise: "Once", message: `${subject} has the id of another message, and would be dropped.` }];
  if (outcome !== undefined) return [];

  const since = Math.max(handledSince, now - DECISION_MS);
  const held = commands.holds.since(tracked.name, since).every((until = 0) => until > now + DECISION_MS);
  if (held || commands.paused(upgrade, tracked.name, since).surely)
    return [{ promise: "Calendar", message: `${subject} began while ${held ? "held" : "paused"}.` }];
  const last = earlier.findLast(({ data }) => data.maintenance !== maintenance)?.data.maintenance;
  const ended = earlier.some(({ data }) => data.maintenance === last && data.outcome !== undefined);
  return last === undefined || ended || hookNames(commands, upgrade, "afterCluster", "http").length === 0
    ? []
    : [{ promise: "NeverSilent", message: `${subject} began again, and the last end was never sent.` }];
}

/** A rollback goes on without its hooks. */
export const hooksComeFirst: Rule = ({ opens, nodeRun, firstSeen, sent, tracked, commands, label }) => {
  const first = firstSeen.get(nodeRun?.run ?? "");
  if (!opens || !nodeRun || isRollback(nodeRun.plan)) return undefined;
  if (first?.pipeline !== sent.pipeline || first.upgrade !== sent.upgrade) return undefined;
  const deliveries = deliveriesOf(tracked, sent);
  const isOver = (maintenance: string): boolean =>
    deliveries.some(({ data }) => data.maintenance === maintenance && (data.outcome ?? "Succeeded") !== "Succeeded");
  const open = deliveries.filter(({ accepted, data }) => accepted && !isOver(data.maintenance));
  const missing =
    hookNames(commands, sent.upgrade, "beforeCluster", "http").find(
      (name) => !open.some(({ data }) => data.hook === name),
    ) ?? hookNames(commands, sent.upgrade, "beforeCluster", "job").find((name) => !jobPassed(tracked, name, -Infinity));
  return missing && `${label} started before the hook ${missing} had passed.`;
};

/** Within one maintenance, a hook gets another Job only if the last one has failed or was deleted. */
export function repeatedHookJob(sent: SentAction, tracked: TrackedCluster, commands: CommandLog): Violation[] {
  const { action, upgrade } = sent;
  const hook = action.kind === "createJob" ? action.job.metadata.labels["fleetroll/hook"] : undefined;
  const maintenance = deliveriesOf(tracked, sent).at(-1)?.data.maintenance;
  if (action.kind !== "createJob" || !hookNames(commands, upgrade, "beforeCluster", "job").includes(hook ?? ""))
    return [];
  const key = `${sent.pipeline} ${maintenance} ${hook}`;
  const [last, { name }] = [tracked.hookJobs.get(key), action.job.metadata];
  tracked.hookJobs.set(key, name);
  const stands = tracked.cluster.jobs().some((job) => job.name === last && job.name !== name && job.verdict?.succeeded);
  return stands && maintenance
    ? [{ promise: "Once", message: `The hook ${hook} of ${tracked.name} got a second Job.` }]
    : [];
}

export function doneWithoutHooks(
  { pipeline, event }: StoredEvent,
  tracked: TrackedCluster,
  commands: CommandLog,
): string | undefined {
  const { type, upgrade = "" } = event;
  if (type !== "ClusterSucceeded" || commands.rollbacks(upgrade).length > 0) return undefined;
  const own = [...tracked.upgraded.values()].filter(
    (run) => run.start && run.pipeline === pipeline && run.upgrade === upgrade,
  );
  if (own.length === 0) return undefined;
  const since = Math.max(...own.map((run) => run.since));
  const told = deliveriesOf(tracked, { pipeline, upgrade }).filter(
    ({ accepted, at, data }) => accepted && at >= since && data.outcome === "Succeeded",
  );
  const missing =
    hookNames(commands, upgrade, "afterCluster", "job").find((name) => !jobPassed(tracked, name, since)) ??
    hookNames(commands, upgrade, "afterCluster", "http").find((name) => !told.some(({ data }) => data.hook === name));
  return missing && `${tracked.name} has succeeded, though the hook ${missing} has not passed since its last node.`;
}

/** Whether the cluster may still come to an end, and whether it may have a node in progress. */
function progressIn(status: Status | undefined, name: string): { open: boolean; working: boolean } {
  const cluster = status?.clusters.find((each) => each.name === name);
  const working = cluster?.nodes.some(({ phase }) => /Preparing|Draining|Upgrading|Verifying/.test(phase)) ?? false;
  const stopped = !status || /Aborted|Failed/.test(status.phase);
  const waits =
    cluster !== undefined && (cluster.reason === "Held" || /Pending|Running|Blocked|Paused/.test(cluster.phase));
  return {
    open: working || (waits && !stopped),
    working: working || (waits && /Running|Blocked/.test(cluster.phase) && cluster.reason !== "Paused"),
  };
}

/** Whoever was told of a beginning has been sent its end, and no silence is left over. */
export async function unendedHooks(
  { api, pipeline, silences }: FinalState,
  { fleet, commands }: FinalContext,
): Promise<Violation[]> {
  const messages: string[] = [];
  for (const upgrade of commands.upgrades.names()) {
    const status = await api.status({ upgrade }).catch(() => undefined);
    for (const tracked of fleet) {
      const { open, working } = progressIn(status, tracked.name);
      // A node that was in progress when it was deleted, or in an older rollout, is in no status.
      const busy = working || tracked.nodeRuns().some((run) => run.pipeline === pipeline && run.upgrade === upgrade);
      // A deleted cluster is not kept for long because of a server that refuses.
      const deleted = commands.entries.some(
        ({ command }) => command.kind === "delete" && command.name === tracked.name,
      );
      const active = silences.filter((each) => each.upgrade === upgrade && each.cluster === tracked.name).length;
      if (active > (busy || deleted ? 1 : 0))
        messages.push(`${tracked.name} is left with ${active} silence(s) of ${upgrade}.`);

      const deliveries = deliveriesOf(tracked, { pipeline, upgrade });
      const last = deliveries.at(-1)?.data.maintenance;
      if (last === undefined || open || busy) continue;
      // A rollback gives the end of the release's maintenance one try.
      const triedOnce = ({ rollout }): boolean => status?.rollback !== undefined && rollout !== status.rollout;
      for (const name of hookNames(commands, upgrade, "afterCluster", "http")) {
        if (
          !deliveries.some(
            ({ accepted, data }) =>
              data.maintenance === last && data.hook === name && (accepted || deleted || triedOnce(data)),
          )
        )
          messages.push(`The hook ${name} of ${tracked.name} was never told the end.`);
      }
    }
  }
  return messages.map((message) => ({ promise: "NeverSilent", message }));
}

/** A receiver has refused a call, or a hook's Job did not simply succeed. */
export function hasHookTrouble({ hookDeliveries, hookJobRefused, cluster }: TrackedCluster): boolean {
  const jobs = (type: string): number =>
    cluster.history.filter((entry) => entry.type === type && "step" in entry && entry.step === "hook").length;
  const succeeded = cluster.jobs().filter(({ step, verdict }) => step === "hook" && verdict?.succeeded).length;
  return hookJobRefused || hookDeliveries.some(({ answered }) => !answered) || jobs("jobCreated") > succeeded;
}
