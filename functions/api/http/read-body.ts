import { UserError } from "../../../shared/errors.ts";
import { formatLimit, MAX_REQUEST_BYTES } from "../../../shared/model/limits.ts";

/** A caller that is cut off while it sends sees a broken connection and no 413, so this much is read and dropped. */
const MAX_READ_BYTES = 16 * MAX_REQUEST_BYTES;

function tooLarge(): UserError {
  const limit = formatLimit(MAX_REQUEST_BYTES);
  return new UserError(`The request is past the limit of ${limit}. Send it in several parts.`, "too-large");
}

export async function readBody(request: Request): Promise<string> {
  if (Number(request.headers.get("Content-Length")) > MAX_READ_BYTES) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size <= MAX_REQUEST_BYTES) chunks.push(chunk);
      if (size > MAX_READ_BYTES) break;
    }
  } catch {
    throw new UserError("The body did not arrive whole. Send it again.");
  }
  if (size > MAX_REQUEST_BYTES) throw tooLarge();
  return new TextDecoder().decode(Buffer.concat(chunks));
}
