import { validateHeaderValue } from "node:http";
import { TLSSocket } from "node:tls";
import { Connector, type Route } from "./connector.ts";
import type { Http1Pool } from "./http1.ts";
import { Http2Connection, StreamRefused } from "./http2.ts";
import { type HttpRequest, type HttpResponse, isConnectionReset } from "./messages.ts";

/**
 * Sends requests to one server. With `http2`, they share one connection if the server agrees. HTTP/1.1 needs a
 * connection, and so a handshake and 100 kB, for each watch and each request in flight.
 */
export class HttpClient {
  readonly #connector: Connector;
  #http1: Http1Pool | undefined;
  #http2: Http2Connection | undefined;
  /** Includes those that are draining. */
  readonly #allHttp2 = new Set<Http2Connection>();
  #negotiating: Promise<Http2Connection | undefined> | undefined;
  #triesHttp2: boolean;
  #hasAnswered = false;

  constructor(route: Route, { http2 = false } = {}) {
    this.#connector = new Connector(route);
    this.#triesHttp2 = http2 && route.server.protocol === "https:";
  }

  /**
   * Resolves when the headers arrive. Aborting `signal` cancels the request, or later its body. Only a GET, or a request
   * that the server says it did not process, is ever sent again.
   */
  async send(request: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    for (const [name, value] of Object.entries(request.headers)) validateHeaderValue(name, String(value));
    const mayBeStale = this.#hasAnswered;
    try {
      return await this.#sendOnce(request, signal);
    } catch (error) {
      const wasStale = mayBeStale && request.method === "GET" && isConnectionReset(error);
      if (signal.aborted || !(wasStale || error instanceof StreamRefused)) throw error;
    }
    this.#http1?.dropIdle();
    try {
      return await this.#sendOnce(request, signal);
    } catch (error) {
      if (!(error instanceof StreamRefused)) throw error;
      // The API server closes a connection at the first request that it cannot authenticate, and refuses the others on
      // it. On a connection of its own, this one gets its answer.
      return (await this.#loadHttp1()).send(request, signal);
    }
  }

  /** Makes later requests use new connections. Those in flight finish on the old ones. */
  reconnect(): void {
    this.#negotiating = undefined;
    this.#http2?.drain();
    this.#http1?.dropIdle();
  }

  close(): void {
    for (const connection of this.#allHttp2) connection.destroy();
    this.#connector.close();
  }

  async #sendOnce(request: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    let http2 = this.#http2?.isOpen ? this.#http2 : await this.#openHttp2();
    while (http2?.isFull) {
      signal.throwIfAborted();
      if (http2.pendingSettings) await http2.pendingSettings;
      else {
        http2.drain();
        http2 = await this.#openHttp2();
      }
    }
    const response = await (http2 ?? (await this.#loadHttp1())).send(request, signal);
    this.#hasAnswered = true;
    return response;
  }

  /** Most processes talk only to API servers, over HTTP/2, and never load undici. */
  async #loadHttp1(): Promise<Http1Pool> {
    if (this.#http1) return this.#http1;
    const { Http1Pool } = await import("./http1.ts");
    this.#http1 ??= new Http1Pool(this.#connector);
    return this.#http1;
  }

  /** Concurrent requests share one handshake. Undefined if the server speaks only HTTP/1.1. */
  async #openHttp2(): Promise<Http2Connection | undefined> {
    if (!this.#triesHttp2) return undefined;
    if (this.#negotiating) return this.#negotiating;
    const negotiating = this.#negotiate().finally(() => {
      if (this.#negotiating === negotiating) this.#negotiating = undefined;
    });
    this.#negotiating = negotiating;
    return negotiating;
  }

  async #negotiate(): Promise<Http2Connection | undefined> {
    const socket = await this.#connector.connect(["h2", "http/1.1"]);
    if (!(socket instanceof TLSSocket) || socket.alpnProtocol !== "h2") {
      await this.#loadHttp1();
      this.#triesHttp2 = false;
      this.#connector.putBack(socket);
      return undefined;
    }
    const connection = new Http2Connection(this.#connector.origin, socket);
    this.#allHttp2.add(connection);
    socket.on("close", () => this.#allHttp2.delete(connection));
    this.#http2?.drain();
    this.#http2 = connection;
    return connection;
  }
}
