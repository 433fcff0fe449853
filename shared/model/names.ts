import * as z from "zod";
import { maskUrls } from "./mask.ts";

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const LABEL_PART = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;

export const LABEL_VALUE_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((part) => DNS_LABEL.test(part));
}

/** The name of a Plan, Cluster or Upgrade. Each ends up in a label, so it is no longer than one. */
export function isShortName(text: string): boolean {
  return text.length <= 63 && isDnsSubdomain(text);
}

export function isLabelValue(text: string): boolean {
  return text === "" || (text.length <= 63 && LABEL_PART.test(text));
}

export function isLabelKey(text: string): boolean {
  const slash = text.indexOf("/");
  const name = text.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isDnsSubdomain(text.slice(0, slash)));
}

/** A user's value for a message: quoted, and cut short when long. */
export function quoted(value: unknown): string {
  const text = maskUrls(String(value));
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text);
}

/** Text that passes `test`. The message is the value, then `complaint`. */
export function textThat(test: (text: string) => boolean, complaint: string): z.ZodString {
  return z.string().refine(test, { error: (issue) => `${quoted(issue.input)} ${complaint}` });
}

function nameRule(length: number, marks: string): string {
  return `is not a valid name: use at most ${length} lower-case letters, digits${marks}, with a letter or digit at each end`;
}

export const dnsLabelSchema = textThat(isDnsLabel, nameRule(63, ' and "-"'));
export const objectNameSchema = textThat(isDnsSubdomain, nameRule(253, ', "-" and "."'));
export const shortNameSchema = textThat(isShortName, nameRule(63, ', "-" and "."'));
export const labelValueSchema = textThat(isLabelValue, `is not a valid label value: use ${LABEL_VALUE_RULE}`);
export const labelKeySchema = textThat(
  isLabelKey,
  `is not a valid key: after an optional prefix such as example.com/, use ${LABEL_VALUE_RULE}`,
);
export const labelsSchema = z.record(labelKeySchema, labelValueSchema);

/** Edits between two words, where swapping neighbours counts as one. Past `most` it may give up. */
function distance(a: string, b: string, most: number): number {
  if (Math.abs(a.length - b.length) > most) return Number.POSITIVE_INFINITY;
  let older: number[] = [];
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row[j] = Math.min(
        (above[j] ?? 0) + 1,
        (row[j - 1] ?? 0) + 1,
        (above[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? (older[j - 2] ?? 0) + 1 : Number.POSITIVE_INFINITY,
      );
    }
    if (row.every((edits) => edits > most)) return Number.POSITIVE_INFINITY;
    older = above;
    above = row;
  }
  return above[b.length] ?? 0;
}

/** The candidate that `word` is most likely a slip for, if any is close. Case is ignored. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = word.toLowerCase();
  let best: string | undefined;
  let fewest = Number.POSITIVE_INFINITY;
  for (const candidate of candidates) {
    const known = candidate.toLowerCase();
    if (typed.length > 2 * known.length + 8) continue;
    const contained = Math.min(typed.length, known.length) >= 4 && (known.includes(typed) || typed.includes(known));
    const most = Math.max(1, Math.max(typed.length, known.length) / 3);
    const edits = contained ? Math.abs(typed.length - known.length) : distance(typed, known, most);
    if (edits < fewest && (contained || edits <= most)) {
      best = candidate;
      fewest = edits;
    }
  }
  return best;
}

/** The cure for a word that is none of a few choices. */
export function likelyOrAll(word: string, choices: readonly string[]): string {
  const likely = nearest(word, choices);
  return likely === undefined ? `Choose among ${choices.join(", ")}.` : `Did you mean ${likely}?`;
}
