export function chunksOf<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_chunk, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** As `Map.groupBy`, which Node.js 20 lacks. */
export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** For each item of `after`, the first unpaired item of `before` with the same key. Earlier kinds of key go first. */
export function pairUp<T>(before: T[], after: T[], keys: ((item: T) => string)[]): Map<T, T> {
  const pairs = new Map<T, T>();
  for (const keyOf of keys) {
    const taken = new Set(pairs.values());
    const left = groupBy(before.filter((item) => !taken.has(item)).reverse(), keyOf);
    for (const item of after.filter((each) => !pairs.has(each))) {
      const match = left.get(keyOf(item))?.pop();
      if (match !== undefined) pairs.set(item, match);
    }
  }
  return pairs;
}

/** Calls `load` once for each key. Later callers share its result. */
export function once<K, V>(cache: Pick<Map<K, V>, "get"> & { set(key: K, value: V): void }, key: K, load: () => V): V {
  const known = cache.get(key);
  if (known !== undefined) return known;
  const answer = load();
  cache.set(key, answer);
  return answer;
}
