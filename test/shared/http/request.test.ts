import http from "node:http";
import https from "node:https";
import net from "node:net";
import { text } from "node:stream/consumers";
import { afterEach, describe, expect, it, vi } from "vitest";
import { webRequest } from "../../../shared/http/request.ts";
import { createAuthority } from "../../support/certificates.ts";
import { listen, serve } from "./servers.ts";

afterEach(() => vi.unstubAllEnvs());

it("sends the method, headers, body and the URL's credentials, and follows no redirect", async () => {
  const host = await serve(async (request, response) => {
    const { method, url, headers } = request;
    response.writeHead(307, { location: "/elsewhere" });
    response.end([method, url, headers["x-own"], headers.authorization, await text(request)].join("|"));
  });
  const request = { method: "POST", headers: { "x-own": "1" }, body: "é" };
  expect(await webRequest(`http://u:p%40@${host}/a?b`, request)).toMatchObject({
    status: 307,
    headers: { location: "/elsewhere" },
    body: `POST|/a?b|1|Basic ${btoa("u:p@")}|é`,
  });
});

it.each([
  ["never answers", () => {}, { timeoutMs: 50 }, "did not answer within 50ms"],
  ["never ends its body", (_, response) => response.write("x"), { timeoutMs: 200 }, "did not answer within 200ms"],
  ["sends too much", (_, response) => response.write("12345"), { maxBodyBytes: 4 }, "answered with more than 4 bytes"],
  ["hangs up", ({ socket }) => socket.destroy(), {}, "closed the connection"],
  [
    "breaks off",
    ({ socket }) => socket.end("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nx"),
    {},
    "closed the connection",
  ],
  ["is not HTTP", ({ socket }) => socket.end("SSH-2.0\r\n"), {}, "gave no usable HTTP answer"],
  [
    "switches protocol",
    ({ socket }) => socket.write("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n"),
    {},
    "gave no usable HTTP answer",
  ],
  ["cannot be sent a header", () => {}, { headers: { authorization: "secret\n" } }, "was not asked"],
])("names only the host of a server that %s", async (_, handler, request, words) => {
  const host = await serve(handler);
  const { problem } = await webRequest(`http://secret:secret@${host}/secret?secret`, request);
  expect(problem).toContain(`${host} ${words}`);
  expect(problem).not.toContain("secret");
});

it("refuses a certificate from an unknown authority", async () => {
  const host = await listen(https.createServer(createAuthority().server()));
  expect((await webRequest(`https://${host}`)).problem).toContain("NODE_EXTRA_CA_CERTS");
});

it.each(["secret", "file:///secret"])("does not repeat the bad address %s", async (address) => {
  expect(await webRequest(address)).toEqual({
    problem: "the address is not a URL that starts with https:// or http://",
  });
});

describe("through a proxy", () => {
  async function tunnelWith(onConnect) {
    const proxy = await listen(http.createServer().on("connect", onConnect));
    vi.stubEnv("HTTPS_PROXY", `http://u:secret@${proxy}`);
  }

  it("hands over plain HTTP with its whole URL", async () => {
    const proxy = await serve(({ url, headers }, response) =>
      response.end(`${url} ${headers.host} ${headers["proxy-authorization"]}`),
    );
    vi.stubEnv("http_proxy", `u:p@${proxy}`);
    expect((await webRequest("http://site.test/a?b")).body).toBe(`http://site.test/a?b site.test Basic ${btoa("u:p")}`);
  });

  it("tunnels HTTPS, and still checks the certificate", async () => {
    const site = await listen(https.createServer(createAuthority().server({ names: ["site.test"] })));
    const asked = [];
    await tunnelWith(({ url, headers }, socket) => {
      asked.push(url, headers["proxy-authorization"]);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(net.connect(Number(site.split(":")[1]), "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    expect((await webRequest("https://site.test/")).problem).toContain("unknown authority");
    expect(asked).toEqual(["site.test:443", `Basic ${btoa("u:secret")}`]);
  });

  it.each([
    ["refuses", (_, socket) => socket.end("HTTP/1.1 407 No\r\n\r\n"), undefined, "password (407)"],
    ["never answers", () => {}, 100, "did not answer within 100ms"],
    [
      "opens a silent tunnel",
      (_, socket) => socket.write("HTTP/1.1 200 OK\r\n\r\n"),
      200,
      "did not answer within 200ms",
    ],
  ])("says so when the proxy %s", async (_, onConnect, timeoutMs, words) => {
    await tunnelWith(onConnect);
    const { problem } = await webRequest("https://site.test/", { timeoutMs });
    expect(problem).toContain(words);
    expect(problem).toContain("through the proxy 127.0.0.1");
    expect(problem).not.toContain("secret");
  });
});

it("goes round the proxy to loopback", async () => {
  vi.stubEnv("HTTP_PROXY", await serve((_, response) => response.end("proxy")));
  const host = await serve((_, response) => response.end("direct"));
  expect((await webRequest(`http://${host}`)).body).toBe("direct");
});

it("names a proxy variable that is no URL", async () => {
  vi.stubEnv("HTTPS_PROXY", "ftp://u:secret@proxy.test");
  const { problem } = await webRequest("https://site.test");
  expect(problem).toContain("HTTPS_PROXY is not");
  expect(problem).not.toContain("secret");
});

it("says when a port does not speak TLS", async () => {
  expect((await webRequest(`https://${await serve(() => {})}`)).problem).toContain("did not agree on TLS");
});

it("does not take a body that the deadline cut short for a whole one", async () => {
  const host = await serve(({ socket }) => socket.write("HTTP/1.1 200 OK\r\n\r\npart"));
  expect((await webRequest(`http://${host}`, { timeoutMs: 200 })).problem).toContain("did not answer within");
});
