import { abortedIn } from "../../engine/target/aborts.ts";
import { targetsDigest } from "../../engine/target/target-set.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import { keys, ranges } from "../keys.ts";
import { RESOLUTION, ROLLOUT, UPGRADE } from "../record-types.ts";
import { putRecord } from "../transaction.ts";
import type { Migration, Step } from "./step.ts";

async function migrateUpgrade(migration: Migration, name: string): Promise<void> {
  const { table } = migration;
  const resolution = await table.get(RESOLUTION, keys.resolution(name));
  const { barred = [] } = resolution ?? {};
  if (!resolution || resolution.aborted || barred.length === 0) return;
  const rollouts = await table.all(ROLLOUT, ranges.rollouts(name));
  const isBarred = ({ phase, plans }: Rollout): boolean => phase === "Aborted" && barred.includes(targetsDigest(plans));
  // A version that has since started again, under another hash, must not be stopped halfway.
  const aborted = rollouts.filter(isBarred).flatMap((rollout) => {
    const later = rollouts.filter(({ number }) => number > rollout.number).flatMap(({ plans }) => plans);
    return abortedIn(rollout).filter(
      ({ name, version }) => !later.some((plan) => plan.name === name && plan.version === version),
    );
  });
  if (aborted.length === 0) return;
  const written = await putRecord(migration, RESOLUTION, { ...resolution, aborted }, resolution);
  if (!written) throw new Error(`Upgrade ${name} has changed during its migration`);
}

/** Format 1 recorded an earlier rollout's abort only as a digest of its hashes. */
export const abortsBelongToVersions: Step = {
  name: "aborted-versions",
  async run(migration) {
    for (const { resource } of await migration.table.all(UPGRADE, ranges.upgrades))
      await migrateUpgrade(migration, resource.metadata.name);
  },
};
