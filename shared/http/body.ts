import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { CutOff, type HttpResponse } from "./exchange.ts";

const MAX_REPLY_MIB = 64;
const MAX_REPLY_BYTES = MAX_REPLY_MIB * 1024 * 1024;
/** Each chunk takes a turn of the event loop. */
const INFLATED_CHUNK_BYTES = 64 * 1024;

export class ReplyTooLarge extends Error {
  constructor() {
    super(`its reply is larger than the limit of ${MAX_REPLY_MIB} MiB`);
  }
}

export async function readBody(response: HttpResponse): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of inflated(response)) {
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw new ReplyTooLarge();
    chunks.push(chunk);
  }
  if (response.rstCode) throw new CutOff();
  return Buffer.concat(chunks).toString();
}

/** The whole lines of a stream, as many at a time as arrive together. The limit holds for each line. */
export async function* readLines(response: HttpResponse): AsyncGenerator<string[]> {
  let unfinished = "";
  for await (const chunk of inflated(response).setEncoding("utf8")) {
    const lines = String(chunk).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    if (unfinished.length > MAX_REPLY_BYTES) throw new ReplyTooLarge();
    yield lines.filter((line) => line !== "");
  }
  if (response.rstCode) throw new CutOff();
}

function inflated(response: HttpResponse): Readable {
  if (response.headers["content-encoding"] !== "gzip") return response;
  // Errors need no handler here: they reach whoever reads the last stream.
  return pipeline(response, createGunzip({ chunkSize: INFLATED_CHUNK_BYTES }), () => {});
}

/** Undefined for what is not JSON. The parser's own error would quote the text. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
