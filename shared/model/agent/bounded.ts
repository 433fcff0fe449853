import * as z from "zod";

// zod describes every fault that it finds, which for a million bad items takes gigabytes. These stop at the first.

export function list<T>(item: z.ZodType<T>, most = Number.POSITIVE_INFINITY): z.ZodType<T[]> {
  return z.unknown().transform((data, context) => {
    const items: T[] = [];
    for (const each of Array.isArray(data) && data.length <= most ? data : []) {
      const parsed = item.safeParse(each);
      if (!parsed.success) break;
      items.push(parsed.data);
    }
    if (Array.isArray(data) && items.length === data.length) return items;
    context.addIssue("is not the list that was expected");
    return z.NEVER;
  });
}

export function isObject(data: unknown): data is object {
  return typeof data === "object" && data !== null && !Array.isArray(data);
}

export function textsByKey(longestKey: number, longestValue: number): z.ZodType<Record<string, string>> {
  const fits = ([key, value]: [string, unknown]): boolean =>
    key.length <= longestKey && typeof value === "string" && value.length <= longestValue;
  return z.custom<Record<string, string>>((data) => isObject(data) && Object.entries(data).every(fits));
}
