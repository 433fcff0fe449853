import { createHash } from "node:crypto";
import type { SecretContent } from "../model/actions.ts";
import type { Plan } from "../model/plan.ts";
import { tagForm } from "../model/version.ts";
import { type FoundUrl, sealedIdsIn, secretUrlsOf } from "../secrets/urls.ts";
import { digestText } from "./plan-digest.ts";

const DIGEST_ANNOTATION = "upgrade.cattle.io/digest";
const SECRET_HASH_LETTERS: Record<string, string> = { 0: "g", 1: "h", 3: "k", a: "m", e: "t" };

/** The hash that `kubectl create secret --append-hash` gives. */
export function secretHash(name: string, content: SecretContent): string {
  // Written out by hand, because an object would put keys that look like numbers first.
  const entries = Object.entries(content.data)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => `${goJson(key)}:"${Buffer.from(value, "base64").toString("base64")}"`);
  const data = entries.length === 0 ? "null" : `{${entries.join(",")}}`;
  const immutable = content.immutable === undefined ? "" : `"immutable":${content.immutable},`;
  const type = goJson(content.type || "Opaque");
  return createHash("sha256")
    .update(`{"data":${data},${immutable}"kind":"Secret","name":${goJson(name)},"type":${type}}`)
    .digest("hex")
    .slice(0, 10)
    .replace(/./g, (digit) => SECRET_HASH_LETTERS[digit] ?? digit);
}

/** Go also escapes the characters that mean something in HTML. */
function goJson(text: string): string {
  return JSON.stringify(text).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function hashedFields(plan: Plan): string[] {
  const paths = plan.metadata.annotations?.[DIGEST_ANNOTATION];
  return paths ? paths.split(",").map((path) => digestText(plan, path)) : [];
}

/** A Plan that hashes a field with a sealed URL has its true hash only once that URL is opened. */
export function hashesSealedUrl(plan: Plan): boolean {
  return sealedIdsIn(hashedFields(plan)).length > 0;
}

/** The sealed URLs that its Jobs or its hash are made of. */
export function urlsNeededToRun(plan: Plan): FoundUrl[] {
  const sealed = secretUrlsOf(plan).filter(({ url }) => sealedIdsIn(url).length > 0);
  return sealed.filter(({ use, url }) => use === "container" || hashedFields(plan).join().includes(url));
}

/**
 * The hash that system-upgrade-controller puts on a finished node.
 * `secretHashes` must hold every Secret of `spec.secrets` that lacks `ignoreUpdates`.
 */
export function planHash(plan: Plan, version: string, secretHashes: Record<string, string>): string {
  const hash = createHash("sha224")
    .update(tagForm(version))
    .update(plan.spec.serviceAccountName ?? "");
  for (const text of hashedFields(plan)) hash.update(text);
  for (const { name, ignoreUpdates } of plan.spec.secrets ?? []) {
    if (ignoreUpdates) continue;
    const secret = secretHashes[name];
    // Going on without it would give a hash that no node has, and upgrade them all again.
    if (typeof secret !== "string") throw new Error(`Plan ${plan.metadata.name} needs the hash of Secret ${name}`);
    hash.update(secret);
  }
  return hash.digest("hex");
}
