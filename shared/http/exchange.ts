import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { errorCode } from "../errors.ts";
import { SECOND } from "../time/clock.ts";

/** Shorter than the time after which load balancers and NAT gateways forget a connection without a word. */
export const IDLE_MS = 45 * SECOND;

export interface HttpRequest {
  method: string;
  /** Encoded, with its query. */
  target: string;
  headers: OutgoingHttpHeaders;
  body?: string;
  /** Called when the connection is ready, just before the first byte leaves. It may throw to send nothing. */
  beforeSending?: () => void;
}

/** A reply's head, and its body as a stream, in either version of HTTP. */
export interface HttpResponse extends Readable {
  statusCode?: number;
  headers: IncomingHttpHeaders;
  /** Not zero if HTTP/2 cut it off, which the stream itself may show as an ordinary end. */
  rstCode?: number;
}

/** The server ended the connection, or this request on it, before the whole reply had come. */
export class CutOff extends Error {
  readonly code = "ECONNRESET";
}

export function wasCutOff(error: unknown): boolean {
  return ["ECONNRESET", "EPIPE"].includes(errorCode(error));
}
