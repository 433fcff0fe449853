import * as z from "zod";
import { ClusterError } from "../../errors.ts";
import { parseJson, readBody } from "../../http/body.ts";
import { basicAuthorization } from "../../http/connector.ts";
import { Pool } from "../../http/http1.ts";
import { chooseProxy } from "../../http/proxy.ts";
import { trustBeside, trustOf } from "../../http/trust.ts";
import type { OidcLogin } from "../../model/credential.ts";
import { SECOND } from "../../time/clock.ts";
import { withDeadline } from "../../time/deadline.ts";
import { hasLapsed, type Identity, type Surroundings } from "./identity.ts";

const discoverySchema = z.object({ token_endpoint: z.url({ protocol: /^https$/ }) });
const grantSchema = z.object({ id_token: z.string().nullish(), refresh_token: z.string().nullish() });
const claimsSchema = z.object({ exp: z.number() });

/** Longer than a request waits: a reply that is given up may hold the only refresh token that works. */
export const REFRESH_DEADLINE_MS = 20 * SECOND;

/** The `oidc` auth-provider. Each call gives the next ID token: the one at hand, then refreshed ones. */
export function oidcTokens(login: OidcLogin, server: string, surroundings: Surroundings): () => Promise<Identity> {
  const { clock, env, deadlineMs, closed, savedLogin } = surroundings;
  let own = login;
  /** When the next is asked for, this one has lapsed or was refused. */
  let given: string | undefined;
  const isUsable = ({ idToken, refreshToken }: OidcLogin): boolean =>
    idToken !== undefined && !hasLapsed(identityOf(idToken), clock) && (idToken !== given || !refreshToken);

  function ended(remedy: string): ClusterError {
    const message = `The OIDC login for ${server} has ended, and could not be refreshed.`;
    return new ClusterError("Unauthorized", `${message} ${remedy}`);
  }

  function issuerFailed(): never {
    throw ended("Check that its issuer is up, or log in again.");
  }

  async function next(signal: AbortSignal): Promise<Identity> {
    const saved = await savedLogin?.(login, isUsable, (current) => refreshLogin(current, env).catch(issuerFailed));
    if (!saved && !isUsable(own)) {
      const place = own.kubeconfig && `${own.kubeconfig.file} is not a kubeconfig file that holds it`;
      const cause = place ?? "The pipeline has no refresh token";
      if (!own.refreshToken) throw ended(`${cause}. Give it the kubeconfig again, or import with --service-account.`);
      own = await refreshLogin(own, env, signal);
    }
    given = (saved ?? own).idToken;
    return given ? identityOf(given) : issuerFailed();
  }

  return () =>
    withDeadline(deadlineMs, closed, next).catch((error: unknown) => {
      if (error instanceof ClusterError) throw error;
      return issuerFailed();
    });
}

/** Spends the refresh token. The error is not fit to be shown. */
export async function refreshLogin(
  login: OidcLogin,
  env: NodeJS.ProcessEnv,
  cancel = new AbortController().signal,
): Promise<OidcLogin> {
  const { issuer, clientId, clientSecret, refreshToken } = login;
  if (!issuer || !clientId || !refreshToken) throw new Error("Nothing to refresh with.");

  async function call(
    url: URL,
    signal: AbortSignal,
    post?: { headers: Record<string, string>; body: string },
  ): Promise<unknown> {
    const proxy = chooseProxy(url, undefined, env);
    const trust = trustOf(login.certificateAuthority, env);
    const tunnel = proxy && { url: proxy, trust: trustBeside(login.certificateAuthority, env) };
    const route = { server: url, insecure: false, trust, proxy: tunnel };
    const pool = new Pool(route, REFRESH_DEADLINE_MS);
    try {
      const request = { method: post ? "POST" : "GET", target: url.pathname + url.search, headers: {}, ...post };
      return parseJson(await readBody(await pool.send(request, signal)));
    } finally {
      pool.destroy();
    }
  }

  return withDeadline(REFRESH_DEADLINE_MS, cancel, async (signal) => {
    const discovery = new URL(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    const endpoint = new URL(discoverySchema.parse(await call(discovery, signal)).token_endpoint);
    const form = new URLSearchParams({ grant_type: "refresh_token", refresh_token: refreshToken, client_id: clientId });
    const client = { username: encodeURIComponent(clientId), password: encodeURIComponent(clientSecret ?? "") };
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      ...(clientSecret && { authorization: basicAuthorization(client) }),
    };
    const grant = grantSchema.parse(await call(endpoint, signal, { headers, body: form.toString() }));
    // A new refresh token has to be kept even if no ID token came with it.
    if (!grant.id_token && !grant.refresh_token) throw new Error("Refused.");
    return { ...login, idToken: grant.id_token || undefined, refreshToken: grant.refresh_token || refreshToken };
  });
}

function identityOf(idToken: string): Identity {
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString()));
  return { authorization: `Bearer ${idToken}`, expiresAt: claims.success ? claims.data.exp * SECOND : undefined };
}
