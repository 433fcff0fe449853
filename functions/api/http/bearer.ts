import { bearerOf, type Caller, type Exchange } from "../../../shared/http/server.ts";
import { OPERATIONS } from "../../../shared/model/api/operations.ts";
import type { Table } from "../../../shared/state/table.ts";
import { callerOf } from "../tokens.ts";
import type { Authenticator } from "./app.ts";
import type { Sessions } from "./sessions.ts";

/** A browser, by its session. A link's code is good only for opening one. */
export async function browserOf(sessions: Sessions, { req }: Exchange, token: string): Promise<Caller | undefined> {
  const signsIn = req.method === OPERATIONS.createSession.method && req.path === OPERATIONS.createSession.path;
  return (signsIn ? sessions.redeem(token) : undefined) ?? sessions.callerOf(token);
}

/** Knows callers by their tokens. */
export function bearerAuthenticator(
  table: Table,
  adminToken: string,
  sessions: Sessions,
): Omit<Authenticator, "onError"> {
  return {
    async callerOf(exchange) {
      const token = bearerOf(exchange);
      if (token === undefined) return { refused: "This needs a token, sent as Authorization: Bearer." };
      const caller = (await browserOf(sessions, exchange, token)) ?? (await callerOf(table, adminToken, token));
      return caller ?? { refused: "The token is unknown, or was revoked." };
    },
    tooLow: (needed, has) => `This needs a token with the role ${needed}, and yours has the role ${has}.`,
    openSession: (caller) => sessions.open(caller),
    endSession: (caller) => sessions.end(caller),
  };
}
