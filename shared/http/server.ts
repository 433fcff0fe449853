import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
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
  return exchange.json({ error }, STATUSES[error.code]);
}

const limitBody = bodyLimit({
  maxSize: MAX_REQUEST_BYTES,
  onError(): never {
    const limit = formatLimit(MAX_REQUEST_BYTES);
    throw new UserError(`The request is past the limit of ${limit}. Send it in several parts.`, "too-large");
  },
});

/** Call it only once the caller is authenticated, so that nobody else can make the server buffer a body. */
export async function readBody(exchange: Exchange): Promise<string> {
  try {
    await limitBody(exchange, async () => {});
    return await exchange.req.text();
  } catch (error) {
    throw error instanceof UserError ? error : new UserError("The body did not arrive whole. Send it again.");
  }
}

/** Hono's bearerAuth would answer 400 to an admin token with punctuation in it, which `serve` accepts. */
export function bearerOf({ req }: Pick<Exchange, "req">): string | undefined {
  return /^Bearer +(\S+) *$/i.exec(req.header("Authorization") ?? "")?.[1];
}
