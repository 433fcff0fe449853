import type { Readable } from "node:stream";
import { errorCode } from "../errors.ts";
import { SECOND } from "../time/clock.ts";

/** Load balancers and NAT gateways silently drop an idle connection, commonly after a minute. */
export const IDLE_TIMEOUT_MS = 45 * SECOND;

export interface HttpRequest {
  method: string;
  /** Already encoded, with its query. */
  path: string;
  /** With lower-case names. */
  headers: Record<string, string | string[]>;
  body?: string;
  /** Called once the connection is ready, just before the first byte is written. If it throws, nothing is sent. */
  beforeSend?: () => void;
}

/** A response's status and headers. The stream is its body. */
export interface HttpResponse extends Readable {
  status: number;
  headers: NodeJS.Dict<string>;
  /** Not zero if an HTTP/2 stream was reset, which Node.js may report as a normal end. */
  rstCode?: number;
}

/** Of a repeated header, only the first value is kept. */
export function toResponse(body: Readable, status: number, received: NodeJS.Dict<string | string[]>): HttpResponse {
  const headers: NodeJS.Dict<string> = {};
  for (const [name, value] of Object.entries(received)) headers[name] = Array.isArray(value) ? value[0] : value;
  return Object.assign(body, { status, headers });
}

/** The server closed the connection, or reset the stream, before the response was complete. */
export class ConnectionReset extends Error {
  readonly code = "ECONNRESET";
}

export function isConnectionReset(error: unknown): boolean {
  return ["ECONNRESET", "EPIPE"].includes(errorCode(error));
}
