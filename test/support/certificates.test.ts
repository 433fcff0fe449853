import { X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { createAuthority } from "./certificates.ts";

const authority = createAuthority();

it("signs a server certificate for the given names only", () => {
  const certificate = new X509Certificate(authority.server({ names: ["api.example.com", "127.0.0.1"] }).cert);
  expect(certificate.verify(new X509Certificate(authority.cert).publicKey)).toBe(true);
  expect(certificate.subjectAltName).toBe("DNS:api.example.com, IP Address:127.0.0.1");
});

it("signs a client certificate with a user, groups and an expiry", () => {
  const notAfter = new Date("2020-01-02T03:04:05Z");
  const certificate = new X509Certificate(authority.client({ user: "admin", groups: ["ops"], notAfter }).cert);
  expect(certificate.subject).toBe("CN=admin\nO=ops");
  expect(new Date(certificate.validTo)).toEqual(notAfter);
});
