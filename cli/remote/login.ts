import { UserError } from "../../shared/errors.ts";
import type { WebAnswer } from "../../shared/http/request.ts";
import type { Route } from "../../shared/model/api/routes.ts";
import type { Role } from "../../shared/model/records/token.ts";

export interface RemoteRequest {
  method: Route["method"];
  url: URL;
  headers: Record<string, string>;
  body?: string;
}

/** How requests to a remote pipeline are authenticated, and what to advise when one fails. */
export interface Login {
  /** All headers to send, including the request's own. */
  headersFor(request: RemoteRequest): Promise<Record<string, string>>;
  /** The message for when fleetroll refuses a call that needs this role. */
  refusal(code: "unauthorized" | "forbidden", message: string, needed: Role): string;
  /** For a response from a gateway in front of fleetroll. */
  gatewayError?(answer: WebAnswer): UserError | undefined;
  ifUnreachable: string;
}

/** Leaves only RFC 3986's unreserved characters, so that a signer and a server cannot read a URL in two ways. */
export function strictlyEncoded(text: string): string {
  // Through UTF-8, since half a surrogate pair cannot be percent-encoded.
  const encoded = encodeURIComponent(Buffer.from(text).toString());
  return encoded.replaceAll(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
}

export function tokenLogin(server: string, given: string | undefined): Login {
  const token = given?.trim();
  if (!token) throw new UserError(`${server} needs a token. Put it in FLEETROLL_TOKEN.`);
  if (/[^!-~]/.test(token))
    throw new UserError("FLEETROLL_TOKEN has a space or another character that no token has. Copy it again.");
  return {
    headersFor: async ({ headers }) => ({ ...headers, authorization: `Bearer ${token}` }),
    refusal: (_code, message) => `${server}: ${message} Check FLEETROLL_TOKEN.`,
    ifUnreachable: "Check --server, and that serve runs.",
  };
}
