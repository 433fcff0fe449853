import type { Edit } from "../../../shared/apply/edits.ts";
import { once } from "../../../shared/data/collections.ts";
import { secretsUsedBy } from "../../../shared/engine/jobs/plan-steps.ts";
import { titleOf } from "../../../shared/model/api/changes.ts";
import { clusterComparer } from "./cluster-effects.ts";
import type { Fleets } from "./fleet.ts";
import { deletedUpgradeEffects, rolloutEffects, startsRollout } from "./rollout-effects.ts";
import { addTo, type Counted, type Effect, sentenceForMany, sentenceForOne } from "./sentences.ts";

// Puts each effect of a change with the resource that causes it.

export interface Effects {
  /** By the title of the resource that causes them. */
  byResource: Map<string, Effect[]>;
  /** Those of the Clusters, counted together, and any that no other resource causes. */
  ofClusters: Effect[];
}

/** For an Upgrade that is not changed itself: the first of its Plans, or else of their Secrets, that is. */
function causesOfUpgrades({ before, after }: Fleets, changed: Set<string>): Map<string, string> {
  const causes = [...before.upgrades, ...after.upgrades].flatMap(([name, { plans }]) => {
    const secrets = plans.flatMap((plan) =>
      secretsUsedBy(plan).map((secret) =>
        titleOf({ kind: "Secret", name: secret.name, namespace: plan.metadata.namespace }),
      ),
    );
    const owner = `Upgrade ${name}`;
    const cause = [owner, ...plans.map(({ metadata }) => `Plan ${metadata.name}`), ...secrets].find((title) =>
      changed.has(title),
    );
    return cause ? [[owner, cause] as const] : [];
  });
  return new Map(causes);
}

function changedTitles(edits: Edit[]): Set<string> {
  return new Set(edits.flatMap(({ id, result }) => (result && result !== "unchanged" ? titleOf(id) : [])));
}

export function effectsOf(fleets: Fleets, edits: Edit[], now: number): Effects {
  const { before, after } = fleets;
  const changed = changedTitles(edits);
  const causes = causesOfUpgrades(fleets, changed);
  const byResource = new Map<string, Effect[]>();
  function add(title: string, sentences: Effect[]): void {
    const known = once(byResource, title, (): Effect[] => []);
    for (const sentence of sentences) known.push(sentence);
  }

  // Clusters start a rollout if they leave an Upgrade with none of the distributions that it had.
  const startedByClusters: Effect[] = [];
  for (const [name, upgrade] of after.upgrades) {
    const [cause, earlier] = [causes.get(`Upgrade ${name}`), before.upgrades.get(name)];
    if (cause) add(cause, rolloutEffects(earlier, upgrade));
    else if (startsRollout(earlier, upgrade)) startedByClusters.push(...rolloutEffects(earlier, upgrade));
  }
  for (const [name, upgrade] of before.upgrades)
    if (!after.upgrades.has(name)) add(`Upgrade ${name}`, deletedUpgradeEffects(upgrade));

  const compare = clusterComparer(fleets, now);
  const counts = new Map<string, Map<string, Counted>>();
  const ofClusters = new Map<string, Counted>();
  const names = changed.size > 0 ? new Set([...before.clusters.keys(), ...after.clusters.keys()]) : [];
  for (const name of [...names].sort()) {
    for (const { effect, starts, needsCluster } of compare(name)) {
      const { owner = "" } = effect;
      const cause = needsCluster ? undefined : changed.has(owner) ? owner : causes.get(owner);
      if (!cause) add(`Cluster ${name}`, [sentenceForOne(effect, starts)]);
      addTo(cause ? once(counts, cause, () => new Map()) : ofClusters, effect, name, starts);
    }
  }
  for (const [cause, counted] of counts) add(cause, [...counted.values()].map(sentenceForMany));
  return { byResource, ofClusters: [...startedByClusters, ...[...ofClusters.values()].map(sentenceForMany)] };
}
