import { UserError } from "../errors.ts";
import type { WebProblem } from "../http/request.ts";
import type { SecretContent } from "../model/actions.ts";
import { listOf, trimEnd } from "../text/wording.ts";
import { ranges } from "./keys.ts";
import { SECRET } from "./record-types.ts";
import { openSecret, type SealedStore } from "./sealed.ts";

const PREFERRED_NAMESPACE = "system-upgrade";

export type SecretValues = Map<string, string>;

export interface SecretSource extends SealedStore {
  /** The run whose Secrets these are. Undefined for those from `apply`. */
  owner: string | undefined;
}

/** The Secret that a check, a hook or a notification names. Its values lose the line breaks that editors add. */
export async function readStoredSecret(
  { table, vault, owner }: SecretSource,
  name: string,
): Promise<SecretValues | WebProblem> {
  const records = await table.all(SECRET, ranges.secrets(name, owner));
  const preferred = records.find(({ namespace }) => namespace === PREFERRED_NAMESPACE);
  const record = preferred ?? records[0];
  if (!record)
    return { problem: `the Secret ${name} is not stored; put it in a file beside the Upgrade, and apply that` };
  if (!preferred && records.some(({ hash }) => hash !== record.hash)) {
    const namespaces = listOf(records.map(({ namespace }) => namespace));
    return {
      problem: `there are different Secrets named ${name} in ${namespaces}; apply the one to use in ${PREFERRED_NAMESPACE}`,
    };
  }
  try {
    return decodeSecret(await openSecret(vault, record));
  } catch (error) {
    if (error instanceof UserError) return { problem: trimEnd(error.message, ".") };
    throw error;
  }
}

export function decodeSecret({ data }: SecretContent): SecretValues {
  const decode = (base64: string): string => trimEnd(Buffer.from(base64, "base64").toString(), "\r\n");
  return new Map(Object.entries(data).map(([key, encoded]) => [key, decode(encoded)]));
}

/** The value under the first of `keys` that has one, or else the Secret's only value. Never empty. */
export function valueUnder(values: SecretValues, ...keys: string[]): string | undefined {
  const [only] = values.size === 1 ? values.values() : [];
  return keys.map((key) => values.get(key)).find(Boolean) ?? (only || undefined);
}
