import type { Context as HttpContext } from "hono";
import { UserError } from "../errors.ts";
import type { Operation } from "../model/api/operations.ts";
import type { ErrorReply } from "../model/api/routes.ts";
import { formatLimit, MAX_REQUEST_BYTES } from "../model/limits.ts";
import type { Role } from "../model/records/token.ts";

export interface Caller {
  name: string;
  role: Role;
  /** Present if it comes with a browser's session, and not with a token of its own. */
  session?: { id: string; expiresAt: number };
}

export type HttpEnv = { Variables: { caller?: Caller; operation?: Operation } };
export type Exchange = HttpContext<HttpEnv>;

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

/** A caller that is cut off while it sends sees a broken connection and no 413, so this much is read and dropped. */
const MAX_READ_BYTES = 16 * MAX_REQUEST_BYTES;

function tooLarge(): UserError {
  const limit = formatLimit(MAX_REQUEST_BYTES);
  return new UserError(`The request is past the limit of ${limit}. Send it in several parts.`, "too-large");
}

export async function readBody(request: Request): Promise<string> {
  if (Number(request.headers.get("Content-Length")) > MAX_READ_BYTES) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size <= MAX_REQUEST_BYTES) chunks.push(chunk);
      if (size > MAX_READ_BYTES) break;
    }
  } catch {
    throw new UserError("The body did not arrive whole. Send it again.");
  }
  if (size > MAX_REQUEST_BYTES) throw tooLarge();
  return new TextDecoder().decode(Buffer.concat(chunks));
}

export function bearerOf({ req }: Pick<Exchange, "req">): string | undefined {
  return /^Bearer +(\S+) *$/i.exec(req.header("Authorization") ?? "")?.[1];
}
