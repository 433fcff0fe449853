import * as z from "zod";
import type { Role } from "../records/token.ts";

// How operations look over HTTP. The dashboard bundles this file, so it imports no operation's schemas.

export interface Route {
  method: "GET" | "POST" | "DELETE";
  /** `{field}` is that field of the operation's input. Its other fields are a POST's body, or else the query. */
  path: string;
  /** The lowest role that may call it. */
  role: Role;
  /** A field of the input that only an admin may set to true. */
  adminFlag?: string;
  summary: string;
  status?: 202;
}

export function pathFieldsOf({ path }: Pick<Route, "path">): string[] {
  return [...path.matchAll(/\{(\w+)\}/g)].flatMap(([, field]) => field ?? []);
}

/** Puts the input's path fields into the route's path, and returns the other fields that are set. */
export function fillPath(
  route: Pick<Route, "path">,
  input: object,
  encode: (value: string) => string,
): { path: string; fields: Map<string, unknown> } {
  const fields = new Map<string, unknown>(Object.entries(input).filter(([, value]) => value !== undefined));
  let { path } = route;
  for (const field of pathFieldsOf(route)) {
    path = path.replace(`{${field}}`, () => encode(String(fields.get(field))));
    fields.delete(field);
  }
  return { path, fields };
}

export const NO_SUCH_ROUTE = "There is no such route. /openapi.json lists them.";

export const problemSchema = z.object({
  kind: z.string(),
  name: z.string(),
  path: z.array(z.union([z.string(), z.number()])),
  message: z.string(),
});

export const errorReplySchema = z.object({
  error: z.object({
    code: z.enum([
      "invalid",
      "unauthorized",
      "forbidden",
      "not-found",
      "conflict",
      "too-large",
      "too-often",
      "unavailable",
      "internal",
    ]),
    message: z.string(),
    problems: z.array(problemSchema).optional(),
  }),
});
export type ErrorReply = z.infer<typeof errorReplySchema>;
