import { UserError } from "../../shared/errors.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { isoTime, systemClock } from "../../shared/time/clock.ts";
import { backUp } from "../backup/back-up.ts";
import { Census } from "../backup/census.ts";
import { migratedBackup } from "../backup/migrate-backup.ts";
import { readPassphrase } from "../backup/passphrase.ts";
import { BackupFile } from "../backup/read-file.ts";
import type { Contents } from "../backup/records.ts";
import { restoreInto } from "../backup/restore.ts";
import { addressOf, type SiteFlags, withSite } from "../backup/site.ts";
import { placeFor } from "../backup/write-file.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { localUser } from "../session.ts";

export interface BackupOptions extends SiteFlags {
  passphraseFile?: string;
  output?: Format;
}

const SHORT_PASSPHRASE = 12;

function requireFile(file: string): void {
  if (file === "" || file === "-") throw new UserError("Name a file. A backup does not go through a pipe.");
}

function contentsText({ clusters, plans, upgrades, secrets, tokens, events }: Contents): string {
  const amounts = { cluster: clusters, Plan: plans, Upgrade: upgrades, Secret: secrets, token: tokens, event: events };
  const parts = Object.entries(amounts).map(([noun, amount]) => count(amount, noun));
  return listOf(parts, parts.length);
}

export async function backup(file: string, options: BackupOptions): Promise<number> {
  const address = addressOf(options, "backup", process.env);
  requireFile(file);
  // What is wrong with the file or the home is said before anybody has typed a passphrase twice.
  placeFor(file);
  await withSite(address, "backup", async (site) => {
    const passphrase = await readPassphrase(options.passphraseFile, "new");
    if (passphrase.length < SHORT_PASSPHRASE)
      warn(
        `A passphrase of under ${SHORT_PASSPHRASE} characters can be guessed, and this one guards root on every node.`,
      );
    const madeAt = systemClock.now();
    const counts = await backUp(site, file, passphrase, madeAt);
    if (options.output) await printData({ file, madeAt: isoTime(madeAt), counts }, options.output);
    else print(`Wrote ${contentsText(counts)} from ${site.name} to ${file}.`);
  });
  return EXIT.done;
}

function nextSteps(onAws: boolean): string[] {
  return [
    "Everything is paused. Nodes that are in progress are seen through or given back, and no other starts. To go on:",
    "  1. Stop the old pipeline, if it still runs.",
    "  2. Apply your current files, and revoke any token again that was revoked since the backup.",
    `  3. fleetroll resume --all${onAws ? " --server URL" : ", and start fleetroll serve or fleetroll run, with this home"}`,
  ];
}

export async function restore(file: string, options: BackupOptions): Promise<number> {
  const address = addressOf(options, "restore", process.env);
  requireFile(file);
  const opened = new BackupFile(file);
  try {
    const reader = await migratedBackup(await opened.unlock(() => readPassphrase(options.passphraseFile, "existing")));
    const census = await Census.of(reader);
    const { name, onAws } = await withSite(address, "restore", async (site) => {
      await restoreInto(site, reader, census, localUser(), systemClock);
      return site;
    });
    const missed = census.clustersWithoutCredential();
    const [madeAt, counts] = [isoTime(census.madeAt), { ...census.contents }];
    counts.clusters -= missed.length;
    if (options.output) await printData({ file, madeAt, counts }, options.output);
    else print(`Restored ${contentsText(counts)} into ${name}, as of ${madeAt}.`);
    if (missed.length > 0)
      warn(
        `The backup was made during the import of these clusters, so import them again: ${listOf(missed, missed.length)}.`,
      );
    say(...nextSteps(onAws));
    return EXIT.done;
  } finally {
    opened.close();
  }
}
