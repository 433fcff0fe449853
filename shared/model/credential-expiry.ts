import { X509Certificate } from "node:crypto";
import * as z from "zod";
import { SECOND } from "../time/clock.ts";
import type { Credential } from "./credential.ts";

/** Up to the end of the year 9999. */
const claimsSchema = z.object({ exp: z.number().min(0).max(253_402_300_799) });

function unlessUnreadable(read: () => number): number[] {
  try {
    return [read()].filter(Number.isFinite);
  } catch {
    return [];
  }
}

/** When a credential stops working, if it says. One that renews itself has no end of its own. */
export function expiryOf({ clientCertificate, token, oidc }: Credential): number | undefined {
  const jwt = token ?? (oidc?.refreshToken || oidc?.kubeconfig ? undefined : oidc?.idToken);
  const ends = [
    ...(clientCertificate ? unlessUnreadable(() => Date.parse(new X509Certificate(clientCertificate).validTo)) : []),
    ...unlessUnreadable(() => {
      const payload = Buffer.from(jwt?.split(".")[1] ?? "", "base64url").toString();
      return claimsSchema.parse(JSON.parse(payload)).exp * SECOND;
    }),
  ];
  return ends.length > 0 ? Math.min(...ends) : undefined;
}
