import { UserError } from "../../shared/errors.ts";
import type { Pause } from "../../shared/model/records/upgrade-record.ts";
import { keys } from "../../shared/state/keys.ts";
import { SETTINGS } from "../../shared/state/record-types.ts";
import { RESTORING, RESTORING_KEY, type Restoring } from "../../shared/state/restoring.ts";
import { retryOnConflict, type State, Transaction } from "../../shared/state/transaction.ts";
import { listOf } from "../../shared/text/wording.ts";
import { isoTime } from "../../shared/time/clock.ts";
import type { Census } from "./census.ts";
import type { Site } from "./site.ts";

/** What a pipeline writes by itself, or on `pause --all`, before it is given anything. It stays. */
const FRESH_PARTITIONS = ["settings", "events", "runaways"];
const MAX_NAMED = 50;

export interface Beginning {
  marker: Restoring;
  pause: Pause;
  /** An earlier restore of this backup was interrupted. */
  again: boolean;
}

export function refuseLocalLogins({ localOnly }: Census): void {
  if (localOnly.length === 0) return;
  throw new UserError(
    `The credentials of these clusters run a command (exec) or read a file (tokenFile, or an OIDC kubeconfig), which a pipeline on AWS cannot do: ${listOf(localOnly.toSorted(), MAX_NAMED)}. Nothing was written. In the old home, give each a token with \`fleetroll import NAME --kubeconfig FILE --service-account\`, or delete it, and then make a new backup.`,
  );
}

async function refuseState({ name, store }: Site): Promise<void> {
  for await (const entry of store.everything()) {
    const { partition } = entry.type === "item" ? entry.item.key : entry.key;
    if (FRESH_PARTITIONS.includes(partition)) continue;
    throw new UserError(
      `There is state in ${name} already, and a restore never merges or overwrites. Restore into a new home, with --home, or into a new stack.`,
      "conflict",
    );
  }
}

/** The first write. It pauses the pipeline and marks it as unfinished, or takes over from an interrupted restore. */
export function beginRestore(site: Site, state: State, backup: string, census: Census, by: string): Promise<Beginning> {
  const { table, clock } = state;
  return retryOnConflict(async () => {
    const earlier = await table.get(RESTORING, RESTORING_KEY);
    if (!earlier) await refuseState(site);
    else if (earlier.backup !== backup) {
      throw new UserError(
        `The restore of another backup, that of ${isoTime(earlier.madeAt)}, into ${site.name} has not finished. Run restore again with that file, or restore this one into a new home or stack.`,
        "conflict",
      );
    }
    const own = await table.get(SETTINGS, keys.settings());
    const reason = `restored from the backup of ${isoTime(census.madeAt)}`;
    const pause = (earlier && own?.pause) ?? census.settings.pause ?? { by, at: clock.now(), reason };
    const marker = { backup, madeAt: census.madeAt, copied: earlier?.copied ?? false };
    const transaction = new Transaction(state);
    transaction.put(RESTORING, marker, earlier);
    transaction.put(SETTINGS, { ...own, ...census.settings, pause }, own);
    return (await transaction.commit()) ? { marker, pause, again: earlier !== undefined } : undefined;
  });
}
