import { createHash } from "node:crypto";
import type { SecretContent } from "../model/actions.ts";
import type { Plan } from "../model/plan.ts";
import { tagForm } from "../model/version.ts";
import { type FoundUrl, sealedIdsIn, secretUrlsOf } from "../secrets/urls.ts";
import { HOUR, MINUTE, SECOND } from "../time/clock.ts";
import { durationMs } from "../time/duration.ts";

export const DIGEST_ANNOTATION = "upgrade.cattle.io/digest";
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

/** If so, the Plan's real hash can be computed only after that URL is decrypted. */
export function hashesSealedUrl(plan: Plan): boolean {
  return sealedIdsIn(hashedFields(plan)).length > 0;
}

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
    // Without it the hash would match no node, and they would all be upgraded again.
    if (typeof secret !== "string") throw new Error(`Plan ${plan.metadata.name} needs the hash of Secret ${name}`);
    hash.update(secret);
  }
  return hash.digest("hex");
}

// system-upgrade-controller reads a digest path from its Go structs, converted to JSON and printed with fmt.Sprint. The
// rest of this file reproduces that.

/** Maps with user-chosen keys. Empty values stay in them, but an empty map is left out. */
const FREE_MAPS = new Set(["labels", "annotations", "matchLabels", "postCompleteLabels"]);
/** Go keeps `false` and 0 in a pointer. These are the numbers and booleans that are not pointers. */
const PLAIN_SCALARS = new Set([
  "concurrency",
  "cordon",
  "disableEviction",
  "exclusive",
  "force",
  "ignoreUpdates",
  "skipWaitForDeleteTimeout",
]);

/** What one dotted path of the annotation `upgrade.cattle.io/digest` adds to a Plan's hash. */
export function digestText(plan: Plan, path: string): string {
  const delay = plan.spec.postCompleteDelay;
  const spec = { ...plan.spec, postCompleteDelay: delay === undefined ? undefined : goDuration(durationMs(delay)) };
  let value = withoutEmptyFields({ ...plan, spec });
  for (const key of path.split(".")) value = isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  const first: unknown = Array.isArray(value) ? value[0] : value;
  return first === undefined ? "" : goPrint(first).trim();
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function withoutEmptyFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutEmptyFields);
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, field]) => !isEmptyField(key, field))
      .map(([key, field]) => [key, FREE_MAPS.has(key) ? field : withoutEmptyFields(field)]),
  );
}

function isEmptyField(key: string, value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (isMap(value)) return FREE_MAPS.has(key) && Object.keys(value).length === 0;
  if (value === false || value === 0) return PLAIN_SCALARS.has(key);
  return value === undefined || value === null || value === "";
}

function goPrint(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(goPrint).join(" ")}]`;
  if (!isMap(value)) return String(value);
  const entries = Object.keys(value)
    .sort()
    .map((key) => `${key}:${goPrint(value[key])}`);
  return `map[${entries.join(" ")}]`;
}

function goDuration(ms: number): string {
  if (ms > 0 && ms < SECOND) return `${ms}ms`;
  const hours = ms >= HOUR ? `${Math.floor(ms / HOUR)}h` : "";
  const minutes = ms >= MINUTE ? `${Math.floor((ms % HOUR) / MINUTE)}m` : "";
  return `${hours}${minutes}${(ms % MINUTE) / SECOND}s`;
}
