import { generateKeyPairSync, randomBytes } from "node:crypto";
import { isIP } from "node:net";
import forge from "node-forge";

/** Both in PEM, under the names that `node:tls` takes. */
export interface KeyPair {
  cert: string;
  key: string;
}

/** By default a certificate is valid for a year, and has been since the day before now or before its expiry. */
export interface Validity {
  notBefore?: Date;
  notAfter?: Date;
}

export interface Authority extends KeyPair {
  /** `names` are DNS names and IP addresses; by default 127.0.0.1 and localhost. */
  server(options?: { names?: string[] } & Validity): KeyPair;
  intermediate(validity?: Validity): Authority;
  /** Kubernetes reads the user from the common name, and the groups from the organisations. */
  client(options?: { user?: string; groups?: string[] } & Validity): KeyPair;
}

interface Attribute {
  name: string;
  value: string;
}

interface Signer {
  subject: Attribute[];
  key: string;
}

const DAY_MS = 86_400_000;

export function createAuthority(options: { name?: string } & Validity = {}, parent?: Signer): Authority {
  const subject = [{ name: "commonName", value: options.name ?? `test-ca-${randomBytes(4).toString("hex")}` }];
  const own = issue(
    subject,
    options,
    [
      { name: "basicConstraints", cA: true, critical: true },
      { name: "keyUsage", keyCertSign: true, digitalSignature: true, critical: true },
    ],
    parent,
  );
  const signer = { subject, key: own.key };
  return {
    ...own,
    intermediate: (validity = {}) => createAuthority(validity, signer),
    server: ({ names = ["127.0.0.1", "localhost"], ...validity } = {}) =>
      issue(
        [{ name: "commonName", value: "test-server" }],
        validity,
        [
          { name: "extKeyUsage", serverAuth: true },
          {
            name: "subjectAltName",
            altNames: names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name })),
          },
        ],
        signer,
      ),
    client: ({ user = "test-user", groups = [], ...validity } = {}) =>
      issue(
        [{ name: "commonName", value: user }, ...groups.map((value) => ({ name: "organizationName", value }))],
        validity,
        [{ name: "extKeyUsage", clientAuth: true }],
        signer,
      ),
  };
}

function issue(subject: Attribute[], validity: Validity, extensions: object[], signer?: Signer): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
  });
  const notAfter = validity.notAfter ?? new Date(Date.now() + 365 * DAY_MS);
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.publicKeyFromPem(publicKey);
  // Go refuses a negative serial number, so the first byte is fixed.
  certificate.serialNumber = `01${randomBytes(15).toString("hex")}`;
  certificate.validity.notBefore = validity.notBefore ?? new Date(Math.min(Date.now(), notAfter.getTime()) - DAY_MS);
  certificate.validity.notAfter = notAfter;
  certificate.setSubject(subject);
  certificate.setIssuer(signer?.subject ?? subject);
  certificate.setExtensions(extensions);
  certificate.sign(forge.pki.privateKeyFromPem(signer?.key ?? privateKey), forge.md.sha256.create());
  return { cert: forge.pki.certificateToPem(certificate).replaceAll("\r\n", "\n"), key: privateKey };
}
