import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Caller } from "../../shared/http/server.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { isShortName } from "../../shared/model/names.ts";
import type { Token } from "../../shared/model/records/token.ts";
import { FIRST_ADMIN, hasHash, hashOf, newToken } from "../../shared/secrets/tokens.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { TOKEN } from "../../shared/state/record-types.ts";
import type { Table } from "../../shared/state/table.ts";
import { retryTransaction, Transaction } from "../../shared/state/transaction.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { DEFAULT_PAGE } from "./list-resources.ts";
import { notFound, similarNames } from "./lookup.ts";

function tokenNamed(table: Table, name: string): Promise<Token | undefined> | undefined {
  return isShortName(name) ? table.get(TOKEN, keys.token(name)) : undefined;
}

export async function callerOf(table: Table, adminToken: string, token: string): Promise<Caller | undefined> {
  if (hasHash(token, hashOf(adminToken))) return { name: FIRST_ADMIN, role: "admin" };
  const stored = await tokenNamed(table, token.split("_")[1] ?? "");
  return stored && hasHash(token, stored.hash) ? { name: stored.name, role: stored.role } : undefined;
}

/** The hash of the token with that name. A session is tied to it, and so ends when the token is revoked. */
export async function hashNamed(table: Table, adminToken: string, name: string): Promise<string | undefined> {
  return name === FIRST_ADMIN ? hashOf(adminToken) : (await tokenNamed(table, name))?.hash;
}

export async function createToken(
  context: ApiContext,
  { name, role }: Input<"createToken">,
): Promise<Output<"createToken">> {
  if (name === FIRST_ADMIN)
    throw new UserError(`The name ${name} stands for the token that serve starts with. Choose another.`, "conflict");
  const token = newToken(name);
  const { by, clock } = context;
  const transaction = new Transaction(context);
  transaction.put(TOKEN, { name, role, hash: hashOf(token), createdAt: clock.now(), createdBy: by }, undefined);
  recordEvent(transaction, { type: "TokenCreated", by, message: `Token ${name} was made, with the role ${role}.` });
  if (await transaction.commit()) return { name, token };
  throw new UserError(
    `There is a token named ${name} already. Choose another name, or first: fleetroll token revoke ${name}`,
    "conflict",
  );
}

export async function listTokens(
  { table }: ApiContext,
  { after, limit = DEFAULT_PAGE }: Input<"listTokens">,
): Promise<Output<"listTokens">> {
  const { records, next } = await table.page(TOKEN, { ...ranges.tokens, after, limit });
  const items = records.map(({ name, role, createdAt, createdBy }) => ({
    name,
    role,
    createdAt: isoTime(createdAt),
    createdBy,
  }));
  return { items, next };
}

async function noSuchToken(table: Table, name: string): Promise<UserError> {
  const remedy = "To list their names: fleetroll token list";
  // Somebody may pass the token itself, which must not come back in an error.
  if (!isShortName(name)) return notFound("token", "that", [], remedy);
  return notFound("token", name, await similarNames(table, TOKEN, ranges.tokens, name), remedy);
}

export function revokeToken(context: ApiContext, { name }: Input<"revokeToken">): Promise<Receipt> {
  return retryTransaction(context, async (transaction) => {
    const token = await tokenNamed(context.table, name);
    if (!token) throw await noSuchToken(context.table, name);
    const message = `Token ${name} was revoked.`;
    transaction.remove(TOKEN, token);
    recordEvent(transaction, { type: "TokenRevoked", by: context.by, message });
    return { message, warnings: [] };
  });
}
