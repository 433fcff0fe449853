import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer } from "node:net";
import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { readAgentConfig } from "../../../runtime/agent/config.ts";
import { createPipelineClient } from "../../../runtime/agent/pipeline-client.ts";
import { chooseProxy } from "../../../shared/http/proxy.ts";
import { connectionFailed } from "../../../shared/kube/connection-errors.ts";
import { createAuthority } from "../../support/certificates.ts";
import { eventually } from "../../support/eventually.ts";
import { freePorts, listen } from "../../support/loopback.ts";
import {
  authority,
  clientFor,
  errorFrom,
  READ,
  scratchFile,
  serverPair,
  startStub,
  stopAfterTest,
  TOKEN,
} from "./stub-server.ts";

const named = authority.server({ names: ["cluster.test"] });

/** Whatever host is asked for, the tunnel leads to `port` on loopback. */
async function startProxy(scheme, port) {
  const tunnels = [];
  function join(client, target, login, success) {
    tunnels.push({ target, login });
    const upstream = connect(port, "127.0.0.1", () => {
      client.write(success);
      client.pipe(upstream).pipe(client);
    });
    upstream.on("error", () => client.destroy());
    client.on("error", () => upstream.destroy());
  }
  async function socks(client) {
    const ask = async (bytes) => {
      client.write(Buffer.from(bytes));
      return (await once(client, "data"))[0];
    };
    await once(client, "data");
    const auth = await ask([5, 2]);
    const login = `${auth.subarray(2, 2 + auth[1])}:${auth.subarray(3 + auth[1])}`;
    if (login.includes("wrong")) return client.end(Buffer.from([1, 1]));
    const wish = await ask([1, 0]);
    const target = `${wish.subarray(5, -2)}:${wish.readUInt16BE(wish.length - 2)}`;
    join(client, target, login, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  }
  const server = { http: createHttpServer(), https: createHttpsServer(serverPair), socks5: createServer(socks) }[
    scheme
  ];
  server.on("connect", (request, client) => {
    const login = atob(request.headers["proxy-authorization"]?.slice(6) ?? "");
    if (login.includes("wrong")) client.end("HTTP/1.1 407 No\r\n\r\n");
    else join(client, request.url, login, "HTTP/1.1 200 OK\r\n\r\n");
  });
  stopAfterTest(server);
  return { tunnels, address: `127.0.0.1:${await listen(server)}` };
}

describe("a connection to an API server", () => {
  it("keeps the path of the server's URL", async () => {
    const stub = await startStub();
    await stub.client({ server: `${stub.credential.server}/k8s/clusters/c-1/` }).read(READ);
    expect(stub.calls[0].path).toBe("/k8s/clusters/c-1/api/v1/namespaces/a");
  });

  it("checks the certificate against tls-server-name, and sends that name", async () => {
    const stub = await startStub(undefined, named);
    expect((await errorFrom(stub.client().read(READ))).message).toMatch(
      /for DNS:cluster.test, not for 127.0.0.1. Set tls-server-name/,
    );
    await stub.client({ tlsServerName: "cluster.test" }).read(READ);
    expect(stub.calls.map((call) => call.socket.servername)).toEqual(["cluster.test"]);
  });

  it("trusts an unknown authority only when told to skip the check", async () => {
    const stub = await startStub(undefined, createAuthority().server());
    expect((await errorFrom(stub.client().read(READ))).message).toContain("unknown authority");
    expect(stub.calls).toEqual([]);
    expect(await stub.client({ certificateAuthority: undefined, insecure: true }).read(READ)).toBe(true);
  });

  it("says that a certificate has expired", async () => {
    const stub = await startStub(undefined, authority.server({ notAfter: new Date(Date.now() - 60_000) }));
    expect((await errorFrom(stub.client().read(READ))).message).toContain("certificate has expired");
  });

  it("says why a kubeconfig may point at a closed port of 127.0.0.1, without the URL's password", async () => {
    const [port] = await freePorts(1);
    const error = await errorFrom(clientFor({ server: `https://me:${TOKEN}@127.0.0.1:${port}` }).read(READ));
    expect(error.reason).toBe("Unreachable");
    expect(error.message).toMatch(new RegExp(`https://127.0.0.1:${port}: it refused the connection.*k3s and RKE2`));
    expect(inspect(error)).not.toContain(TOKEN);
  });

  it("blames DNS for a name that is not found", () => {
    const { message } = connectionFailed({ code: "ENOTFOUND" }, "https://cluster.test", undefined);
    expect(message).toMatch(/^Cannot reach https:\/\/cluster.test: its name is not found in DNS/);
  });

  it("sends no token over plain HTTP, and says when https meets it", async () => {
    const seen = [];
    const server = createHttpServer((request, response) => {
      seen.push(request.headers.authorization);
      response.end('{"metadata": {"name": "a"}}');
    });
    stopAfterTest(server);
    const port = await listen(server);
    await clientFor({ server: `http://127.0.0.1:${port}`, token: TOKEN }).read(READ);
    expect(seen).toEqual([undefined]);
    const error = await errorFrom(clientFor({ server: `https://127.0.0.1:${port}` }).read(READ));
    expect(error.message).toContain("does not speak TLS");
  });
});

describe("a kubeconfig's authority", () => {
  const middle = authority.intermediate();
  const leaf = middle.server({ names: ["127.0.0.1", "cluster.test"] });
  const sending = (own, ...others) => ({ key: own.key, cert: [own, ...others].map(({ cert }) => cert).join("") });
  const read = async (served, trusted, changes = {}, options = {}) =>
    (await startStub(undefined, { ca: undefined, ...served }))
      .client({ certificateAuthority: trusted?.cert, ...changes }, options)
      .read(READ);

  it.each([
    ["an intermediate", middle],
    ["the server's own certificate", leaf],
  ])("may be %s, however much of its chain the server sends", async (_what, trusted) => {
    for (const served of [leaf, sending(leaf, middle), sending(leaf, middle, authority)]) {
      expect(await read(served, trusted)).toBe(true);
    }
    const renamed = await errorFrom(read(leaf, trusted, { tlsServerName: "other.test" }));
    expect(renamed.message).toContain("not for other.test");
  });

  it("vouches for nothing above it or beside it", async () => {
    for (const [served, trusted] of [
      [sending(serverPair, authority), middle],
      [sending(serverPair, middle, authority), middle],
      [sending(middle.server(), leaf, middle, authority), leaf],
    ]) {
      expect((await errorFrom(read(served, trusted))).message).toContain("unknown authority");
    }
  });

  it("must not have expired, nor what it has signed", async () => {
    const past = { notAfter: new Date(Date.now() - 60_000) };
    const [oldLeaf, oldMiddle] = [middle.server(past), authority.intermediate(past)];
    for (const [served, trusted] of [
      [oldLeaf, oldLeaf],
      [oldLeaf, middle],
      [oldMiddle.server(), oldMiddle],
    ]) {
      expect((await errorFrom(read(served, trusted))).message).toContain("certificate has expired");
    }
  });

  it("is the machine's own only where the kubeconfig names none", async () => {
    const options = { env: { SSL_CERT_FILE: scratchFile(middle.cert) } };
    expect(await read(leaf, undefined, {}, options)).toBe(true);
    expect((await errorFrom(read(leaf, undefined))).message).toContain("unknown authority");
    expect((await errorFrom(read(leaf, serverPair, {}, options))).message).toContain("unknown authority");
  });

  it("holds for a proxy too, and behind it", async () => {
    const stub = await startStub(undefined, { ca: undefined, ...leaf });
    const proxy = await startProxy("https", stub.port);
    const route = { server: "https://cluster.test", proxyUrl: `https://${proxy.address}` };
    expect(await stub.client({ ...route, certificateAuthority: middle.cert + serverPair.cert }).read(READ)).toBe(true);
  });

  it("is read in the same way from an agent's FLEETROLL_CA", async () => {
    const stub = await startStub(() => ({ status: 503, body: {} }), { ca: undefined, ...leaf });
    const env = { FLEETROLL_TOKEN: "token", FLEETROLL_CA: middle.cert };
    const pipelineClient = createPipelineClient(
      readAgentConfig({ server: stub.credential.server, cluster: "ship" }, env),
    );
    expect(await pipelineClient.poll({})).toEqual({ problem: expect.stringContaining("answered 503") });
    pipelineClient.close();
  });
});

describe.each(["http", "https", "socks5"])("a %s proxy", (scheme) => {
  it("carries requests through one tunnel, with the client certificate inside it", async () => {
    const stub = await startStub(undefined, named);
    const proxy = await startProxy(scheme, stub.port);
    const { cert, key } = authority.client({ user: "admin" });
    const proxyUrl = `${scheme}://me:p%40ss@${proxy.address}`;
    const client = stub.client({
      server: "https://cluster.test:6443",
      proxyUrl,
      clientCertificate: cert,
      clientKey: key,
    });
    await client.read(READ);
    await client.read(READ);
    expect(proxy.tunnels).toEqual([{ target: "cluster.test:6443", login: "me:p@ss" }]);
    expect(stub.calls[1]).toMatchObject({ user: "admin", headers: { host: "cluster.test:6443" } });
  });

  it("is named, without its password, when it refuses", async () => {
    const stub = await startStub();
    const { address } = await startProxy(scheme, stub.port);
    const error = await errorFrom(stub.client({ proxyUrl: `${scheme}://me:wrong-one@${address}` }).read(READ));
    expect(error.message).toContain(`the proxy ${address}`);
    expect(inspect(error)).not.toContain("wrong-one");
  });

  it("times out, and is disconnected, when it never answers", async () => {
    const server = createServer((socket) => socket.resume());
    const sockets = stopAfterTest(server);
    const proxyUrl = `${scheme}://127.0.0.1:${await listen(server)}`;
    const client = (await startStub()).client({ proxyUrl }, { callDeadlineMs: 200 });
    expect((await errorFrom(client.read(READ))).message).toContain("did not answer through the proxy");
    await eventually(() => sockets.size === 0);
  });
});

describe("HTTPS_PROXY", () => {
  it("is used for a remote server, and never for loopback", async () => {
    const stub = await startStub(undefined, authority.server({ names: ["cluster.test", "127.0.0.1"] }));
    const proxy = await startProxy("http", stub.port);
    const env = { HTTPS_PROXY: proxy.address };
    await stub.client({}, { env }).read(READ);
    await stub.client({ server: "https://cluster.test" }, { env }).read(READ);
    expect(proxy.tunnels.map((tunnel) => tunnel.target)).toEqual(["cluster.test:443"]);
  });

  it.each([
    ["a.corp.test", "*", true],
    ["a.corp.test", "other.test, CORP.test", true],
    ["a.corp.test", "*.corp.test", true],
    ["corp.test", ".corp.test", false],
    ["acorp.test", "corp.test", false],
    ["corp.test:6443", "corp.test:6443", true],
    ["corp.test", "corp.test:6443", false],
    ["192.0.2.9", "192.0.2.0/28", true],
    ["192.0.2.99", "192.0.2.0/28,2.99,192.0.2.0/99,", false],
    ["[2001:db8::1]", "2001:db8::/32", true],
    ["[2001:db8::1]:6443", "[2001:db8::1]:6443", true],
  ])("for %s with NO_PROXY=%s is bypassed: %s", (host, no_proxy, exempt) => {
    const proxy = chooseProxy(new URL(`https://${host}`), undefined, { https_proxy: "http://proxy.test", no_proxy });
    expect(proxy?.host).toBe(exempt ? undefined : "proxy.test");
  });
});
