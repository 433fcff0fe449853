import type { Bundle, Edit } from "../../../shared/apply/edits.ts";
import { withRefresh } from "../../../shared/engine/target/resolution.ts";
import type { Call } from "../../../shared/handler-context.ts";
import { plansOf, type UpgradeSpec } from "../../../shared/model/upgrade.ts";
import { keys } from "../../../shared/state/keys.ts";
import { RESOLUTION } from "../../../shared/state/record-types.ts";
import { appliedUpgrades } from "../../../shared/state/rollouts.ts";
import { retryOnConflict, Transaction } from "../../../shared/state/transaction.ts";

async function followsChannel(spec: UpgradeSpec, { library }: Bundle): Promise<boolean> {
  if (spec.kubernetes) return spec.kubernetes.version === undefined;
  const plans = await Promise.all(plansOf(spec).map((name) => library.plan(name)));
  return plans.some((plan) => plan !== undefined && plan.spec.version === undefined);
}

function refresh(call: Call, upgrade: string): Promise<true> {
  return retryOnConflict(async () => {
    const resolution = await call.table.get(RESOLUTION, keys.resolution(upgrade));
    if (!resolution) return true;
    const transaction = new Transaction(call);
    transaction.put(RESOLUTION, withRefresh(resolution, call.clock.now()), resolution);
    transaction.send({ type: "resolve-channel", upgrade });
    return (await transaction.commit()) || undefined;
  });
}

/**
 * Has channels read afresh for the Upgrades that were given, or whose Plans were, and that stay as they are. Those
 * that `edits` change have asked for it with their new generation.
 */
export async function refreshChannels(call: Call, bundle: Bundle, edits: Edit[]): Promise<void> {
  const changed = edits.flatMap(({ resource, write }) =>
    write && resource.kind === "Upgrade" ? resource.metadata.name : [],
  );
  const upgrades = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const plans = new Set(bundle.plans.map(({ metadata }) => metadata.name));
  if (upgrades.size + plans.size === 0) return;
  await Promise.all(
    (await appliedUpgrades(call.table)).map(async ({ resource: { metadata, spec } }) => {
      const given = upgrades.has(metadata.name) || plansOf(spec).some((name) => plans.has(name));
      if (!given || changed.includes(metadata.name)) return;
      if (await followsChannel(spec, bundle)) await refresh(call, metadata.name);
    }),
  );
}
