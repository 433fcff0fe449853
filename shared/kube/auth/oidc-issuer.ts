import {
  allowInsecureRequests,
  type ClientAuth,
  type CustomFetch,
  customFetch,
  discovery,
  refreshTokenGrant,
} from "openid-client";
import * as z from "zod";
import { parseJson, readBody } from "../../http/body.ts";
import { HttpClient } from "../../http/client.ts";
import { basicAuthorization, chooseProxy } from "../../http/proxy.ts";
import { trustBeside, trustOf } from "../../http/trust.ts";
import type { OidcLogin } from "../../model/credential.ts";

const MAX_RESPONSE_BYTES = 1024 * 1024;

const tokensSchema = z
  .object({ id_token: z.string().nullish(), refresh_token: z.string().nullish() })
  .refine((tokens) => tokens.id_token || tokens.refresh_token);

/** Exchanges the refresh token at the issuer. A module of its own, so that openid-client loads only for this. */
export async function requestTokens(
  { issuer, clientId, clientSecret, refreshToken, certificateAuthority }: OidcLogin,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<z.infer<typeof tokensSchema>> {
  if (!issuer || !clientId || !refreshToken) throw new Error("Nothing to refresh with.");
  let tokenResponse = "";

  // The global fetch knows neither the kubeconfig's authority nor kubectl's proxy rules.
  const fetch: CustomFetch = async (address, { method, headers, body }) => {
    const server = new URL(address);
    if (method === "POST" && server.protocol !== "https:") throw new Error("Tokens are sent only over TLS.");
    const url = chooseProxy(server, undefined, env);
    const proxy = url && { url, trust: trustBeside(certificateAuthority, env) };
    const client = new HttpClient({ server, trust: trustOf(certificateAuthority, env), proxy });
    try {
      const path = server.pathname + server.search;
      const response = await client.send({ method, path, headers, body: body?.toString() }, signal);
      const text = await readBody(response, MAX_RESPONSE_BYTES);
      if (method === "POST") tokenResponse = text;
      return new Response(text, { status: response.status, headers: { "content-type": "application/json" } });
    } finally {
      client.close();
    }
  };

  // The library's ClientSecretBasic also escapes "-", "." and "_", which an issuer that does not decode them rejects.
  const authenticate: ClientAuth = (_issuer, _client, body, headers) => {
    body.set("client_id", clientId);
    const login = { username: encodeURIComponent(clientId), password: encodeURIComponent(clientSecret ?? "") };
    if (clientSecret) headers.set("authorization", basicAuthorization(login));
  };

  const metadata = new URL(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  const options = { [customFetch]: fetch, execute: [allowInsecureRequests] };
  const config = await discovery(metadata, clientId, undefined, authenticate, options);
  // The old refresh token may be used up, so new tokens are kept even if the library faults them, as it does for a
  // skewed clock. The API server verifies the ID token.
  return refreshTokenGrant(config, refreshToken).catch(() => tokensSchema.parse(parseJson(tokenResponse)));
}
