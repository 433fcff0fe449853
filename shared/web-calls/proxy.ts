import { BlockList, isIP } from "node:net";

export type Environment = Record<string, string | undefined>;

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

/** The proxy that the environment names for a URL, by the rules of Go and so of kubectl. */
export function proxySettingFor(url: URL, env: Environment): { variable: string; value: string } | undefined {
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const value = env[variable] || env[variable.toLowerCase()];
  if (!value) return undefined;
  const exceptions = (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(/[\s,]+/);
  return [...LOOPBACK, ...exceptions].some((entry) => covers(entry, url)) ? undefined : { variable, value };
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

function covers(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const [, name = entry, port] = isIP(entry) ? [] : (/^(.+):(\d+)$/.exec(entry) ?? []);
  if (port !== undefined && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  const host = withoutBrackets(url.hostname);
  if (isIP(host)) return inRange(host, withoutBrackets(name));
  const domain = name.replace(/^\*\./, ".");
  if (domain === "") return false;
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inRange(address: string, range: string): boolean {
  const [, network = "", prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const family = isIP(network);
  const most = family === 4 ? 32 : 128;
  const bits = Number(prefix ?? most);
  if (family === 0 || bits > most) return false;
  const list = new BlockList();
  list.addSubnet(network, bits, family === 4 ? "ipv4" : "ipv6");
  return list.check(address, isIP(address) === 4 ? "ipv4" : "ipv6");
}
