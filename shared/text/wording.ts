import { maskUrls } from "../secrets/mask.ts";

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

/** Not a pattern such as `/x+$/`, which takes quadratic time on a long run that is not at the end. */
export function trimEnd(text: string, characters: string): string {
  let end = text.length;
  while (end > 0 && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

/** A user's value for a message: quoted, and cut short when long. */
export function quoted(value: unknown): string {
  const text = maskUrls(String(value));
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text);
}

/** How a command names this node, or this cluster. */
export function targetOf(of: { upgrade: string; cluster: string; node?: string }): string {
  return `${of.upgrade} ${of.cluster}${of.node === undefined ? "" : `/${of.node}`}`;
}
