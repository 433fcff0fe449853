import { ClusterError } from "../../errors.ts";
import type { OidcLogin } from "../../model/credential.ts";
import { jwtExpiry } from "../../model/credential-expiry.ts";
import { SECOND } from "../../time/clock.ts";
import { withDeadline } from "../../time/deadline.ts";
import { hasExpired, type Identity, type LoginOptions } from "./identity.ts";

/** Longer than a request's deadline: an abandoned response may hold the only refresh token that still works. */
export const REFRESH_DEADLINE_MS = 20 * SECOND;

/** The `oidc` auth-provider. Each call gives the next ID token: first the current one, then refreshed ones. */
export function oidcTokens(login: OidcLogin, server: string, options: LoginOptions): () => Promise<Identity> {
  const { clock, env, deadlineMs, closed, savedLogin } = options;
  let inMemory = login;
  /** By the next call, this one has expired or been rejected. */
  let lastToken: string | undefined;
  const isUsable = ({ idToken, refreshToken }: OidcLogin): boolean =>
    idToken !== undefined && !hasExpired(toIdentity(idToken), clock) && (idToken !== lastToken || !refreshToken);

  function fail(remedy = "Check that its issuer is up, or log in again."): never {
    const message = `The OIDC login for ${server} has expired, and could not be refreshed.`;
    throw new ClusterError("Unauthorized", `${message} ${remedy}`);
  }

  async function next(signal: AbortSignal): Promise<Identity> {
    const saved = await savedLogin?.(login, isUsable, (current) => refreshLogin(current, env).catch(() => fail()));
    if (!saved && !isUsable(inMemory)) {
      const file = inMemory.kubeconfig?.file;
      const cause = file ? `${file} is not a kubeconfig file that holds it` : "The pipeline has no refresh token";
      if (!inMemory.refreshToken) fail(`${cause}. Give it the kubeconfig again, or import with --service-account.`);
      inMemory = await refreshLogin(inMemory, env, signal);
    }
    lastToken = (saved ?? inMemory).idToken;
    return lastToken ? toIdentity(lastToken) : fail();
  }

  return () =>
    withDeadline(deadlineMs, closed, next).catch((error: unknown) => {
      if (error instanceof ClusterError) throw error;
      return fail();
    });
}

/** May use up the refresh token. Its errors may quote tokens, and must not be shown. */
export async function refreshLogin(login: OidcLogin, env: NodeJS.ProcessEnv, cancel?: AbortSignal): Promise<OidcLogin> {
  const { requestTokens } = await import("./oidc-issuer.ts");
  const tokens = await withDeadline(REFRESH_DEADLINE_MS, cancel, (signal) => requestTokens(login, env, signal));
  return { ...login, idToken: tokens.id_token || undefined, refreshToken: tokens.refresh_token || login.refreshToken };
}

function toIdentity(idToken: string): Identity {
  return { authorization: `Bearer ${idToken}`, expiresAt: jwtExpiry(idToken) };
}
