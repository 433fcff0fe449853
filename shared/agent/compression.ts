import { gunzipSync, gzipSync } from "node:zlib";
import { parseJson } from "../http/body.ts";
import { exceedsJsonLimits } from "../model/limits.ts";

// An agent's answers are compressed, on the wire and in the table. So is the node inventory.

/** Bounds the memory that parsing takes. 40,000 pods fit. */
const JSON_LIMITS = { values: 1_000_000, levels: 200 };

export function compress(data: unknown): string {
  return gzipSync(JSON.stringify(data)).toString("base64url");
}

/** Undefined if it is corrupt or too large. */
export function decompress(compressed: string, maxOutputLength: number): unknown {
  try {
    const json = gunzipSync(Buffer.from(compressed, "base64url"), { maxOutputLength }).toString();
    return exceedsJsonLimits(json, JSON_LIMITS) ? undefined : parseJson(json);
  } catch {
    return undefined;
  }
}
