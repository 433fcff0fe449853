import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** The text of a file that a user wrote: UTF-8, or UTF-16 after a byte order mark. Invalid bytes become U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}
