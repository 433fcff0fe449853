import { unlessLost } from "../adapters/vault.ts";
import type { SecretSource } from "../checks/stored-secret.ts";
import type { Read } from "../model/observations.ts";
import { maskedAgain, valuesOfSecrets } from "../secrets/values.ts";
import { keys } from "../state/keys.ts";
import { SECRET } from "../state/record-types.ts";
import { openSecret } from "../state/sealed.ts";
import type { BorrowedClient } from "./client-pool.ts";

/**
 * Whoever reads a log masks it with the cluster's Secrets. It is masked again with those held here, since the cluster's
 * copy may have been deleted, and since an older agent finds no value inside a file.
 */
export async function readMaskedLogs(
  { table, vault, owner }: SecretSource,
  client: BorrowedClient,
  read: Read<"logs">,
): Promise<string[]> {
  const { namespace, mask } = read;
  const lines = await client.read(read);
  if (lines.length === 0) return [];
  const records = await Promise.all(mask.map((name) => table.get(SECRET, keys.secret(namespace, name, owner))));
  const held = await Promise.all(records.map((record) => record && unlessLost(openSecret(vault, record))));
  const others = mask.filter((_name, index) => !held[index]);
  if (others.length > 0 && (await client.read({ kind: "identity" })).olderAgent) {
    const inCluster = await Promise.all(others.map((name) => client.read({ kind: "secret", namespace, name })));
    // Nobody who could mask these can read them.
    if (inCluster.some((secret) => secret !== null)) return [];
  }
  return maskedAgain(lines, valuesOfSecrets(held.flatMap((content) => content ?? [])));
}
