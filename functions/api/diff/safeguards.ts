import { healthOf, nodeConcurrencyOf, stagesOf } from "../../../shared/engine/strategy.ts";
import type { Stage, UpgradeSpec } from "../../../shared/model/upgrade.ts";
import { durationMs } from "../../../shared/time/duration.ts";

// The safeguards of an Upgrade that an edit weakens, whether or not a rollout waits for them now.

type Amount = number | string;

/** Of a number and a percentage, either may be the greater as the fleet grows. */
function raised(what: string, was: Amount, is: Amount, least: number): string[] {
  const [from, to] = [Number.parseFloat(String(was)), Number.parseFloat(String(is))];
  if (typeof was === typeof is) return to > from ? [`Raises ${what} from ${was} to ${is}.`] : [];
  return is === least || to === 0 ? [] : [`Changes ${what} from ${was} to ${is}.`];
}

function weakenedStage(was: Stage, is: Stage | undefined): string[] {
  const { name } = was;
  if (!is) {
    return [
      ...(was.approval ? [`Removes stage ${name}, and its need for an approval.`] : []),
      ...(durationMs(was.soak) > 0
        ? [`Removes stage ${name}, and its soak of ${was.soak}. One that has begun still runs to its end.`]
        : []),
    ];
  }
  const soak = is.soak
    ? `Shortens the soak of stage ${name} from ${was.soak} to ${is.soak}.`
    : `Removes the soak of ${was.soak} from stage ${name}.`;
  return [
    ...(was.approval && !is.approval ? [`Stage ${name} no longer needs an approval.`] : []),
    ...(durationMs(is.soak) < durationMs(was.soak) ? [soak] : []),
    ...(is.optional && !was.optional ? [`Stage ${name} may now pass with no cluster at the target.`] : []),
    ...raised(`the concurrency of stage ${name}`, was.concurrency ?? 1, is.concurrency ?? 1, 1),
    ...raised(`the maxFailures of stage ${name}`, was.maxFailures ?? 0, is.maxFailures ?? 0, 0),
    ...raised(`the maxUnreachable of stage ${name}`, was.maxUnreachable ?? 0, is.maxUnreachable ?? 0, 0),
  ];
}

function removed(noun: string, was: { name: string }[] = [], is: { name: string }[] = []): string[] {
  const kept = new Set(is.map(({ name }) => name));
  return was.flatMap(({ name }) => (kept.has(name) ? [] : `Removes the ${noun} ${name}.`));
}

export function weakenedSafeguards(was: UpgradeSpec, is: UpgradeSpec): string[] {
  const stages = new Map(stagesOf(is).map((stage) => [stage.name, stage]));
  const ofNodes = (role: string, servers: boolean): string[] =>
    raised(`the concurrency of ${role}`, nodeConcurrencyOf(was, servers), nodeConcurrencyOf(is, servers), 1);
  return [
    ...stagesOf(was).flatMap((stage) => weakenedStage(stage, stages.get(stage.name))),
    ...ofNodes("servers", true),
    ...ofNodes("workers", false),
    ...(healthOf(was) && !healthOf(is) ? ["Turns off the wait for workloads to come back after each node."] : []),
    ...(is.ignore ?? []).flatMap((reason) =>
      was.ignore?.includes(reason) ? [] : `${reason} no longer blocks a cluster.`,
    ),
    ...removed("check", was.checks, is.checks),
    ...removed("hook", was.hooks, is.hooks),
  ];
}
