import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { errorCode, UserError } from "../errors.ts";
import { formatLimit, MAX_REQUEST_BYTES, MAX_UNPACKED_BYTES } from "../model/limits.ts";

// An apply is one request, and a large fleet's is past what Lambda takes. It is sent compressed inside JSON, and not with
// Content-Encoding, so that it is text to every gateway on the way.

const packedSchema = z.strictObject({ gzip: z.string() });

function tooLarge(): UserError {
  const limit = formatLimit(MAX_UNPACKED_BYTES);
  return new UserError(
    `The request is past the limit of ${limit} before compression. Send it in several parts.`,
    "too-large",
  );
}

/** A body that fits stays as it is. */
export function packBody(json: string): string {
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_UNPACKED_BYTES) throw tooLarge();
  return bytes > MAX_REQUEST_BYTES ? JSON.stringify({ gzip: gzipSync(json).toString("base64") }) : json;
}

/** Undefined for a body that is not packed. */
export function unpackBody(fields: Record<string, unknown>): string | undefined {
  if (!Object.hasOwn(fields, "gzip")) return undefined;
  try {
    const packed = Buffer.from(packedSchema.parse(fields).gzip, "base64");
    return gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
  } catch (error) {
    if (errorCode(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge();
    throw new UserError('A compressed body has the one field "gzip", with the gzip of the JSON in base64.');
  }
}
