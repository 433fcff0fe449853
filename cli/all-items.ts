/** Follows a list to its end. A page may be empty and still have a next. */
export async function allItems<Item>(
  page: (after: string | undefined) => Promise<{ items: Item[]; next?: string }>,
): Promise<Item[]> {
  const all: Item[] = [];
  let after: string | undefined;
  do {
    const { items, next } = await page(after);
    all.push(...items);
    after = next;
  } while (after !== undefined);
  return all;
}
