import { validateHeaderValue } from "node:http";
import { type ClientHttp2Session, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { errorCode } from "../errors.ts";
import { CutOff, type HttpRequest, type HttpResponse, IDLE_MS } from "./exchange.ts";

/** With the default of 64 KiB, a long list would take a round trip for each 64 KiB. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** In MB. Node's default of 10 would refuse a few large replies that come together. */
const MAX_BUFFERED = 128;

/** The server has said that it did nothing about the request, as one does that is shutting down. */
export class NotTaken extends CutOff {}

/** One HTTP/2 connection, on which requests and watches run side by side. */
export class Multiplexer {
  readonly #socket: Socket;
  readonly #session: ClientHttp2Session;
  readonly #idle = setTimeout(() => this.#streams === 0 && this.destroy(), IDLE_MS).unref();
  #streams = 0;
  #retired = false;
  #failure: Error | undefined;
  #limitComing: Promise<void> | undefined;

  constructor(server: URL, socket: Socket) {
    this.#socket = socket;
    this.#session = connect(server.origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
      maxSessionMemory: MAX_BUFFERED,
    });
    this.#session.on("connect", () => this.isOpen && this.#session.setLocalWindowSize(WINDOW_BYTES));
    this.#session.on("close", () => clearTimeout(this.#idle));
    // The socket's own error names the cause, such as a certificate that was refused.
    for (const source of [socket, this.#session]) source.prependListener("error", (error) => (this.#failure ??= error));
    this.#session.unref();
    this.#limitComing = new Promise<void>((resolve) => {
      for (const event of ["remoteSettings", "close"]) this.#session.once(event, () => resolve());
    }).then(() => (this.#limitComing = undefined));
  }

  /** Settles when the server has named its limit of streams, or the connection has ended. Undefined from then on. */
  get limitComing(): Promise<void> | undefined {
    return this.#limitComing;
  }

  get isOpen(): boolean {
    return !this.#retired && !this.#session.closed && !this.#session.destroyed;
  }

  /** One more request would be held back, and might then leave after its expiry. */
  get isFull(): boolean {
    if (this.#limitComing) return this.#streams > 0;
    return this.#streams >= Math.max(1, this.#session.remoteSettings.maxConcurrentStreams ?? Number.POSITIVE_INFINITY);
  }

  /** Resolves with the reply's head. Aborting `signal` rejects at once, and later cuts the reply's body off. */
  send({ method, target, headers, body, beforeSending }: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#retired) throw new NotTaken();
      if (!this.isOpen) throw this.#failure ?? new NotTaken();
      for (const [name, value] of Object.entries(headers)) validateHeaderValue(name, String(value));
      beforeSending?.();
      const head = { ...headers, ":method": method, ":path": target };
      const stream = addAbortSignal(signal, this.#session.request(head, { endStream: body === undefined }));
      let answered = false;
      this.#count(1);
      stream.on("response", (received) => {
        answered = true;
        resolve(Object.assign(stream, { statusCode: received[":status"], headers: received }));
      });
      // Before the reply, "close" tells of it. Afterwards it reaches whoever reads the body.
      stream.on("error", () => {});
      stream.on("close", () => {
        if (!answered) reject(signal.aborted ? signal.reason : this.#whyUnanswered(stream.rstCode));
        this.#count(-1);
      });
      if (body !== undefined) stream.end(Buffer.from(body));
    });
  }

  /** Takes no further request, and closes when those under way have ended. */
  retire(): void {
    this.#retired = true;
    this.#count(0);
  }

  destroy(): void {
    clearTimeout(this.#idle);
    this.#session.destroy(new CutOff());
    // The session would first wait for its last words to be written, which on a dead connection is for ever.
    this.#socket.destroy();
  }

  #whyUnanswered(rstCode: number): Error {
    if (rstCode === constants.NGHTTP2_REFUSED_STREAM) return new NotTaken();
    return this.#failure && !errorCode(this.#failure).startsWith("ERR_HTTP2") ? this.#failure : new CutOff();
  }

  #count(change: number): void {
    this.#streams += change;
    if (this.#session.destroyed) return;
    if (this.#streams > 0) this.#session.ref();
    else if (this.#retired) this.destroy();
    else {
      this.#session.unref();
      this.#idle.refresh();
    }
  }
}
