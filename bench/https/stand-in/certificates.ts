// P-256 certificates, as k3s makes them. The tests' library knows only RSA, and would take minutes for a fleet's keys.
import { generateKeyPairSync, type KeyObject, randomBytes, sign } from "node:crypto";
import { DAY } from "../../../shared/time/clock.ts";
import type { KeyPair } from "../../../test/support/certificates.ts";

const TAG = { boolean: 1, integer: 2, bits: 3, octets: 4, oid: 6, text: 12, time: 23, sequence: 48, set: 49 };

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(TAG.sequence, ...parts);
const hex = (tag: number, digits: string): Buffer => der(tag, Buffer.from(digits, "hex"));
const extension = (oid: string, value: Buffer): Buffer => sequence(hex(TAG.oid, oid), der(TAG.octets, value));
const commonName = (name: string): Buffer =>
  sequence(der(TAG.set, sequence(hex(TAG.oid, "550403"), der(TAG.text, Buffer.from(name)))));
const time = (ms: number): Buffer =>
  der(TAG.time, Buffer.from(`${new Date(ms).toISOString().replace(/\D/g, "").slice(2, 14)}Z`));

const ECDSA_WITH_SHA256 = sequence(hex(TAG.oid, "2a8648ce3d040302"));
const VERSION_3 = der(0xa0, hex(TAG.integer, "02"));
const IS_AUTHORITY = extension("551d13", sequence(hex(TAG.boolean, "ff")));
const FOR_LOOPBACK = extension("551d11", sequence(hex(0x87, "7f000001")));

interface Issued extends KeyPair {
  name: string;
  privateKey: KeyObject;
}

function issue(name: string, purpose: Buffer, issuer?: Issued): Issued {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const content = sequence(
    VERSION_3,
    hex(TAG.integer, `01${randomBytes(8).toString("hex")}`),
    ECDSA_WITH_SHA256,
    commonName(issuer?.name ?? name),
    sequence(time(Date.now() - DAY), time(Date.now() + 365 * DAY)),
    commonName(name),
    publicKey.export({ type: "spki", format: "der" }),
    der(0xa3, sequence(purpose)),
  );
  const signature = der(TAG.bits, Buffer.of(0), sign("sha256", content, issuer?.privateKey ?? privateKey));
  const lines = sequence(content, ECDSA_WITH_SHA256, signature)
    .toString("base64")
    .replace(/.{1,64}/g, "$&\n");
  const cert = `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
  return { name, privateKey, cert, key: privateKey.export({ type: "sec1", format: "pem" }).toString() };
}

/** A cluster's own authority, and what it has signed. */
export function certificatesFor(cluster: string): { ca: string; server: KeyPair; client: KeyPair } {
  const authority = issue(`${cluster}-ca`, IS_AUTHORITY);
  const leaf = (name: string): KeyPair => {
    const { cert, key } = issue(name, FOR_LOOPBACK, authority);
    return { cert, key };
  };
  return { ca: authority.cert, server: leaf("k3s"), client: leaf("system:admin") };
}
