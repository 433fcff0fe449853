import { TLSSocket } from "node:tls";
import { Dialler, type Route } from "./connector.ts";
import { type HttpRequest, type HttpResponse, wasCutOff } from "./exchange.ts";
import { Pool } from "./http1.ts";
import { Multiplexer, NotTaken } from "./http2.ts";

/**
 * The way to one server: a single HTTP/2 connection where the server offers that, and else a pool of HTTP/1.1 ones.
 * The pool needs a connection for each watch and each request under way, and a handshake and 100 kB for each of those.
 */
export class Transport {
  readonly #server: URL;
  readonly #dialler: Dialler;
  readonly #pool: Pool;
  /** With those that are retired, and still have requests to finish. */
  readonly #multiplexers = new Set<Multiplexer>();
  #current: Multiplexer | undefined;
  #coming: Promise<Multiplexer | undefined> | undefined;
  #triesHttp2: boolean;

  constructor(route: Route, dialDeadlineMs: number, allowHttp2: boolean) {
    this.#server = route.server;
    this.#dialler = new Dialler({ ...route, protocols: ["h2", "http/1.1"] }, dialDeadlineMs);
    this.#pool = new Pool(route, dialDeadlineMs);
    this.#triesHttp2 = allowHttp2 && route.server.protocol === "https:";
  }

  /** Resolves with the reply's head. Aborting `signal` cuts the request off, and later the reply's body. */
  async send(request: HttpRequest, signal: AbortSignal, mayRepeat = true): Promise<HttpResponse> {
    const kept = this.#current?.isOpen ? this.#current : undefined;
    let multiplexer = kept ?? (await this.#connect());
    while (multiplexer?.isFull) {
      signal.throwIfAborted();
      if (multiplexer.limitComing) await multiplexer.limitComing;
      else {
        multiplexer.retire();
        multiplexer = await this.#connect();
      }
    }
    if (!multiplexer) return this.#pool.send(request, signal);
    try {
      return await multiplexer.send(request, signal);
    } catch (error) {
      // The API server ends a connection at the first request that it cannot authenticate, and takes no other on it.
      // On a connection of its own, this one gets an answer too.
      if (error instanceof NotTaken && !mayRepeat) return this.#pool.send(request, signal);
      const harmless = error instanceof NotTaken || (kept && request.method === "GET" && wasCutOff(error));
      if (!harmless || !mayRepeat || signal.aborted) throw error;
      return this.send(request, signal, false);
    }
  }

  /** No later request goes on a connection that is open, or being opened, now. Those under way are left to finish. */
  startAfresh(): void {
    this.#coming = undefined;
    this.#current?.retire();
    this.#pool.dropIdle();
  }

  destroy(): void {
    this.#dialler.cancel();
    for (const multiplexer of this.#multiplexers) multiplexer.destroy();
    this.#pool.destroy();
  }

  /** Requests that come together share one handshake. Undefined for a server that speaks only HTTP/1.1. */
  async #connect(): Promise<Multiplexer | undefined> {
    if (!this.#triesHttp2) return undefined;
    if (this.#coming) return this.#coming;
    const coming = this.#negotiate().finally(() => {
      if (this.#coming === coming) this.#coming = undefined;
    });
    this.#coming = coming;
    return coming;
  }

  async #negotiate(): Promise<Multiplexer | undefined> {
    const socket = await this.#dialler.dial();
    if (!(socket instanceof TLSSocket) || socket.alpnProtocol !== "h2") {
      this.#triesHttp2 = false;
      this.#pool.offer(socket);
      return undefined;
    }
    const multiplexer = new Multiplexer(this.#server, socket);
    this.#multiplexers.add(multiplexer);
    socket.on("close", () => this.#multiplexers.delete(multiplexer));
    this.#current?.retire();
    this.#current = multiplexer;
    return multiplexer;
  }
}
