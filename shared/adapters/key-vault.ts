import { createCipheriv, createDecipheriv, createSecretKey, randomBytes } from "node:crypto";
import type { Binding, Vault } from "./vault.ts";
import { altered, FORMATS, requireFormat } from "./vault-formats.ts";

export const KEY_BYTES = 32;

const FORMAT = FORMATS.local;
const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

function associatedData({ kind, name }: Binding): Buffer {
  return Buffer.from(JSON.stringify([FORMAT, kind, name]));
}

/** A sealed text is `v1.` and then, in base64url, the nonce, the ciphertext and the tag. */
export function keyVault(key: Buffer): Vault {
  if (key.length !== KEY_BYTES) throw new Error(`A vault's key has ${KEY_BYTES} bytes, not ${key.length}.`);
  const secret = createSecretKey(key);

  return {
    async seal(plaintext, binding): Promise<string> {
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, secret, nonce, { authTagLength: TAG_BYTES });
      cipher.setAAD(associatedData(binding));
      const bytes = Buffer.concat([nonce, cipher.update(plaintext, "utf8"), cipher.final(), cipher.getAuthTag()]);
      return `${FORMAT}.${bytes.toString("base64url")}`;
    },

    async open(sealed, binding): Promise<string> {
      requireFormat(sealed, FORMAT, binding);
      const bytes = Buffer.from(sealed.slice(FORMAT.length + 1), "base64url");
      try {
        const decipher = createDecipheriv(CIPHER, secret, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
        decipher.setAAD(associatedData(binding));
        decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
        return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
      } catch {
        throw altered(binding);
      }
    },
  };
}
