import { UserError } from "../errors.ts";

/** Encrypts what the table must not hold in the clear. */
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

/** The text will never open with this vault, as against a vault that is away for now. */
export class Undecryptable extends UserError {}

/** Nothing, for a text that is lost and can only be replaced. */
export function unlessLost<T>(opening: Promise<T>): Promise<T | undefined> {
  return opening.catch((error: unknown) => {
    if (error instanceof Undecryptable) return undefined;
    throw error;
  });
}
