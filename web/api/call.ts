import type * as z from "zod";
import type { Input, Operation } from "../../shared/model/api/operations.ts";
import { errorReplySchema, pathFieldsOf, type Route } from "../../shared/model/api/routes.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { noteServerTime } from "../live/time.ts";
import { sessionLapsed, sessionToken } from "./session-token.ts";

/** The build fills this in from the table of operations, so that their schemas stay out of the bundle. */
declare const ROUTES: Record<Operation, Pick<Route, "method" | "path">>;

const READ_MS = 10 * SECOND;
const WRITE_MS = 60 * SECOND;

export class CallError extends Error {
  /** Absent when nothing answered. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

function send(operation: Operation, input: object, token: string | undefined): Promise<Response> {
  const route = ROUTES[operation];
  const fields = new Map<string, unknown>(Object.entries(input).filter(([, value]) => value !== undefined));
  let { path } = route;
  for (const field of pathFieldsOf(route)) {
    path = path.replace(`{${field}}`, () => encodeURIComponent(String(fields.get(field))));
    fields.delete(field);
  }
  const reads = route.method === "GET";
  const query = reads ? new URLSearchParams([...fields].map(([name, value]) => [name, String(value)])) : "";
  // Relative, for a server behind a proxy that gives it a prefix.
  return fetch(`.${path}?${query}`, {
    method: route.method,
    headers: { Authorization: `Bearer ${token}`, ...(!reads && { "Content-Type": "application/json" }) },
    body: reads ? undefined : JSON.stringify(Object.fromEntries(fields)),
    // A sign-out must arrive even if the page is closed at once.
    keepalive: operation === "deleteSession",
    signal: AbortSignal.timeout(reads ? READ_MS : WRITE_MS),
  });
}

export async function call<O extends Operation, Reply>(
  operation: O,
  input: Input<O>,
  schema: z.ZodType<Reply>,
  token = sessionToken.value,
): Promise<Reply> {
  const response = await send(operation, input, token).catch(() => {
    throw new CallError("The server does not answer.");
  });
  noteServerTime(response.headers.get("Date"));
  const body: unknown = await response.json().catch(() => undefined);
  if (response.status === 401 && token === sessionToken.value) {
    sessionLapsed.set(true);
    sessionToken.set(undefined);
  }
  if (!response.ok) {
    const message = errorReplySchema.safeParse(body).data?.error.message;
    throw new CallError(message ?? `The server answered ${response.status}.`, response.status);
  }
  const reply = schema.safeParse(body);
  if (reply.success) return reply.data;
  throw new CallError("This page cannot read the server's answer. If the server was upgraded, reload it.", 502);
}
