// Checks a request as it arrived, by AWS's description of Signature Version 4. It shares no code with the signer.
import { createHash, createHmac } from "node:crypto";
import type { IncomingMessage } from "node:http";

const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const hmac = (key, text) => createHmac("sha256", key).update(text).digest();
const escaped = (text) =>
  encodeURIComponent(text).replaceAll(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

const AUTHORIZATION = /^AWS4-HMAC-SHA256 Credential=([^/]+)\/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)$/;

export function verify(
  { method, url, headers }: Pick<IncomingMessage, "method" | "url" | "headers">,
  body: Buffer | string,
  secret: string,
) {
  const [, keyId, scope = "", signed = "", signature] = AUTHORIZATION.exec(headers.authorization ?? "") ?? [];
  const [path, query = ""] = url.split("?");
  const pairs = query
    .split("&")
    .filter(Boolean)
    .map((pair) => pair.split("=").map((part) => escaped(decodeURIComponent(part))))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const canonical = [
    method,
    // Every service but S3 escapes the path a second time.
    path.split("/").map(escaped).join("/"),
    pairs.map((pair) => pair.join("=")).join("&"),
    ...signed.split(";").map((name) => `${name}:${headers[name]}`),
    "",
    signed,
    sha256(body),
  ].join("\n");
  const key = scope.split("/").reduce(hmac, `AWS4${secret}`);
  const expected = hmac(key, ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical)].join("\n"));
  return { valid: expected.toString("hex") === signature, keyId, scope, signed: signed.split(";") };
}
