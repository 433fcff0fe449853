import { type Binding, Undecryptable } from "./vault.ts";

/** A sealed text begins with one of these and a dot. */
export const FORMATS = { local: "v1", kms: "kms1" } as const;

const MOVE = "Move state between homes with `fleetroll backup` and `fleetroll restore`, or import or apply it again.";

function unreadable({ kind, name }: Binding, cause: string): Undecryptable {
  return new Undecryptable(`The stored ${kind} ${JSON.stringify(name)} cannot be decrypted: ${cause}`, "unavailable");
}

export function altered(binding: Binding): Undecryptable {
  return unreadable(binding, "it was altered, or sealed with another key. Import or apply it again.");
}

export function requireFormat(sealed: string, format: string, binding: Binding): void {
  if (sealed.startsWith(`${format}.`)) return;
  if (sealed.startsWith(`${FORMATS.local}.`))
    throw unreadable(binding, `it was sealed with a local home's key. ${MOVE}`);
  if (sealed.startsWith(`${FORMATS.kms}.`)) throw unreadable(binding, `it was sealed with a KMS key on AWS. ${MOVE}`);
  throw unreadable(binding, "its format is unknown. Upgrade fleetroll, or import or apply it again.");
}
