import * as z from "zod";
import { SECOND } from "../../model/clock.ts";
import type { OidcLogin } from "../../model/credential.ts";
import { ClusterError } from "../../model/errors.ts";
import { chooseProxy } from "../http/choose-proxy.ts";
import { withDeadline } from "../http/deadline.ts";
import { basicAuthorization } from "../http/dial.ts";
import { Pool } from "../http/pool.ts";
import { parseJson, readBody } from "../http/read-body.ts";
import { trustBeside, trustOf } from "../http/trust.ts";
import { hasLapsed, type Identity, type Surroundings } from "./identity.ts";

const discoverySchema = z.object({ token_endpoint: z.url({ protocol: /^https$/ }) });
const grantSchema = z.object({ id_token: z.string(), refresh_token: z.string().optional() });
const claimsSchema = z.object({ exp: z.number() });

/** The `oidc` auth-provider. Each call gives the next ID token: the kubeconfig's own, then refreshed ones. */
export function oidcTokens(login: OidcLogin, server: string, surroundings: Surroundings): () => Promise<Identity> {
  let unused = login.idToken;
  let refreshToken = login.refreshToken;

  async function refresh(signal: AbortSignal): Promise<Identity> {
    const { issuer, clientId, clientSecret } = login;
    if (!issuer || !clientId || !refreshToken) throw new Error("Nothing to refresh with.");
    const discovery = new URL(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    const endpoint = new URL(discoverySchema.parse(await call(discovery, signal)).token_endpoint);
    const form = new URLSearchParams({ grant_type: "refresh_token", refresh_token: refreshToken, client_id: clientId });
    const client = { username: encodeURIComponent(clientId), password: encodeURIComponent(clientSecret ?? "") };
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      ...(clientSecret && { authorization: basicAuthorization(client) }),
    };
    const grant = grantSchema.parse(await call(endpoint, signal, { headers, body: form.toString() }));
    refreshToken = grant.refresh_token ?? refreshToken;
    return identityOf(grant.id_token);
  }

  async function call(
    url: URL,
    signal: AbortSignal,
    post?: { headers: Record<string, string>; body: string },
  ): Promise<unknown> {
    const { env } = surroundings;
    const proxy = chooseProxy(url, undefined, env);
    const trust = trustOf(login.certificateAuthority, env);
    const tunnel = proxy && { url: proxy, trust: trustBeside(login.certificateAuthority, env) };
    const route = { server: url, insecure: false, trust, proxy: tunnel };
    const pool = new Pool(route, surroundings.deadlineMs);
    try {
      const request = { method: post ? "POST" : "GET", target: url.pathname + url.search, headers: {}, ...post };
      return parseJson(await readBody(await pool.send(request, signal)));
    } finally {
      pool.destroy();
    }
  }

  return async (): Promise<Identity> => {
    const first = unused === undefined ? undefined : identityOf(unused);
    if (refreshToken) unused = undefined;
    if (first && !hasLapsed(first, surroundings.clock)) return first;
    return withDeadline(surroundings.deadlineMs, surroundings.closed, refresh).catch(() => {
      const message = `The OIDC login for ${server} has ended, and could not be refreshed.`;
      throw new ClusterError("Unauthorized", `${message} Check that its issuer is up, or log in again.`);
    });
  };
}

function identityOf(idToken: string): Identity {
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString()));
  return { authorization: `Bearer ${idToken}`, expiresAt: claims.success ? claims.data.exp * SECOND : undefined };
}
