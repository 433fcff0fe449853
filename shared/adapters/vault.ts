import { createCipheriv, createDecipheriv, createSecretKey, randomBytes } from "node:crypto";
import { UserError } from "../errors.ts";

/** Encrypts ("seals") what the store must not hold in clear text. */
export interface Vault {
  seal(plaintext: string, binding: Binding): Promise<string>;
  /** Fails unless the binding is the one that the text was sealed with. */
  open(sealed: string, binding: Binding): Promise<string>;
}

/** `source-url` is a channel, or a URL in a Plan's container. */
export const URL_KINDS = ["source-url", "check-url", "webhook-url"] as const;

/** Ties a ciphertext to its record, so that it cannot be moved to another. */
export interface Binding {
  kind: "credential" | "secret" | "session" | "call" | (typeof URL_KINDS)[number] | "apply";
  name: string;
}

/** A permanent failure to decrypt, as opposed to a vault that is temporarily unavailable. */
export class Undecryptable extends UserError {}

/** Resolves to undefined if the text can never be decrypted. Other errors pass through. */
export function unlessLost<T>(opening: Promise<T>): Promise<T | undefined> {
  return opening.catch((error: unknown) => {
    if (error instanceof Undecryptable) return undefined;
    throw error;
  });
}

/** A sealed text begins with one of these and a dot. */
export const FORMATS = { local: "v1", kms: "kms1" } as const;

const HOW_TO_MOVE =
  "Move state between homes with `fleetroll backup` and `fleetroll restore`, or import or apply it again.";

function undecryptable({ kind, name }: Binding, cause: string): Undecryptable {
  return new Undecryptable(`The stored ${kind} ${JSON.stringify(name)} cannot be decrypted: ${cause}`, "unavailable");
}

export function alteredError(binding: Binding): Undecryptable {
  return undecryptable(binding, "it was altered, or sealed with another key. Import or apply it again.");
}

export function requireFormat(sealed: string, format: string, binding: Binding): void {
  if (sealed.startsWith(`${format}.`)) return;
  if (sealed.startsWith(`${FORMATS.local}.`))
    throw undecryptable(binding, `it was sealed with a local home's key. ${HOW_TO_MOVE}`);
  if (sealed.startsWith(`${FORMATS.kms}.`))
    throw undecryptable(binding, `it was sealed with a KMS key on AWS. ${HOW_TO_MOVE}`);
  throw undecryptable(binding, "its format is unknown. Upgrade fleetroll, or import or apply it again.");
}

export const KEY_BYTES = 32;

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

function associatedData({ kind, name }: Binding): Buffer {
  return Buffer.from(JSON.stringify([FORMATS.local, kind, name]));
}

/**
 * The vault of a local home, and the inner layer of the KMS vault. A sealed text is `v1.` followed by the nonce, the
 * ciphertext and the tag in base64url.
 */
export function keyVault(key: Buffer): Vault {
  if (key.length !== KEY_BYTES) throw new Error(`A vault's key has ${KEY_BYTES} bytes, not ${key.length}.`);
  const secret = createSecretKey(key);

  return {
    async seal(plaintext, binding): Promise<string> {
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, secret, nonce, { authTagLength: TAG_BYTES });
      cipher.setAAD(associatedData(binding));
      const bytes = Buffer.concat([nonce, cipher.update(plaintext, "utf8"), cipher.final(), cipher.getAuthTag()]);
      return `${FORMATS.local}.${bytes.toString("base64url")}`;
    },

    async open(sealed, binding): Promise<string> {
      requireFormat(sealed, FORMATS.local, binding);
      const bytes = Buffer.from(sealed.slice(FORMATS.local.length + 1), "base64url");
      try {
        const decipher = createDecipheriv(CIPHER, secret, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
        decipher.setAAD(associatedData(binding));
        decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
        return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
      } catch {
        throw alteredError(binding);
      }
    },
  };
}
