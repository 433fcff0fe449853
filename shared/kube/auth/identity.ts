import type { OidcLogin } from "../../model/credential.ts";
import type { Clock } from "../../time/clock.ts";

/** What one request presents to the server. */
export interface Identity {
  authorization?: string;
  certificate?: { cert: string; key: string };
  /** Epoch milliseconds. Without it, the identity lasts until the server rejects it. */
  expiresAt?: number;
}

/** Reads an OIDC login from its kubeconfig, and refreshes and saves it unless it is usable. Undefined if it is gone. */
export type SavedLogin = (
  login: OidcLogin,
  isUsable: (current: OidcLogin) => boolean,
  refresh: (current: OidcLogin) => Promise<OidcLogin>,
) => Promise<OidcLogin | undefined>;

export interface LoginOptions {
  clock: Clock;
  env: NodeJS.ProcessEnv;
  deadlineMs: number;
  closed: AbortSignal;
  savedLogin?: SavedLogin;
}

/** An identity this close to its expiry could expire in flight. */
const EXPIRY_MARGIN_MS = 1000;

export function hasExpired(identity: Identity, clock: Clock): boolean {
  return identity.expiresAt !== undefined && identity.expiresAt - EXPIRY_MARGIN_MS <= clock.now();
}
