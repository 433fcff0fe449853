import type * as z from "zod";
import type { ClusterReader } from "../cluster-reader.ts";

/** The objects of a kind that have that shape. None, where the cluster has no such list to give. */
export async function listObjects<T>(
  reader: ClusterReader,
  apiVersion: string,
  objectKind: string,
  schema: z.ZodType<T>,
): Promise<T[]> {
  const answer = await reader.read({ kind: "objects", apiVersion, objectKind });
  return "objects" in answer ? answer.objects.flatMap(({ content }) => schema.safeParse(content).data ?? []) : [];
}
