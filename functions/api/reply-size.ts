/** For the lists in one reply. Escaped inside Lambda's own JSON, that stays well under its 6 MB. */
export const MAX_LIST_BYTES = 2_000_000;

export function bytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** As many of the first items as fit. Always at least one, so that paging reaches the end. */
export function firstThatFit<T>(items: T[], maxBytes = MAX_LIST_BYTES): T[] {
  let bytes = 0;
  const firstOver = items.findIndex((item) => {
    bytes += bytesOf(item);
    return bytes > maxBytes;
  });
  return firstOver < 0 ? items : items.slice(0, Math.max(firstOver, 1));
}
