import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { errorCode } from "../../shared/errors.ts";
import { formatLimit, MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { decode } from "../input/decode.ts";
import { Unreadable } from "../input/findings.ts";

export function faultOf(error: unknown): string {
  const code = errorCode(error);
  if (code === "ENOENT" || code === "ENOTDIR") return "does not exist";
  if (code === "EISDIR") return "is a folder";
  if (code === "EACCES") return "may not be read by this user";
  return `cannot be read (${code})`;
}

/** Throws `Unreadable`, with words that follow the file's name. A pipe works too. */
export async function readText(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new Unreadable(faultOf(error));
  });
  if (bytes.length > MAX_FILE_BYTES) throw new Unreadable(`is larger than the limit of ${formatLimit(MAX_FILE_BYTES)}`);
  return decode(bytes).text;
}
