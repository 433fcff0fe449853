import { type ClientHttp2Session, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { errorCode } from "../errors.ts";
import { ConnectionReset, type HttpRequest, type HttpResponse, IDLE_TIMEOUT_MS, toResponse } from "./messages.ts";

/** With the default of 64 KiB, a long list would take a round trip for each 64 KiB. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** The default of 10 would refuse a few large responses that arrive together. */
const MAX_SESSION_MB = 128;

/** The server did not process the request, as when it is shutting down. So it is safe to send again. */
export class StreamRefused extends ConnectionReset {}

/**
 * One HTTP/2 connection, shared by requests and watches. It uses node:http2 because undici 7.30's HTTP/2 does not suit
 * an API server:
 * - A DELETE with a body, which is how preconditions are sent, crashes the process.
 * - A graceful GOAWAY, which a restarting API server sends, fails the requests in flight.
 * - Repeated headers are joined with commas, so two Impersonate-Group headers become one group.
 * - It hides the server's stream limit, behind which a write could wait until after its expiry.
 */
export class Http2Connection {
  readonly #socket: Socket;
  readonly #session: ClientHttp2Session;
  readonly #idleTimer = setTimeout(() => this.#streams === 0 && this.destroy(), IDLE_TIMEOUT_MS).unref();
  #streams = 0;
  #draining = false;
  #failure: Error | undefined;
  /** Resolves when the server has sent its stream limit, or the connection has closed. Undefined from then on. */
  pendingSettings: Promise<void> | undefined;

  constructor(origin: string, socket: Socket) {
    this.#socket = socket;
    this.#session = connect(origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
      maxSessionMemory: MAX_SESSION_MB,
    });
    this.#session.on("connect", () => this.isOpen && this.#session.setLocalWindowSize(WINDOW_BYTES));
    this.#session.on("close", () => clearTimeout(this.#idleTimer));
    // The socket's error names the cause, such as a refused client certificate.
    for (const source of [socket, this.#session]) source.prependListener("error", (error) => (this.#failure ??= error));
    this.#session.unref();
    this.pendingSettings = new Promise<void>((resolve) => {
      for (const event of ["remoteSettings", "close"]) this.#session.once(event, () => resolve());
    }).then(() => (this.pendingSettings = undefined));
  }

  get isOpen(): boolean {
    return !this.#draining && !this.#session.closed && !this.#session.destroyed;
  }

  /** Another request would be queued, and might then be sent after its expiry. */
  get isFull(): boolean {
    if (this.pendingSettings) return this.#streams > 0;
    return this.#streams >= Math.max(1, this.#session.remoteSettings.maxConcurrentStreams ?? Number.POSITIVE_INFINITY);
  }

  send({ method, path, headers, body, beforeSend }: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#draining) throw new StreamRefused();
      if (!this.isOpen) throw this.#failure ?? new StreamRefused();
      beforeSend?.();
      const head = { ...headers, ":method": method, ":path": path };
      const stream = addAbortSignal(signal, this.#session.request(head, { endStream: body === undefined }));
      let answered = false;
      this.#countStreams(1);
      stream.on("response", (received) => {
        answered = true;
        resolve(toResponse(stream, received[":status"] ?? 0, received));
      });
      // Before the response, "close" reports an error. After it, the body's reader gets it.
      stream.on("error", () => {});
      stream.on("close", () => {
        if (!answered) reject(signal.aborted ? signal.reason : this.#errorFor(stream.rstCode));
        this.#countStreams(-1);
      });
      if (body !== undefined) stream.end(Buffer.from(body));
    });
  }

  /** Takes no more requests, and closes once those in flight have finished. */
  drain(): void {
    this.#draining = true;
    this.#countStreams(0);
  }

  destroy(): void {
    clearTimeout(this.#idleTimer);
    this.#session.destroy(new ConnectionReset());
    // The session would wait to flush its GOAWAY, which never happens on a dead connection.
    this.#socket.destroy();
  }

  #errorFor(rstCode: number): Error {
    if (rstCode === constants.NGHTTP2_REFUSED_STREAM) return new StreamRefused();
    return this.#failure && !errorCode(this.#failure).startsWith("ERR_HTTP2") ? this.#failure : new ConnectionReset();
  }

  #countStreams(change: number): void {
    this.#streams += change;
    if (this.#session.destroyed) return;
    if (this.#streams > 0) this.#session.ref();
    else if (this.#draining) this.destroy();
    else {
      this.#session.unref();
      this.#idleTimer.refresh();
    }
  }
}
