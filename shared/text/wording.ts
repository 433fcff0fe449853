import { maskUrls } from "../secrets/mask.ts";

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** "a, b, c and 7 more": a message stays short whatever the size of the fleet. */
export function listOf(names: string[], max = 3): string {
  if (names.length > max) return `${names.slice(0, max).join(", ")} and ${names.length - max} more`;
  return names.length < 2 ? names.join("") : `${names.slice(0, -1).join(", ")} and ${names.at(-1)}`;
}

/** Another program's message, for use inside a sentence: shortened, with no URL credentials and no final full stop. */
export function excerpt(text: string, max = 600): string {
  const line = maskUrls(text).trim().replaceAll(/\s+/g, " ").replace(/\.$/, "");
  return line.length > max ? `${line.slice(0, max)}…` : line;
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
