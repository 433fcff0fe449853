import { Agent, type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { Dialler, type Route } from "./connector.ts";
import { type HttpRequest, IDLE_MS, wasCutOff } from "./exchange.ts";

/** Kept-alive HTTP/1.1 connections along one route. */
export class Pool extends Agent {
  readonly #route: Route;
  readonly #dialler: Dialler;
  #offered: Socket | undefined;

  constructor(route: Route, dialDeadlineMs: number) {
    super({ keepAlive: true, maxFreeSockets: 32, timeout: IDLE_MS });
    this.#route = route;
    this.#dialler = new Dialler(route, dialDeadlineMs);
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
        const wasDead = call.reusedSocket && !answered && wasCutOff(error);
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

  /** A connection that has just been opened, for the requests that were waiting for it. Unless one takes it, it is closed. */
  offer(socket: Socket): void {
    this.#offered?.destroy();
    this.#offered = socket;
    setImmediate(() => {
      this.#offered?.destroy();
      this.#offered = undefined;
    });
  }

  override createConnection(_options: unknown, done: (error: Error | null, socket?: Duplex) => void): undefined {
    const opening = this.#offered ? Promise.resolve(this.#offered) : this.#dialler.dial();
    this.#offered = undefined;
    opening.then((socket) => done(null, socket), done);
  }

  /** After one connection has gone silent, the idle ones beside it are not to be trusted either. */
  dropIdle(): void {
    for (const socket of Object.values(this.freeSockets).flat()) socket?.destroy();
  }

  override destroy(): void {
    this.#dialler.cancel();
    super.destroy();
  }
}
