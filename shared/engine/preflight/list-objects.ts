import type * as z from "zod";
import { look, type Observing } from "../cluster-reader.ts";

/** The objects of a kind that have that shape. None, where the cluster has no such list to give. */
export function* listObjects<T>(apiVersion: string, objectKind: string, schema: z.ZodType<T>): Observing<T[]> {
  const answer = yield* look({ kind: "objects", apiVersion, objectKind });
  return "objects" in answer ? answer.objects.flatMap(({ content }) => schema.safeParse(content).data ?? []) : [];
}
