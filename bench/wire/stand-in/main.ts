// The stand-in's process. It is sent a fleet, and answers with its credentials. Asked again, it testifies.
import { once } from "node:events";
import { createSecureServer } from "node:http2";
import { text } from "node:stream/consumers";
import { messageOf } from "../../../shared/errors.ts";
import type { Credential } from "../../../shared/model/credential.ts";
import { listen } from "../../../test/support/loopback.ts";
import { fleetSchema } from "../protocol.ts";
import { answer } from "./api.ts";
import { certificatesFor } from "./certificates.ts";
import { Cluster, contentsOf } from "./cluster.ts";
import { ClusterReader } from "./witness.ts";

const fleet = fleetSchema.parse((await once(process, "message"))[0]);
const contents = contentsOf(fleet);
const witness = new ClusterReader(fleet);

async function start(name: string): Promise<Credential> {
  const cluster = new Cluster(fleet, contents);
  const { ca, server: own, client } = certificatesFor(name);
  witness.follow(name, cluster);
  const options = { ...own, ca, requestCert: true, rejectUnauthorized: true, noDelay: true };
  const server = createSecureServer(options, async (request, response) => {
    const { method = "", url = "" } = request;
    const body = method === "GET" ? "" : await text(request).catch(() => undefined);
    if (body === undefined) return;
    try {
      const sort = answer(cluster, { method, url: new URL(url, "https://127.0.0.1"), body }, response);
      witness.requests[sort] = (witness.requests[sort] ?? 0) + 1;
    } catch (error) {
      witness.faults.push(`${name} could not answer ${method} ${url}: ${messageOf(error)}`);
      response.writeHead(501).end();
    }
  });
  server.on("secureConnection", (socket) => {
    witness.handshakes++;
    witness.connections.add(1);
    socket.on("close", () => witness.connections.add(-1));
  });
  const address = `https://127.0.0.1:${await listen(server)}`;
  return { server: address, certificateAuthority: ca, clientCertificate: client.cert, clientKey: client.key };
}

process.send?.(await Promise.all(Array.from({ length: fleet.clusters }, (_, index) => start(`edge-${index}`))));
process.on("message", () => process.send?.(witness.testify()));
