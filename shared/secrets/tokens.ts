import { createHash, randomBytes, timingSafeEqual } from "node:crypto";

/** In the audit trail, whoever has the token that `serve` was started with. */
export const FIRST_ADMIN = "admin";

/** A token contains its name, by which its stored hash is looked up. A name has no "_". */
export function newToken(name: string): string {
  return `fleetroll_${name}_${randomBytes(32).toString("hex")}`;
}

/** Whether `token create` made it, here or in another pipeline. */
export function isCreatedToken(token: string): boolean {
  const [, name] = /^fleetroll_([^_]+)_[0-9a-f]{64}$/.exec(token) ?? [];
  return name !== undefined && name !== FIRST_ADMIN;
}

export function hashOf(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}

export function hasHash(token: string, hash: string): boolean {
  return timingSafeEqual(Buffer.from(hashOf(token)), Buffer.from(hash));
}

export const AGENT_TOKEN_PREFIX = "fleetroll-agent_";

export function newAgentToken(): string {
  return AGENT_TOKEN_PREFIX + randomBytes(32).toString("hex");
}
