import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { createSecureContext } from "node:tls";
import { ClusterError, errorCode } from "../errors.ts";
import { VERSION } from "../product.ts";
import { SECOND } from "../time/clock.ts";
import { formatDuration } from "../time/duration.ts";
import { basicAuthorization, dial, ProxyError } from "./connector.ts";
import { chooseProxy, loginOf } from "./proxy.ts";

export interface WebRequest {
  method?: "GET" | "POST" | "DELETE";
  headers?: Record<string, string>;
  body?: string;
  /** For the whole call, from the name's lookup to the last byte. */
  timeoutMs?: number;
  /** A longer body is a problem. With 0 the body is not read at all. */
  maxBodyBytes?: number;
}

/** Any status is an answer, and a redirect is not followed. */
export interface WebAnswer {
  status: number;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Names the host and nothing else of the URL: a webhook's path is its credential. */
export interface WebProblem {
  problem: string;
}

const DEFAULT_TIMEOUT_MS = 15 * SECOND;
const DEFAULT_MAX_BODY_BYTES = 1024 * 1024;

const NO_TLS = "did not agree on TLS; check that it serves https on that port";
const UNKNOWN_ISSUER = "has a certificate from an unknown authority; name that authority's file in NODE_EXTRA_CA_CERTS";
const CAUSES: Record<string, string> = {
  ECONNREFUSED: "refused the connection",
  ECONNRESET: "closed the connection before its answer was complete",
  EPIPE: "closed the connection before its answer was complete",
  ENOTFOUND: "is not a name that DNS knows",
  EAI_AGAIN: "could not be looked up, because DNS did not answer",
  ETIMEDOUT: "did not accept the connection in time",
  EHOSTUNREACH: "cannot be reached from this network",
  ENETUNREACH: "cannot be reached from this network",
  EPROTO: NO_TLS,
  CERT_HAS_EXPIRED: "has a certificate that has expired",
  CERT_NOT_YET_VALID: "has a certificate that is not valid yet; check this machine's clock",
  ERR_TLS_CERT_ALTNAME_INVALID: "has a certificate for another name",
  DEPTH_ZERO_SELF_SIGNED_CERT: UNKNOWN_ISSUER,
  SELF_SIGNED_CERT_IN_CHAIN: UNKNOWN_ISSUER,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: UNKNOWN_ISSUER,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNKNOWN_ISSUER,
  ERR_INVALID_CHAR: "was not asked, because a header holds a line break or another character that HTTP forbids",
};

export function parseWebUrl(text: string, base?: URL): URL | undefined {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  return url?.protocol === "http:" || url?.protocol === "https:" ? url : undefined;
}

/** A URL for a message: without its user, password and query. */
export function shownUrl(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

/** One HTTP or HTTPS call, through the environment's proxy by the same rules as calls to a cluster. It never throws. */
export async function webRequest(address: string | URL, request: WebRequest = {}): Promise<WebAnswer | WebProblem> {
  const url = parseWebUrl(String(address));
  if (!url) return { problem: "the address is not a URL that starts with https:// or http://" };
  const { timeoutMs = DEFAULT_TIMEOUT_MS, maxBodyBytes = DEFAULT_MAX_BODY_BYTES } = request;
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), Math.min(timeoutMs, 2 ** 31 - 1));
  let peer = url.host;
  try {
    const proxy = chooseProxy(url, undefined, process.env);
    if (proxy) peer += ` (through the proxy ${proxy.host})`;
    const response = await send(url, proxy, request, stop.signal);
    const body = maxBodyBytes === 0 ? "" : await readBodyUpTo(response, maxBodyBytes);
    if (body === undefined) return { problem: `${peer} answered with more than ${maxBodyBytes} bytes` };
    // A body of unstated length ends quietly when the deadline cuts the connection.
    stop.signal.throwIfAborted();
    return { status: response.statusCode ?? 0, headers: response.headers, body };
  } catch (error) {
    const cause = stop.signal.aborted ? `did not answer within ${formatDuration(timeoutMs)}` : causeOf(error);
    return { problem: `${peer} ${cause}` };
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}

/** Aborting `signal` closes the connection. */
async function send(
  url: URL,
  proxy: URL | undefined,
  request: WebRequest,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  // Proxies commonly tunnel only to port 443, so plain HTTP is handed over with its whole URL.
  const relay = url.protocol === "http:" && proxy?.protocol.startsWith("http") ? proxy : undefined;
  const route = relay ? { server: relay } : { server: url, proxy: proxy && { url: proxy } };
  const socket = await dial({ ...route, insecure: false, trust: createSecureContext() }, signal);
  const [login, relayLogin] = [loginOf(url), relay && loginOf(relay)];
  const headers = {
    host: url.host,
    "user-agent": `fleetroll/${VERSION}`,
    ...(login && { authorization: basicAuthorization(login) }),
    ...(relayLogin && { "proxy-authorization": basicAuthorization(relayLogin) }),
    ...request.headers,
  };
  const path = `${relay ? url.origin : ""}${url.pathname}${url.search}`;
  return new Promise((resolve, reject) => {
    httpRequest({ method: request.method, path, headers, signal, createConnection: () => socket }, resolve)
      .on("error", reject)
      // After a 101 the request closes with neither a response nor an error.
      .on("close", () => reject(new Error("closed")))
      .end(request.body);
  });
}

/** Nothing, if it is longer. */
export async function readBodyUpTo(response: AsyncIterable<Buffer>, maxBytes: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Never Node's own message, which may quote the URL or a header. */
export function causeOf(error: unknown): string {
  if (error instanceof ProxyError) return `was not reached: the proxy ${error.message}`;
  if (error instanceof ClusterError) return `was not asked: ${error.message.replace(/\.$/, "")}`;
  const code = errorCode(error);
  if (code.startsWith("ERR_SSL_")) return NO_TLS;
  return CAUSES[code] ?? `gave no usable HTTP answer${code && ` (${code})`}`;
}
