import { once } from "node:events";
import { request } from "node:http";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { checkServerIdentity, connect as connectTls, type SecureContext } from "node:tls";
import { hostOf, loginOf, portOf } from "./proxy.ts";

export interface Route {
  server: URL;
  /** The name that the server's certificate must carry, where that is not the URL's host. */
  tlsServerName?: string;
  insecure: boolean;
  trust: SecureContext;
  /** To offer the server in the handshake. Without them, it speaks HTTP/1.1. */
  protocols?: string[];
  proxy?: { url: URL; trust?: SecureContext };
  /** Keeps the newest TLS session, which spares the next connection the certificates. */
  resume?: { session?: Buffer };
}

/** The fault lies with the proxy, and the server was never reached. The message is safe to show. */
export class ProxyError extends Error {}

/** A connection that is ready for a request. Aborting `signal` destroys it, at any stage and also afterwards. */
export async function dial(route: Route, signal: AbortSignal): Promise<Socket> {
  const { server, proxy } = route;
  const socket = proxy ? await tunnel(route, proxy, signal) : await open(server, signal);
  if (server.protocol !== "https:") return socket;
  return secure(socket, route.tlsServerName || hostOf(server), route.trust, route.insecure, signal, route);
}

async function open(url: URL, signal: AbortSignal): Promise<Socket> {
  const socket = connectTcp({ host: hostOf(url), port: portOf(url), noDelay: true, keepAlive: true });
  return ready(socket, "connect", signal);
}

function secure(
  socket: Socket,
  name: string,
  secureContext: SecureContext | undefined,
  insecure: boolean,
  signal: AbortSignal,
  { protocols, resume }: Pick<Route, "protocols" | "resume"> = {},
): Promise<Socket> {
  const secured = connectTls({
    socket,
    secureContext,
    ALPNProtocols: protocols,
    session: resume?.session,
    servername: isIP(name) ? undefined : name,
    rejectUnauthorized: !insecure,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
  });
  secured.on("session", (session) => {
    // A resumed session is not checked again, so only that of a server which has passed may be kept.
    if (resume && secured.authorized) resume.session = session;
  });
  return ready(secured, "secureConnect", signal);
}

async function ready(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  // An error between two owners of the socket must not end the process. The next owner finds it closed.
  socket.on("error", () => socket.destroy());
  if (signal.aborted) socket.destroy();
  signal.addEventListener("abort", () => socket.destroy());
  await once(socket, event, { signal });
  return socket;
}

async function tunnel(route: Route, proxy: NonNullable<Route["proxy"]>, signal: AbortSignal): Promise<Socket> {
  const { url } = proxy;
  let socket: Socket;
  try {
    socket = await open(url, signal);
    if (url.protocol === "https:") socket = await secure(socket, hostOf(url), proxy.trust, route.insecure, signal);
  } catch (cause) {
    throw new ProxyError("cannot be reached", { cause });
  }
  return url.protocol.startsWith("socks") ? askSocks(socket, url, route.server) : askHttp(socket, url, route.server);
}

function askHttp(socket: Socket, proxy: URL, server: URL): Promise<Socket> {
  const target = `${server.hostname}:${portOf(server)}`;
  const login = loginOf(proxy);
  const headers = {
    host: target,
    ...(login && { "proxy-authorization": basicAuthorization(login) }),
  };
  return new Promise((resolve, reject) => {
    request({ method: "CONNECT", path: target, headers, createConnection: () => socket })
      .on("connect", ({ statusCode }) => {
        if (statusCode === 200) resolve(socket);
        else if (statusCode === 407) reject(new ProxyError("wants another user name or password (407)"));
        else reject(new ProxyError(`would not open a tunnel to it (${statusCode})`));
      })
      .on("error", (cause) => reject(new ProxyError("broke off the tunnel", { cause })))
      .end();
  });
}

async function askSocks(socket: Socket, proxy: URL, server: URL): Promise<Socket> {
  const { SocksClient } = (await import("socks")).default;
  const login = loginOf(proxy);
  try {
    await SocksClient.createConnection({
      command: "connect",
      existing_socket: socket,
      proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), userId: login?.username, password: login?.password },
      destination: { host: hostOf(server), port: portOf(server) },
    });
    return socket;
  } catch (error) {
    // Not kept as the cause: the library's error carries its options, and so the password.
    throw new ProxyError(`would not open a tunnel to it (${error instanceof Error ? error.message : "no reason"})`);
  }
}

export function basicAuthorization(login: { username: string; password: string }): string {
  return `Basic ${Buffer.from(`${login.username}:${login.password}`).toString("base64")}`;
}

/** Opens connections along one route, each within a deadline. */
export class Dialler {
  readonly #route: Route;
  readonly #deadlineMs: number;
  readonly #attempts = new Set<AbortController>();

  constructor(route: Route, deadlineMs: number) {
    this.#route = route;
    this.#deadlineMs = deadlineMs;
  }

  async dial(): Promise<Socket> {
    const attempt = new AbortController();
    const timer = setTimeout(() => attempt.abort(), this.#deadlineMs).unref();
    this.#attempts.add(attempt);
    try {
      return await dial(this.#route, attempt.signal);
    } catch (error) {
      attempt.abort();
      throw error;
    } finally {
      clearTimeout(timer);
      this.#attempts.delete(attempt);
    }
  }

  /** Gives up those that are not open yet. */
  cancel(): void {
    for (const attempt of this.#attempts) attempt.abort();
  }
}
