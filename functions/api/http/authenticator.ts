import { randomBytes } from "node:crypto";
import * as z from "zod";
import { MAX_WRITES } from "../../../shared/adapters/store.ts";
import { type Binding, unlessLost, type Vault } from "../../../shared/adapters/vault.ts";
import { UserError } from "../../../shared/errors.ts";
import { bearerOf, type Caller, type Exchange } from "../../../shared/http/server.ts";
import { OPERATIONS, type Output } from "../../../shared/model/api/operations.ts";
import { type EndedSession, type Role, roleSchema } from "../../../shared/model/records/token.ts";
import { hashOf } from "../../../shared/secrets/tokens.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { ENDED_SESSION } from "../../../shared/state/record-types.ts";
import type { Table } from "../../../shared/state/table.ts";
import { type State, Transaction } from "../../../shared/state/transaction.ts";
import { type Clock, DAY, isoTime } from "../../../shared/time/clock.ts";
import { callerOf } from "../tokens.ts";

export interface Authenticator {
  callerOf(exchange: Exchange): Promise<Caller | { refused: string }>;
  describeMissingRole(needed: Role, has: Role | undefined): string;
  /** Why tokens cannot be created, where they would authenticate nobody. */
  noTokens?: string;
  openSession?(caller: Caller): Promise<Output<"createSession">>;
  endSession?(caller: Caller): Promise<Output<"deleteSession">>;
  /** For an internal error, whose details the caller is not shown. */
  onError(error: unknown): void;
}

/** Identifies a browser by its session. A sign-in link's code is accepted only for opening a session. */
export async function authenticateBrowser(
  sessions: Sessions,
  { req }: Exchange,
  token: string,
): Promise<Caller | undefined> {
  const signsIn = req.method === OPERATIONS.createSession.method && req.path === OPERATIONS.createSession.path;
  return (signsIn ? sessions.redeem(token) : undefined) ?? sessions.callerOf(token);
}

export function bearerAuthenticator(
  table: Table,
  adminToken: string,
  sessions: Sessions,
): Omit<Authenticator, "onError"> {
  return {
    async callerOf(exchange) {
      const token = bearerOf(exchange);
      if (token === undefined) return { refused: "This needs a token, sent as Authorization: Bearer." };
      const caller =
        (await authenticateBrowser(sessions, exchange, token)) ?? (await callerOf(table, adminToken, token));
      return caller ?? { refused: "The token is unknown, or was revoked." };
    },
    describeMissingRole: (needed, has) => `This needs a token with the role ${needed}, and yours has the role ${has}.`,
    openSession: (caller) => sessions.open(caller),
    endSession: (caller) => sessions.end(caller),
  };
}

const PREFIX = "fleetroll-session.";
const BINDING: Binding = { kind: "session", name: "dashboard" };

const payloadSchema = z.object({
  id: z.string(),
  name: z.string(),
  role: roleSchema,
  proof: z.string(),
  expiresAt: z.number(),
});

export interface EndedSessions {
  has(id: string): boolean | Promise<boolean>;
  add(session: EndedSession): unknown;
}

/** For sessions that outlast a restart. Each sign-out also removes records that have expired. */
export function storedEndedSessions(state: State): EndedSessions {
  const { table, clock } = state;
  return {
    has: async (id) => (await table.get(ENDED_SESSION, keys.endedSession(id))) !== undefined,
    async add(session) {
      const ended = await table.all(ENDED_SESSION, ranges.endedSessions);
      const expired = ended.filter(({ expiresAt }) => expiresAt <= clock.now());
      const transaction = new Transaction(state);
      transaction.overwrite(ENDED_SESSION, session);
      for (const { id } of expired.slice(0, MAX_WRITES - 1)) transaction.discard(keys.endedSession(id));
      await transaction.commit();
    },
  };
}

/**
 * What a browser keeps in place of a token. A session is encrypted instead of stored, so it outlasts a restart. It
 * never has an admin's rights, which the dashboard does not need.
 */
export class Sessions {
  readonly #vault: Vault;
  readonly #clock: Clock;
  readonly #proofOf: (name: string) => Promise<string | undefined>;
  readonly #ended: EndedSessions;
  /** By the hash of their code. */
  readonly #invitations = new Map<string, { caller: Caller; until: number }>();

  /** A session is valid while `proofOf` returns the same for its caller's name. */
  constructor(
    { vault, clock }: { vault: Vault; clock: Clock },
    proofOf: (name: string) => Promise<string | undefined>,
    ended: EndedSessions,
  ) {
    this.#ended = ended;
    this.#vault = vault;
    this.#clock = clock;
    this.#proofOf = proofOf;
  }

  /** A code that opens one session. */
  invite(caller: Caller, lastsMs: number): string {
    const code = randomBytes(24).toString("base64url");
    this.#invitations.set(hashOf(code), { caller, until: this.#clock.now() + lastsMs });
    return code;
  }

  redeem(code: string): Caller | undefined {
    const invitation = this.#invitations.get(hashOf(code));
    this.#invitations.delete(hashOf(code));
    return invitation && this.#clock.now() < invitation.until ? invitation.caller : undefined;
  }

  async open({ name, role, session }: Caller): Promise<Output<"createSession">> {
    if (session) throw new UserError("A session cannot open another. Sign in with a token.");
    const expiresAt = this.#clock.now() + DAY;
    const id = randomBytes(16).toString("hex");
    const proof = await this.#proofOf(name);
    const payload = JSON.stringify({ id, name, role: role === "admin" ? "operator" : role, proof, expiresAt });
    return { token: PREFIX + (await this.#vault.seal(payload, BINDING)), expiresAt: isoTime(expiresAt) };
  }

  async callerOf(token: string): Promise<Caller | undefined> {
    if (!token.startsWith(PREFIX)) return undefined;
    const text = await unlessLost(this.#vault.open(token.slice(PREFIX.length), BINDING));
    const payload = text === undefined ? undefined : payloadSchema.safeParse(JSON.parse(text)).data;
    if (!payload || this.#clock.now() >= payload.expiresAt) return undefined;
    const { id, name, role, proof, expiresAt } = payload;
    const valid = proof === (await this.#proofOf(name)) && !(await this.#ended.has(id));
    return valid ? { name, role, session: { id, expiresAt } } : undefined;
  }

  async end({ session }: Caller): Promise<Output<"deleteSession">> {
    if (!session)
      throw new UserError("This is a token, not a browser's session. To end it: fleetroll token revoke NAME");
    await this.#ended.add(session);
    return {};
  }
}
