import { createHmac, randomBytes } from "node:crypto";
import { readFileSync, renameSync, statSync } from "node:fs";
import { explainFault } from "../../../shared/adapters/sqlite/faults.ts";
import { KEY_BYTES } from "../../../shared/adapters/vault.ts";
import { UserError } from "../../../shared/errors.ts";
import { decodeText } from "../../../shared/text/decode.ts";
import { replaceFile } from "./private-files.ts";

class LostKey extends UserError {
  constructor(file: string, problem: string) {
    super(
      `The key ${file} ${problem}, so the stored credentials cannot be decrypted. Restore it from a backup. If it is gone for good, run \`fleetroll reset-key\`, and then import the clusters and apply the Secrets again.`,
      "unavailable",
    );
  }
}

/** Lets the database recognise its key without holding it. */
export function fingerprintOf(key: Buffer): string {
  return createHmac("sha256", key).update("fleetroll key fingerprint").digest("hex");
}

/** The key that a database was made with. */
export function loadKey(file: string, fingerprint: string): Buffer {
  const key = readKey(file);
  if (key === undefined) throw new LostKey(file, "is missing");
  if (fingerprintOf(key) !== fingerprint) throw new LostKey(file, "is not the one that this home was made with");
  return key;
}

/** For a database that has no key yet. A key file that a crash or the user has left there is kept. */
export function ensureKey(file: string): Buffer {
  const existing = readKey(file);
  if (existing !== undefined) return existing;
  const key = randomBytes(KEY_BYTES);
  try {
    replaceFile(file, `${key.toString("base64")}\n`, { durable: true });
  } catch (error) {
    throw explainFault(error, file);
  }
  return key;
}

/** As `ensureKey`, but a damaged file is set aside. */
export function usableKey(file: string): Buffer {
  try {
    return ensureKey(file);
  } catch (error) {
    if (!(error instanceof LostKey)) throw error;
  }
  renameSync(file, `${file}.damaged-${Date.now()}`);
  return ensureKey(file);
}

function readKey(file: string): Buffer | undefined {
  try {
    const stat = statSync(file, { throwIfNoEntry: false });
    if (stat === undefined) return undefined;
    // Reading a pipe would never end.
    if (!stat.isFile()) throw new LostKey(file, "is not a file");
    // Windows has no such mode bits.
    if (process.platform !== "win32" && (stat.mode & 0o077) !== 0) {
      throw new UserError(
        `Other users have access to the key ${file}, which protects your clusters' credentials. Run \`chmod 600\` on it.`,
        "unavailable",
      );
    }
    const key = Buffer.from(decodeText(readFileSync(file)), "base64");
    if (key.length !== KEY_BYTES) throw new LostKey(file, "is damaged");
    return key;
  } catch (error) {
    throw explainFault(error, file);
  }
}
