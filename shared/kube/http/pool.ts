import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import type { Duplex } from "node:stream";
import { SECOND } from "../../model/clock.ts";
import { dial, type Route } from "./dial.ts";
import { codeOf } from "./error-code.ts";

/** Shorter than the time after which load balancers and NAT gateways forget a connection without a word. */
const IDLE_MS = 45 * SECOND;

export interface HttpRequest {
  method: string;
  /** Encoded, with its query. */
  target: string;
  headers: OutgoingHttpHeaders;
  body?: string;
  /** Called when the connection is ready, just before the first byte leaves. It may throw to send nothing. */
  beforeSending?: () => void;
}

/** Kept-alive connections along one route. */
export class Pool extends Agent {
  readonly #route: Route;
  readonly #dialDeadlineMs: number;
  readonly #dialling = new Set<AbortController>();

  constructor(route: Route, dialDeadlineMs: number) {
    super({ keepAlive: true, maxFreeSockets: 32, timeout: IDLE_MS });
    this.#route = route;
    this.#dialDeadlineMs = dialDeadlineMs;
  }

  /** Resolves with the reply's head. Aborting `signal` rejects at once, and later cuts the reply's body off. */
  send(outgoing: HttpRequest, signal: AbortSignal): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const call = request({
        agent: this,
        method: outgoing.method,
        path: outgoing.target,
        headers: { host: this.#route.server.host, ...outgoing.headers },
      });
      let answered = false;
      const abort = (): void => {
        reject(signal.reason);
        call.destroy();
      };
      signal.addEventListener("abort", abort);
      call.on("close", () => signal.removeEventListener("abort", abort));
      call.on("response", (response) => {
        answered = true;
        resolve(response);
      });
      call.on("error", (error) => {
        const wasDead = call.reusedSocket && !answered && ["ECONNRESET", "EPIPE"].includes(codeOf(error));
        if (wasDead && outgoing.method === "GET" && !signal.aborted) resolve(this.send(outgoing, signal));
        else reject(error);
      });
      call.on("socket", () => {
        try {
          outgoing.beforeSending?.();
          call.end(outgoing.body === undefined ? undefined : Buffer.from(outgoing.body));
        } catch (error) {
          reject(error);
          call.destroy();
        }
      });
    });
  }

  override createConnection(_options: unknown, done: (error: Error | null, socket?: Duplex) => void): undefined {
    const attempt = new AbortController();
    const timer = setTimeout(() => attempt.abort(), this.#dialDeadlineMs).unref();
    this.#dialling.add(attempt);
    dial(this.#route, attempt.signal)
      .finally(() => {
        clearTimeout(timer);
        this.#dialling.delete(attempt);
      })
      .then(
        (socket) => done(null, socket),
        (error: Error) => {
          attempt.abort();
          done(error);
        },
      );
  }

  /** After one connection has gone silent, the idle ones beside it are not to be trusted either. */
  dropIdle(): void {
    for (const socket of Object.values(this.freeSockets).flat()) socket?.destroy();
  }

  override destroy(): void {
    for (const attempt of this.#dialling) attempt.abort();
    super.destroy();
  }
}
