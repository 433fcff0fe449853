import { describe, expect, test } from "vitest";
import type { Vault } from "../../../shared/adapters/vault.ts";

const binding = { kind: "credential", name: "edge-1" } as const;

/** What every Vault must do. Each call of `open` gives one with a key of its own. */
export function vaultContract(name: string, open: () => Promise<Vault>) {
  describe(`${name} as a Vault`, () => {
    test.each([
      ["an empty text", ""],
      ["any character", "é\0😀"],
      ["a large text", "x".repeat(256 * 1024)],
    ])("opens %s that it sealed", async (_, text) => {
      const vault = await open();
      expect(await vault.open(await vault.seal(text, binding), binding)).toBe(text);
    });

    test("never seals a text the same way twice, nor in the clear", async () => {
      const vault = await open();
      const sealed = await vault.seal("hunter2hunter2", binding);
      expect(sealed).not.toContain("hunter2");
      expect(await vault.seal("hunter2hunter2", binding)).not.toBe(sealed);
    });

    test("refuses another record, another key, and a text that was altered or cut", async () => {
      const vault = await open();
      const sealed = await vault.seal("a token of some length", binding);
      const at = sealed.length - 25;
      const altered = sealed.slice(0, at) + (sealed[at] === "A" ? "B" : "A") + sealed.slice(at + 1);
      await expect(vault.open(sealed, { ...binding, name: "edge-2" })).rejects.toThrow(/"edge-2" cannot be decrypted/);
      await expect(vault.open(sealed, { ...binding, kind: "secret" })).rejects.toThrow(/cannot be decrypted/);
      await expect((await open()).open(sealed, binding)).rejects.toThrow(/cannot be decrypted/);
      for (const text of [altered, sealed.slice(0, -4), sealed.slice(0, 8), `x${sealed}`, ""]) {
        await expect(vault.open(text, binding)).rejects.toThrow(/cannot be decrypted/);
      }
    });
  });
}
