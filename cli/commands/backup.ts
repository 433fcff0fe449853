import { UserError } from "../../shared/errors.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { isoTime, systemClock } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { backUp } from "../backup/back-up.ts";
import { BackupIndex } from "../backup/backup-index.ts";
import { BackupFile, resolveBackupPath } from "../backup/file.ts";
import { migrateBackup } from "../backup/migrate-backup.ts";
import { readPassphrase } from "../backup/passphrase.ts";
import type { Contents } from "../backup/records.ts";
import { restoreInto } from "../backup/restore.ts";
import { resolveStorage, type StorageFlags, withStorage } from "../backup/storage.ts";
import { printResult, say, warn } from "../output/print.ts";
import { localUser } from "../session.ts";

export interface BackupOptions extends StorageFlags {
  passphraseFile?: string;
}

const SHORT_PASSPHRASE = 12;

function requireFile(file: string): void {
  if (file === "" || file === "-") throw new UserError("Name a file. A backup does not go through a pipe.");
}

function formatContents({ clusters, plans, upgrades, secrets, tokens, events }: Contents): string {
  const amounts = { cluster: clusters, Plan: plans, Upgrade: upgrades, Secret: secrets, token: tokens, event: events };
  const parts = Object.entries(amounts).map(([noun, amount]) => count(amount, noun));
  return listOf(parts, parts.length);
}

export async function backup(file: string, options: BackupOptions): Promise<void> {
  const location = resolveStorage(options, "backup", process.env);
  requireFile(file);
  // Problems with the file or the home are reported before the user types a passphrase twice.
  resolveBackupPath(file);
  await withStorage(location, "backup", async (storage) => {
    const passphrase = await readPassphrase(options.passphraseFile, "new");
    if (passphrase.length < SHORT_PASSPHRASE)
      warn(
        `A passphrase of under ${SHORT_PASSPHRASE} characters can be guessed, and this one guards root on every node.`,
      );
    const madeAt = systemClock.now();
    const counts = await backUp(storage, file, passphrase, madeAt);
    await printResult(options, { file, madeAt: isoTime(madeAt), counts }, [
      `Wrote ${formatContents(counts)} from ${storage.name} to ${file}.`,
    ]);
  });
}

function nextSteps(onAws: boolean): string[] {
  return [
    "Everything is paused. Nodes that are in progress will be finished or uncordoned, and no other starts. To continue:",
    "  1. Stop the old pipeline, if it still runs.",
    "  2. Apply your current files, and revoke any token again that was revoked since the backup.",
    `  3. fleetroll resume --all${onAws ? " --server URL" : ", and start fleetroll serve or fleetroll run, with this home"}`,
  ];
}

export async function restore(file: string, options: BackupOptions): Promise<void> {
  const location = resolveStorage(options, "restore", process.env);
  requireFile(file);
  const opened = new BackupFile(file);
  try {
    const reader = await migrateBackup(await opened.unlock(() => readPassphrase(options.passphraseFile, "existing")));
    const index = await BackupIndex.read(reader);
    const { name, onAws } = await withStorage(location, "restore", async (storage) => {
      await restoreInto(storage, reader, index, localUser(), systemClock);
      return storage;
    });
    const missed = index.clustersWithoutCredential();
    const [madeAt, counts] = [isoTime(index.madeAt), { ...index.contents }];
    counts.clusters -= missed.length;
    await printResult(options, { file, madeAt, counts }, [
      `Restored ${formatContents(counts)} into ${name}, as of ${formatTime(madeAt)}.`,
    ]);
    if (missed.length > 0)
      warn(
        `The backup was made during the import of these clusters, so import them again: ${listOf(missed, missed.length)}.`,
      );
    say(...nextSteps(onAws));
  } finally {
    opened.close();
  }
}
