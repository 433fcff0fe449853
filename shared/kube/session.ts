import type { SecureContext } from "node:tls";
import { ClusterError, errorCode } from "../errors.ts";
import { Transport } from "../http/client.ts";
import { type HttpRequest, type HttpResponse, wasCutOff } from "../http/exchange.ts";
import { chooseProxy } from "../http/proxy.ts";
import { trustBeside, trustIn, trustOf } from "../http/trust.ts";
import { type Credential, publicServer } from "../model/credential.ts";
import { DeadlinePassed } from "../time/deadline.ts";
import { unauthorized } from "./api-reply.ts";
import type { Identity, IdentitySource, Surroundings } from "./auth/identity.ts";
import { identitySource, impersonationHeaders } from "./auth/login.ts";
import { explainFailure, explainSilence } from "./connection-errors.ts";

export interface Exchange {
  response: HttpResponse;
  /** The token that was sent, to be kept out of messages. */
  secret: string | undefined;
}

function isSame(one: Identity, other: Identity): boolean {
  return one.authorization === other.authorization && one.certificate?.cert === other.certificate?.cert;
}

/** Sends requests to one server as one user: the login, and the connections that belong to it. */
export class Session {
  readonly #credential: Credential;
  readonly #surroundings: Surroundings;
  readonly #identities: IdentitySource;
  /** A connection is bound to the client certificate that opened it. */
  #way: { cert: string | undefined; transport: Transport } | undefined;
  #proxy: URL | undefined;
  /** The newest 401. */
  #refusal: { identity: Identity } | undefined;

  constructor(credential: Credential, surroundings: Surroundings) {
    this.#credential = credential;
    this.#surroundings = surroundings;
    this.#identities = identitySource(credential, surroundings);
    surroundings.closed.addEventListener("abort", () => this.#way?.transport.destroy());
  }

  /** After a 401 it logs in anew, and asks once more if that gave another identity. A last 401 is thrown. */
  async send(request: HttpRequest, signal: AbortSignal): Promise<Exchange> {
    const identity = await this.#identities.current();
    const first = await this.#sendAs(identity, request, signal);
    if (first) return first;

    this.#identities.refused(identity);
    const renewed = await this.#identities.current();
    const second = isSame(renewed, identity) ? undefined : await this.#sendAs(renewed, request, signal);
    if (second) return second;
    throw unauthorized(publicServer(this.#credential));
  }

  /** Turns whatever kept a reply from arriving into a `ClusterError`. */
  explain(error: unknown, deadlineMs: number): ClusterError {
    if (error instanceof ClusterError) return error;
    const server = publicServer(this.#credential);
    if (!(error instanceof DeadlinePassed)) return explainFailure(error, server, this.#proxy);
    this.#way?.transport.startAfresh();
    return explainSilence(server, deadlineMs, this.#proxy);
  }

  /** Nothing, if the server refuses that identity. */
  async #sendAs(identity: Identity, request: HttpRequest, signal: AbortSignal): Promise<Exchange | undefined> {
    const { authorization, certificate } = identity;
    signal.throwIfAborted();
    if (!this.#way || this.#way.cert !== certificate?.cert) {
      this.#way?.transport.startAfresh();
      this.#way = { cert: certificate?.cert, transport: this.#newTransport(certificate) };
    }
    const headers = {
      ...request.headers,
      ...impersonationHeaders(this.#credential),
      ...(authorization && { authorization }),
    };
    const { transport } = this.#way;
    const earlier = this.#refusal;
    try {
      const response = await transport.send({ ...request, headers }, signal);
      if (response.statusCode !== 401) return { response, secret: authorization?.replace(/^\w+ /, "") };
      // A server often hangs up after a 401, so neither its body nor its connection is relied on.
      response.destroy();
      transport.startAfresh();
      this.#refusal = { identity };
    } catch (error) {
      const meanwhile = this.#refusal === earlier ? undefined : this.#refusal;
      if (!wasCutOff(error) || !meanwhile || !isSame(meanwhile.identity, identity)) throw error;
    }
    return undefined;
  }

  #newTransport(certificate: Identity["certificate"]): Transport {
    const { certificateAuthority: ca, tlsServerName, insecure = false, proxyUrl } = this.#credential;
    const server = new URL(this.#credential.server);
    const { env } = this.#surroundings;
    const url = chooseProxy(server, proxyUrl, env);
    this.#proxy = url;
    // kubectl checks a proxy against the cluster's authority, so kubeconfigs put the proxy's own in there.
    const trust = url?.protocol === "https:" ? trustBeside(ca, env) : undefined;
    const route = { server, tlsServerName, insecure, trust: this.#trust(certificate), proxy: url && { url, trust } };
    // The request's own deadline comes first, and explains itself better.
    return new Transport(route, 2 * this.#surroundings.deadlineMs, !env.DISABLE_HTTP2);
  }

  #trust(certificate: Identity["certificate"]): SecureContext {
    const { certificateAuthority, insecure, server } = this.#credential;
    try {
      if (insecure || new URL(server).protocol !== "https:") return trustIn([], certificate);
      return trustOf(certificateAuthority, this.#surroundings.env, certificate);
    } catch (error) {
      const message = `The client certificate and key for ${publicServer(this.#credential)} cannot be used`;
      const remedy = "They must be a matching pair in PEM, with no passphrase.";
      throw new ClusterError("Unauthorized", `${message} (${errorCode(error)}). ${remedy}`);
    }
  }
}
