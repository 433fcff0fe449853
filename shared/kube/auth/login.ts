import { createReadStream } from "node:fs";
import { ClusterError, errorCode } from "../../errors.ts";
import { readAtMost, TooLarge } from "../../http/body.ts";
import type { HttpRequest } from "../../http/messages.ts";
import { basicAuthorization, loginOf } from "../../http/proxy.ts";
import { type Credential, publicServer } from "../../model/credential.ts";
import { MINUTE } from "../../time/clock.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import { hasExpired, type Identity, type LoginOptions } from "./identity.ts";
import { oidcTokens } from "./oidc.ts";

const MAX_TOKEN_BYTES = 64 * 1024;

/** Turns a credential into an identity, and keeps that until it expires or is rejected. */
export class Login {
  readonly #credential: Credential;
  readonly #options: LoginOptions;
  readonly #nextOidcToken: (() => Promise<Identity>) | undefined;
  #current: Identity | undefined;
  #pending: Promise<Identity> | undefined;

  constructor(credential: Credential, options: LoginOptions) {
    this.#credential = credential;
    this.#options = options;
    this.#nextOidcToken = credential.oidc && oidcTokens(credential.oidc, publicServer(credential), options);
  }

  /** Concurrent requests share one login. Rejects with a `ClusterError`. */
  async identity(): Promise<Identity> {
    if (this.#current && !hasExpired(this.#current, this.#options.clock)) return this.#current;
    this.#pending ??= this.#logIn().finally(() => (this.#pending = undefined));
    this.#current = await this.#pending;
    return this.#current;
  }

  /** For an identity that got a 401. */
  discard(identity: Identity): void {
    if (this.#current === identity) this.#current = undefined;
  }

  /** The order of preference is kubectl's. */
  async #logIn(): Promise<Identity> {
    const credential = this.#credential;
    const { clientCertificate: cert, clientKey: key, token, tokenFile, exec } = credential;
    const server = new URL(credential.server);
    const certificate = cert && key ? { cert, key } : undefined;
    const basic = credential.basicAuth ?? loginOf(server);
    // No secret is sent without TLS.
    if (server.protocol !== "https:") return {};
    if (tokenFile) {
      const authorization = `Bearer ${await readTokenFile(tokenFile, credential)}`;
      return { certificate, authorization, expiresAt: this.#options.clock.now() + MINUTE };
    }
    if (token) return { certificate, authorization: `Bearer ${token.trim()}` };
    if (basic) return { certificate, authorization: basicAuthorization(basic) };
    if (this.#nextOidcToken) return { certificate, ...(await this.#nextOidcToken()) };
    return exec && !certificate ? runExecPlugin(exec, credential, this.#options) : { certificate };
  }
}

async function readTokenFile(file: string, credential: Credential): Promise<string> {
  let problem = "is empty";
  try {
    const token = (await readAtMost(createReadStream(file), MAX_TOKEN_BYTES)).toString().trim();
    if (token) return token;
  } catch (error) {
    problem = error instanceof TooLarge ? "is too large for a token" : `cannot be read (${errorCode(error)})`;
  }
  if (credential.token) return credential.token.trim();
  const message = `The token file ${file} for ${publicServer(credential)} ${problem}. Restore it, or correct tokenFile.`;
  throw new ClusterError("Unauthorized", message);
}

export function impersonationHeaders({ impersonate }: Credential): HttpRequest["headers"] {
  if (!impersonate) return {};
  // A header is written as one byte for each character, and Kubernetes reads it as UTF-8.
  const asBytes = (value: string): string => Buffer.from(value).toString("latin1");
  const headers: HttpRequest["headers"] = { "impersonate-user": asBytes(impersonate.user) };
  if (impersonate.uid) headers["impersonate-uid"] = asBytes(impersonate.uid);
  if (impersonate.groups?.length) headers["impersonate-group"] = impersonate.groups.map(asBytes);
  for (const [name, values] of Object.entries(impersonate.extra ?? {})) {
    const escaped = encodeURIComponent(name).replaceAll("(", "%28").replaceAll(")", "%29");
    headers[`impersonate-extra-${escaped}`] = values.map(asBytes);
  }
  return headers;
}
