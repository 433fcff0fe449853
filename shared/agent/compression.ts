import { gunzipSync, gzipSync } from "node:zlib";
import { parseJson } from "../http/body.ts";
import { isTooIntricate } from "../model/limits.ts";

// An agent's answers cross its link, and lie in the table, compressed.

/** Bounds the memory that parsing takes. 40,000 pods fit. */
const MOST = { values: 1_000_000, levels: 200 };

export function compress(data: unknown): string {
  return gzipSync(JSON.stringify(data)).toString("base64url");
}

/** Nothing, if it is damaged or too large. */
export function decompress(packed: string, maxOutputLength: number): unknown {
  try {
    const json = gunzipSync(Buffer.from(packed, "base64url"), { maxOutputLength }).toString();
    return isTooIntricate(json, MOST) ? undefined : parseJson(json);
  } catch {
    return undefined;
  }
}
