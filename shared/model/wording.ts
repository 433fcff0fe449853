import { maskUrls } from "./mask.ts";

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** "a, b, c and 7 more": a message stays short whatever the size of the fleet. */
export function listOf(names: string[], most = 3): string {
  if (names.length > most) return `${names.slice(0, most).join(", ")} and ${names.length - most} more`;
  return names.length < 2 ? names.join("") : `${names.slice(0, -1).join(", ")} and ${names.at(-1)}`;
}

/** Somebody else's words, bounded and without a URL's credentials or a final stop, to stand inside a sentence. */
export function excerpt(text: string, most = 600): string {
  const line = maskUrls(text).trim().replaceAll(/\s+/g, " ").replace(/\.$/, "");
  return line.length > most ? `${line.slice(0, most)}…` : line;
}
