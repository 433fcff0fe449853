import { BlockList, isIP } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { ClusterError } from "../errors.ts";

const DEFAULT_PORTS: Record<string, number> = { "http:": 80, "https:": 443, "socks5:": 1080, "socks5h:": 1080 };

export class InvalidProxy extends ClusterError {
  readonly problem: string;

  constructor(problem: string) {
    super("Unreachable", `${problem}.`);
    this.problem = problem;
  }
}

/** Without the brackets that a URL puts around an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}

export function portOf(url: URL): number {
  return Number(url.port || DEFAULT_PORTS[url.protocol]);
}

export function loginOf(url: URL): { username: string; password: string } | undefined {
  if (!url.username) return undefined;
  return { username: percentDecode(url.username), password: percentDecode(url.password) };
}

export function basicAuthorization(login: { username: string; password: string }): string {
  return `Basic ${Buffer.from(`${login.username}:${login.password}`).toString("base64")}`;
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || inRange(host, "127.0.0.0/8") || inRange(host, "::1");
}

/** The kubeconfig's proxy, or else the environment's by kubectl's rules. undici's have no CIDR in NO_PROXY. */
export function chooseProxy(server: URL, proxyUrl: string | undefined, env: NodeJS.ProcessEnv): URL | undefined {
  if (proxyUrl) return new URL(proxyUrl);
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const setting = env[variable] || env[variable.toLowerCase()];
  if (!setting || isLoopback(hostOf(server))) return undefined;
  const exemptions = (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(",");
  if (exemptions.some((entry) => matchesNoProxy(entry.trim(), server))) return undefined;

  const address = setting.includes("://") ? setting : `http://${setting}`;
  if (URL.canParse(address) && new URL(address).protocol in DEFAULT_PORTS) return new URL(address);
  throw new InvalidProxy(`${variable} is not an http, https or socks5 URL. Correct it, or unset it`);
}

function matchesNoProxy(entry: string, server: URL): boolean {
  const host = hostOf(server);
  if (entry === "*" || inRange(host, entry)) return true;
  const [, name = "", port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (name === "" || (port !== undefined && Number(port) !== portOf(server))) return false;
  if (isIP(host)) return inRange(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** `range` is one address, or a CIDR block. Anything else matches nothing. */
function inRange(host: string, range: string): boolean {
  const [, address = "", bits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const version = isIP(host);
  if (version === 0 || isIP(address) !== version) return false;
  const width = version === 4 ? 32 : 128;
  const prefix = Number(bits ?? width);
  if (prefix > width) return false;
  const block = new BlockList();
  block.addSubnet(address, prefix, version === 4 ? "ipv4" : "ipv6");
  return block.check(host, version === 4 ? "ipv4" : "ipv6");
}
