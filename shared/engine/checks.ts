import type { Condition } from "../model/reasons.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { excerpt } from "../text/wording.ts";
import { MINUTE } from "../time/clock.ts";
import { durationMs, formatDuration } from "../time/duration.ts";
import type { ClusterReader } from "./cluster-reader.ts";

export interface FailingCheck {
  why: Condition;
  /** It was evaluated and said no, as against one that could not be evaluated. */
  saidNo: boolean;
  /** It has said no for its whole timeout, which fails the cluster. */
  timedOut: boolean;
}

/** The check that matters most among those that do not pass, if any. `waitedMs` is how long they have had. */
export async function failingCheck(
  reader: ClusterReader,
  spec: UpgradeSpec,
  waitedMs = 0,
): Promise<FailingCheck | undefined> {
  const checks = spec.checks ?? [];
  const results = await Promise.all(checks.map((check) => reader.check(check)));
  const failing = checks.flatMap((check, index): FailingCheck[] => {
    const outcome = results[index];
    if (!outcome || outcome.result === "pass") return [];
    const timeoutMs = durationMs(check.timeout, 10 * MINUTE);
    const saidNo = outcome.result === "fail";
    const timedOut = saidNo && waitedMs >= timeoutMs;
    const state = timedOut
      ? `still fails after ${formatDuration(timeoutMs)}`
      : saidNo
        ? "fails"
        : "cannot be evaluated";
    const message = `Check ${check.name} ${state}: ${excerpt(outcome.message)}.`;
    return [{ why: { reason: "CheckFailed", message }, saidNo, timedOut }];
  });
  return failing.find((check) => check.timedOut) ?? failing.find((check) => check.saidNo) ?? failing[0];
}
