import type { Condition } from "../model/reasons.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { MINUTE } from "../time/clock.ts";
import { durationMs } from "../time/duration.ts";
import type { ClusterReader } from "./cluster-reader.ts";
import { checkFailed } from "./conditions/cluster.ts";

export interface FailingCheck {
  why: Condition;
  /** False if the check could not be made. That blocks the cluster, but never fails it. */
  evaluated: boolean;
  /** It has failed for its whole timeout, which fails the cluster. */
  timedOut: boolean;
}

/** Runs the Upgrade's checks, and returns the worst that does not pass. They have been failing for `waitedMs`. */
export async function failingCheck(
  reader: ClusterReader,
  { checks = [] }: UpgradeSpec,
  waitedMs = 0,
  afterNode?: string,
): Promise<FailingCheck | undefined> {
  const outcomes = await Promise.all(checks.map((check) => reader.check(check)));
  const failing = checks.flatMap(({ name, timeout }, index): FailingCheck[] => {
    const outcome = outcomes[index];
    if (!outcome || outcome.result === "pass") return [];
    const timeoutMs = durationMs(timeout, 10 * MINUTE);
    const evaluated = outcome.result === "fail";
    const timedOut = evaluated && waitedMs >= timeoutMs;
    return [{ why: checkFailed(name, outcome, timedOut ? timeoutMs : undefined, afterNode), evaluated, timedOut }];
  });
  return failing.find((check) => check.timedOut) ?? failing.find((check) => check.evaluated) ?? failing[0];
}
