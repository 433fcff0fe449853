import type { Context } from "hono";
import { UserError } from "../errors.ts";
import type { Operation } from "../model/api/operations.ts";
import type { ErrorReply } from "../model/api/routes.ts";
import { formatLimit, MAX_REQUEST_BYTES } from "../model/limits.ts";
import type { Role } from "../model/records/token.ts";

// What the API's routes and the agents' route share.

export interface Caller {
  name: string;
  role: Role;
  /** Present if it signed in with a browser's session instead of a token. */
  session?: { id: string; expiresAt: number };
}

export type HttpEnv = { Variables: { caller?: Caller; operation?: Operation } };
export type Exchange = Context<HttpEnv>;

const STATUSES = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  "too-large": 413,
  "too-often": 429,
  internal: 500,
  unavailable: 502,
} as const;

export function refuse(exchange: Exchange, error: ErrorReply["error"]): Response {
  if (error.code === "unauthorized") exchange.header("WWW-Authenticate", "Bearer");
  if (error.code === "too-large") exchange.header("Connection", "close");
  return exchange.json({ error }, STATUSES[error.code]);
}

const MAX_READ_BYTES = 16 * MAX_REQUEST_BYTES;

export function requestTooLarge(): UserError {
  const limit = formatLimit(MAX_REQUEST_BYTES);
  return new UserError(`The request is past the limit of ${limit}. Send it in several parts.`, "too-large");
}

/**
 * Reads and drops the rest of an oversized body, up to MAX_READ_BYTES. After Hono's bodyLimit the server closes the
 * connection within half a second, so a caller that is still sending may see a broken pipe instead of the 413.
 */
export async function readBody({ req: { raw } }: Exchange): Promise<string> {
  if (Number(raw.headers.get("Content-Length")) > MAX_READ_BYTES) throw requestTooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of raw.body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size <= MAX_REQUEST_BYTES) chunks.push(chunk);
      if (size > MAX_READ_BYTES) break;
    }
  } catch {
    throw new UserError("The body did not arrive whole. Send it again.");
  }
  if (size > MAX_REQUEST_BYTES) throw requestTooLarge();
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** Hono's bearerAuth would answer 400 to an admin token with punctuation in it, which `serve` accepts. */
export function bearerOf({ req }: Pick<Exchange, "req">): string | undefined {
  return /^Bearer +(\S+) *$/i.exec(req.header("Authorization") ?? "")?.[1];
}
