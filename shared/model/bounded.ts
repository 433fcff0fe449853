import * as z from "zod";

// zod reports every issue that it finds, which takes gigabytes for a million bad items. These schemas stop at the
// first.

export function list<T>(item: z.ZodType<T>, maxItems = Number.POSITIVE_INFINITY): z.ZodType<T[]> {
  return z.unknown().transform((data, context) => {
    const items: T[] = [];
    for (const each of Array.isArray(data) && data.length <= maxItems ? data : []) {
      const parsed = item.safeParse(each);
      if (!parsed.success) break;
      items.push(parsed.data);
    }
    if (Array.isArray(data) && items.length === data.length) return items;
    context.addIssue("is not the list that was expected");
    return z.NEVER;
  });
}

export function isObject(data: unknown): data is Record<string, unknown> {
  return typeof data === "object" && data !== null && !Array.isArray(data);
}

export function stringMap(maxKeyLength: number, maxValueLength: number): z.ZodType<Record<string, string>> {
  const fits = ([key, value]: [string, unknown]): boolean =>
    key.length <= maxKeyLength && typeof value === "string" && value.length <= maxValueLength;
  return z.custom<Record<string, string>>((data) => isObject(data) && Object.entries(data).every(fits));
}
