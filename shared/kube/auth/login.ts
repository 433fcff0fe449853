import { createReadStream } from "node:fs";
import type { OutgoingHttpHeaders } from "node:http";
import { text } from "node:stream/consumers";
import { ClusterError, errorCode } from "../../errors.ts";
import { basicAuthorization } from "../../http/connector.ts";
import { loginOf } from "../../http/proxy.ts";
import { type Credential, publicServer } from "../../model/credential.ts";
import { MINUTE } from "../../time/clock.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import { cachedIdentity, type Identity, type IdentitySource, type Surroundings } from "./identity.ts";
import { oidcTokens } from "./oidc.ts";

const MAX_TOKEN_BYTES = 64 * 1024;

/** Picks among the ways of logging in as kubectl does. */
export function identitySource(credential: Credential, surroundings: Surroundings): IdentitySource {
  const { clientCertificate: cert, clientKey: key, token, tokenFile, exec, oidc } = credential;
  const server = new URL(credential.server);
  const certificate = cert && key ? { cert, key } : undefined;
  const basic = credential.basicAuth ?? loginOf(server);

  async function obtain(): Promise<Identity> {
    // Nothing secret travels in the clear.
    if (server.protocol !== "https:") return {};
    if (tokenFile) {
      const authorization = `Bearer ${await readToken(tokenFile, credential)}`;
      return { certificate, authorization, expiresAt: surroundings.clock.now() + MINUTE };
    }
    if (token) return { certificate, authorization: `Bearer ${token.trim()}` };
    if (basic) return { certificate, authorization: basicAuthorization(basic) };
    if (nextOidcToken) return { certificate, ...(await nextOidcToken()) };
    return exec && !certificate ? runExecPlugin(exec, credential, surroundings) : { certificate };
  }

  const nextOidcToken = oidc && oidcTokens(oidc, publicServer(credential), surroundings);
  return cachedIdentity(obtain, surroundings.clock);
}

async function readToken(file: string, credential: Credential): Promise<string> {
  let fault = "is empty";
  try {
    const token = (await text(createReadStream(file, { end: MAX_TOKEN_BYTES }))).trim();
    if (token) return token;
  } catch (error) {
    fault = `cannot be read (${errorCode(error)})`;
  }
  if (credential.token) return credential.token.trim();
  const message = `The token file ${file} for ${publicServer(credential)} ${fault}. Restore it, or correct tokenFile.`;
  throw new ClusterError("Unauthorized", message);
}

export function impersonationHeaders({ impersonate }: Credential): OutgoingHttpHeaders {
  if (!impersonate) return {};
  // Node writes a header one byte to a character, and Kubernetes reads it as UTF-8.
  const asBytes = (value: string): string => Buffer.from(value).toString("latin1");
  const headers: OutgoingHttpHeaders = { "impersonate-user": asBytes(impersonate.user) };
  if (impersonate.uid) headers["impersonate-uid"] = asBytes(impersonate.uid);
  if (impersonate.groups?.length) headers["impersonate-group"] = impersonate.groups.map(asBytes);
  for (const [name, values] of Object.entries(impersonate.extra ?? {})) {
    const escaped = encodeURIComponent(name).replaceAll("(", "%28").replaceAll(")", "%29");
    headers[`impersonate-extra-${escaped}`] = values.map(asBytes);
  }
  return headers;
}
