import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { hostname } from "node:os";
import { dirname, extname, join, sep } from "node:path";
import { gzipSync } from "node:zlib";
import type { Hono } from "hono";
import { errorCode, UserError } from "../../../shared/errors.ts";
import type { HttpEnv } from "../../../shared/http/server.ts";

const POLICY = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
];

const HEADERS = {
  "Content-Security-Policy": POLICY.join("; "),
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
};

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
};

interface WebFile {
  type: string;
  plain: Uint8Array<ArrayBuffer>;
  gzipped: Uint8Array<ArrayBuffer>;
}

/** Read all at once, so that upgrading the package under a running server cannot mix two builds. */
function readFiles(): Map<string, WebFile> {
  const folder = join(dirname(createRequire(import.meta.url).resolve("fleetroll/package.json")), "dist", "web");
  const files = new Map<string, WebFile>();
  try {
    for (const name of readdirSync(folder, { recursive: true, encoding: "utf8" })) {
      const type = TYPES[extname(name)];
      if (type === undefined) continue;
      const plain = readFileSync(join(folder, name));
      const path = name === "index.html" ? "/" : `/${name.replaceAll(sep, "/")}`;
      files.set(path, { type, plain, gzipped: gzipSync(plain) });
    }
  } catch (error) {
    throw new UserError(
      `The dashboard's files cannot be read (${errorCode(error)}). Install fleetroll again.`,
      "unavailable",
    );
  }
  return files;
}

/** Add it before the API's routes, so that their replies get the same headers. */
export function serveDashboard(app: Hono<HttpEnv>): void {
  let files: Map<string, WebFile> | undefined;
  app.use((exchange, next) => {
    for (const [name, value] of Object.entries(HEADERS)) exchange.header(name, value);
    return next();
  });
  app.on("GET", ["/", "/assets/*"], (exchange) => {
    files ??= readFiles();
    const file = files.get(exchange.req.path);
    if (!file) return exchange.notFound();
    const gzip = /\bgzip\b/.test(exchange.req.header("Accept-Encoding") ?? "");
    return exchange.body(gzip ? file.gzipped : file.plain, 200, {
      "Content-Type": file.type,
      "Cache-Control": exchange.req.path === "/" ? "no-cache" : "max-age=31536000, immutable",
      Vary: "Accept-Encoding",
      ...(gzip && { "Content-Encoding": "gzip" }),
    });
  });
}

/** For people on other machines, so an address that stands for all of this one's becomes its name. */
export function dashboardAddress(listening: URL): string {
  return withHostname(listening, hostname()).origin;
}

function withHostname(listening: URL, name: string): URL {
  const url = new URL(listening);
  if (url.hostname === "0.0.0.0" || url.hostname === "[::]") url.hostname = name;
  return url;
}

/** The code is in the fragment, which a browser never sends to a server. */
export function signInLink(listening: URL, code: string): string {
  return new URL(`/#/sign-in/${code}`, withHostname(listening, "localhost")).href;
}
