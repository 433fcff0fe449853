import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { ConnectionReset, type HttpResponse } from "./messages.ts";

/** Larger than the default, because each chunk costs a turn of the event loop. */
const GUNZIP_CHUNK_BYTES = 64 * 1024;

export class TooLarge extends Error {}

/** Reads a stream to its end. Throws `TooLarge`, and reads no further, as soon as it passes the limit. */
export async function readAtMost(source: Iterable<Buffer> | AsyncIterable<Buffer>, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > maxBytes) throw new TooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The limit applies after decompression. */
export async function readBody(response: HttpResponse, maxBytes: number): Promise<string> {
  const bytes = await readAtMost(decompressed(response), maxBytes);
  if (response.rstCode) throw new ConnectionReset();
  return bytes.toString();
}

/** Yields complete lines, in the batches in which they arrive. */
export async function* readLines(response: HttpResponse, maxLineLength: number): AsyncGenerator<string[]> {
  let unfinished = "";
  for await (const chunk of decompressed(response).setEncoding("utf8")) {
    const lines = String(chunk).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    if (unfinished.length > maxLineLength) throw new TooLarge();
    yield lines.filter((line) => line !== "");
  }
  if (response.rstCode) throw new ConnectionReset();
}

function decompressed(response: HttpResponse): Readable {
  if (response.headers["content-encoding"] !== "gzip") return response;
  // Errors reach whoever reads the last stream.
  return pipeline(response, createGunzip({ chunkSize: GUNZIP_CHUNK_BYTES }), () => {});
}

/** Undefined for invalid JSON. The parser's own error would quote the text, which may hold a secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
