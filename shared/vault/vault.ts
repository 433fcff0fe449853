/** Encrypts what the table must not hold in the clear. */
export interface Vault {
  seal(plaintext: string, binding: Binding): Promise<string>;
  /** Fails unless the binding is the one that the text was sealed with. */
  open(sealed: string, binding: Binding): Promise<string>;
}

/** Ties a ciphertext to its record, so that it cannot be moved to another. */
export interface Binding {
  kind: "credential" | "secret";
  name: string;
}
