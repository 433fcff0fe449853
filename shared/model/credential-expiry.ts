import { X509Certificate } from "node:crypto";
import * as z from "zod";
import { SECOND } from "../time/clock.ts";
import type { Credential } from "./credential.ts";

/** Up to the end of the year 9999. */
const claimsSchema = z.object({ exp: z.number().min(0).max(253_402_300_799) });

function orUndefined(read: () => number): number | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** In epoch milliseconds. Undefined for a token that is not a JWT, or that does not expire. */
export function jwtExpiry(token: string): number | undefined {
  const payload = Buffer.from(token.split(".")[1] ?? "", "base64url").toString();
  return orUndefined(() => claimsSchema.parse(JSON.parse(payload)).exp * SECOND);
}

/** When a credential expires, if it says. An OIDC login that can be refreshed does not. */
export function expiryOf({ clientCertificate, token, oidc }: Credential): number | undefined {
  const jwt = token ?? (oidc?.refreshToken || oidc?.kubeconfig ? undefined : oidc?.idToken);
  const expiries = [
    clientCertificate ? orUndefined(() => Date.parse(new X509Certificate(clientCertificate).validTo)) : undefined,
    jwtExpiry(jwt ?? ""),
  ].filter((time): time is number => Number.isFinite(time));
  return expiries.length > 0 ? Math.min(...expiries) : undefined;
}
