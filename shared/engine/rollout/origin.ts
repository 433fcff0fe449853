// Who caused a rollout, and which safeguards they lifted.

import type { Reason } from "../../model/reasons.ts";
import type { Origin } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { listOf } from "../../text/wording.ts";
import { formatTime } from "../../time/format-time.ts";

type Override = NonNullable<Origin["override"]>;

function overrideInForce({ resource: { spec } }: UpgradeRecord, now: number): Override | undefined {
  return spec.override && now < Date.parse(spec.override.until) ? spec.override : undefined;
}

export function describeOverride({ windows, freezes = [], until }: Override): string {
  const lifted = [...(windows ? ["the windows"] : []), ...freezes.map((name) => `freeze ${name}`)];
  return `It overrides ${listOf(lifted, 10) || "nothing"} until ${formatTime(until)}.`;
}

/** The reasons to wait that its `ignore`, its `override` and a run's `--ignore` lift. */
export function overridesOf(upgrade: UpgradeRecord, now: number): Reason[] | undefined {
  const override = overrideInForce(upgrade, now);
  const lifted: Reason[] = [...(upgrade.resource.spec.ignore ?? [])];
  if (override?.windows) lifted.push("OutsideWindow");
  if (override?.freezes?.length || upgrade.run?.ignoresFreezesAt !== undefined) lifted.push("Frozen");
  return lifted.length > 0 ? lifted : undefined;
}

export function originOf(upgrade: UpgradeRecord, now: number): Origin {
  const { appliedAt: at, appliedBy, generation } = upgrade;
  return {
    at,
    ...appliedBy,
    generation,
    overrides: overridesOf(upgrade, now),
    override: overrideInForce(upgrade, now),
  };
}
