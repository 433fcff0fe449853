import { Readable } from "node:stream";
import { setFlagsFromString } from "node:v8";
import Client from "undici/lib/dispatcher/client.js";
import { errorCode } from "../errors.ts";
import { SECOND } from "../time/clock.ts";
import type { Connector } from "./connector.ts";
import { ConnectionReset, type HttpRequest, type HttpResponse, IDLE_TIMEOUT_MS, toResponse } from "./messages.ts";

// undici's parser is WebAssembly. Optimising it would take 30 MB for a moment, which an agent does not have.
setFlagsFromString("--no-wasm-dynamic-tiering --no-wasm-tier-up");

const MAX_IDLE_CONNECTIONS = 32;

/**
 * HTTP/1.1 keep-alive connections to one server, each an undici `Client`. undici's `Pool` cannot drop its idle
 * connections, and opens a second one for a request that directly follows another.
 */
export class Http1Pool {
  readonly #connector: Connector;
  readonly #idle: Client[] = [];

  constructor(connector: Connector) {
    this.#connector = connector;
  }

  send({ beforeSend, ...request }: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const client = this.#idle.pop() ?? this.#newClient();
      let complete = false;
      const abort = (): void => void body.destroy(signal.reason);
      const body = new Readable({
        // No back-pressure: every caller reads at once, and up to a limit.
        read(): void {},
        destroy(error, done): void {
          signal.removeEventListener("abort", abort);
          if (!complete) queueMicrotask(() => void client.destroy());
          done(error);
        },
      }).on("error", reject);
      signal.addEventListener("abort", abort);
      client.dispatch(request, {
        onRequestStart(): void {
          signal.throwIfAborted();
          beforeSend?.();
        },
        onResponseStart(_controller, status, headers): void {
          if (status >= 200) resolve(toResponse(body, status, headers));
        },
        onResponseData: (_controller, chunk) => void body.push(chunk),
        onResponseEnd: (): void => {
          if (body.destroyed) return;
          complete = true;
          body.push(null);
          if (this.#idle.length < MAX_IDLE_CONNECTIONS) this.#idle.push(client);
          else void client.close();
        },
        onResponseError: (_controller, error) => void body.destroy(closedEarly(error) ? new ConnectionReset() : error),
      });
    });
  }

  dropIdle(): void {
    for (const client of this.#idle.splice(0)) void client.destroy();
  }

  #newClient(): Client {
    return new Client(this.#connector.origin, {
      connect: (_options, done) =>
        this.#connector.connect().then(
          (socket) => done(null, socket),
          (error) => done(error, null),
        ),
      keepAliveTimeout: IDLE_TIMEOUT_MS,
      keepAliveMaxTimeout: IDLE_TIMEOUT_MS,
      keepAliveTimeoutThreshold: SECOND,
      // Callers have their own deadlines, and a watch may be silent for long.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }
}

/** undici gives the code of a closed socket to protocol violations too, such as "bad upgrade". */
function closedEarly(error: Error): boolean {
  const code = errorCode(error);
  return code === "UND_ERR_RES_CONTENT_LENGTH_MISMATCH" || (code === "UND_ERR_SOCKET" && /closed/.test(error.message));
}
