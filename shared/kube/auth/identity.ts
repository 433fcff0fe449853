import type { OidcLogin } from "../../model/credential.ts";
import type { Clock } from "../../time/clock.ts";

/** What one request presents to the server. */
export interface Identity {
  authorization?: string;
  certificate?: { cert: string; key: string };
  /** Epoch milliseconds. Without it, the identity lasts until the server refuses it. */
  expiresAt?: number;
}

export interface IdentitySource {
  /** Rejects with a `ClusterError`. */
  current(): Promise<Identity>;
  /** The server answered 401 to this one. */
  refused(identity: Identity): void;
}

/** The login as its kubeconfig has it now, refreshed and saved if it was not usable. Nothing if it is not there. */
export type SavedLogin = (
  login: OidcLogin,
  isUsable: (current: OidcLogin) => boolean,
  refresh: (current: OidcLogin) => Promise<OidcLogin>,
) => Promise<OidcLogin | undefined>;

export interface Surroundings {
  clock: Clock;
  env: NodeJS.ProcessEnv;
  deadlineMs: number;
  /** Aborted when the connection is closed. */
  closed: AbortSignal;
  savedLogin?: SavedLogin;
}

/** An identity that is this close to its end could lapse on the way. */
const EXPIRY_MARGIN_MS = 1000;

export function hasLapsed(identity: Identity, clock: Clock): boolean {
  return identity.expiresAt !== undefined && identity.expiresAt - EXPIRY_MARGIN_MS <= clock.now();
}

/** Keeps an identity until it lapses or is refused. Requests that need a new one share one call of `obtain`. */
export function cachedIdentity(obtain: () => Promise<Identity>, clock: Clock): IdentitySource {
  let kept: Identity | undefined;
  let coming: Promise<Identity> | undefined;
  return {
    async current(): Promise<Identity> {
      if (kept && !hasLapsed(kept, clock)) return kept;
      coming ??= obtain().finally(() => {
        coming = undefined;
      });
      kept = await coming;
      return kept;
    },
    refused(identity: Identity): void {
      if (kept === identity) kept = undefined;
    },
  };
}
