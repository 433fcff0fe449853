/** Edits between two words, where swapping neighbours counts as one. Past `max` it may give up. */
function distance(a: string, b: string, max: number): number {
  if (Math.abs(a.length - b.length) > max) return Number.POSITIVE_INFINITY;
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
    if (row.every((edits) => edits > max)) return Number.POSITIVE_INFINITY;
    older = above;
    above = row;
  }
  return above[b.length] ?? 0;
}

/** The candidate that `word` is most likely a typo of, if any is close. Case is ignored. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = word.toLowerCase();
  let best: string | undefined;
  let fewest = Number.POSITIVE_INFINITY;
  for (const candidate of candidates) {
    const known = candidate.toLowerCase();
    if (typed.length > 2 * known.length + 8) continue;
    const contained = Math.min(typed.length, known.length) >= 4 && (known.includes(typed) || typed.includes(known));
    const max = Math.max(1, Math.max(typed.length, known.length) / 3);
    const edits = contained ? Math.abs(typed.length - known.length) : distance(typed, known, max);
    if (edits < fewest && (contained || edits <= max)) {
      best = candidate;
      fewest = edits;
    }
  }
  return best;
}

/** Suggests the nearest choice, or else lists them all. */
export function suggestChoice(word: string, choices: readonly string[]): string {
  const likely = nearest(word, choices);
  return likely === undefined ? `Choose among ${choices.join(", ")}.` : `Did you mean ${likely}?`;
}
