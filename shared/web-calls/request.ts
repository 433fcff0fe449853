import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";
import { SECOND } from "../model/clock.ts";
import { formatDuration } from "../model/duration.ts";
import { VERSION } from "../model/product.ts";
import { proxySettingFor } from "./proxy.ts";

export interface WebRequest {
  method?: "GET" | "POST";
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
  headers: http.IncomingHttpHeaders;
  body: string;
}

/** Names the host and nothing else of the URL: a webhook's path is its credential. */
export interface WebProblem {
  problem: string;
}

const DEFAULT_TIMEOUT_MS = 15 * SECOND;
const DEFAULT_MAX_BODY_BYTES = 1024 * 1024;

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
  EPROTO: "did not agree on TLS; check that it serves https on that port",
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

/** One HTTP or HTTPS call. It never throws. */
export async function webRequest(address: string | URL, request: WebRequest = {}): Promise<WebAnswer | WebProblem> {
  const url = parseWebUrl(String(address));
  if (!url) return { problem: "the address is not a URL that starts with https:// or http://" };
  const setting = proxySettingFor(url, process.env);
  const proxy = setting && parseWebUrl(setting.value.includes("://") ? setting.value : `http://${setting.value}`);
  if (setting && !proxy) return { problem: `${setting.variable} is not a URL that starts with http:// or https://` };
  const peer = proxy ? `${url.host} (or the proxy ${proxy.host} in ${setting.variable})` : url.host;
  const { timeoutMs = DEFAULT_TIMEOUT_MS, maxBodyBytes = DEFAULT_MAX_BODY_BYTES } = request;
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), Math.min(timeoutMs, 2 ** 31 - 1));
  try {
    const response = await send(await optionsFor(url, proxy, request, stop.signal), request.body);
    const body = maxBodyBytes === 0 ? "" : await readBody(response, maxBodyBytes);
    response.destroy();
    if (body === undefined) return { problem: `${peer} answered with more than ${maxBodyBytes} bytes` };
    return { status: response.statusCode ?? 0, headers: response.headers, body };
  } catch (error) {
    const cause = stop.signal.aborted ? `did not answer within ${formatDuration(timeoutMs)}` : causeOf(error);
    return { problem: `${peer} ${cause}` };
  } finally {
    clearTimeout(timer);
  }
}

async function optionsFor(
  url: URL,
  proxy: URL | undefined,
  request: WebRequest,
  signal: AbortSignal,
): Promise<http.RequestOptions> {
  const headers = { "user-agent": `fleetroll/${VERSION}`, ...request.headers };
  // No shared agent: a connection that has idled between polls may be dead, which would read as a fault.
  const direct = { ...urlToHttpOptions(url), method: request.method, headers, signal, agent: false };
  if (!proxy) return direct;
  if (url.protocol === "https:") {
    const { HttpsProxyAgent } = await import("hpagent");
    const proxyRequestOptions = { signal, headers: {} };
    return { ...direct, agent: new HttpsProxyAgent({ proxy, proxyRequestOptions }) };
  }
  // Proxies commonly tunnel only to port 443, so plain HTTP is handed over with its whole URL.
  const { protocol, hostname, port, auth } = urlToHttpOptions(proxy);
  const login = auth ? { "proxy-authorization": `Basic ${Buffer.from(auth).toString("base64")}` } : {};
  const path = `${shownUrl(url)}${url.search}`;
  return { ...direct, protocol, hostname, port, path, headers: { ...headers, ...login, host: url.host } };
}

function send(options: http.RequestOptions, body: string | undefined): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    const call = (options.protocol === "https:" ? https : http).request(options, resolve);
    call.on("error", reject);
    // After a 101 the request closes with neither a response nor an error.
    call.on("close", () => reject(new Error("closed")));
    call.end(body);
  });
}

async function readBody(response: AsyncIterable<Buffer>, maxBytes: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Never the error's own message, which may quote the URL or a header. */
function causeOf(error: unknown): string {
  if (error instanceof URIError) return 'was not asked, because a user or password has a bare "%"; write it as %25';
  const code = error instanceof Error && "code" in error ? String(error.code) : "";
  const refusal = error instanceof Error ? /^Bad response: (\d+)$/.exec(error.message) : null;
  if (refusal) return `could not be reached: the proxy answered ${refusal[1]}`;
  return CAUSES[code] ?? `gave no usable HTTP answer${code && ` (${code})`}`;
}
