import { createServer } from "node:https";
import type { KeyPair } from "../certificates.ts";
import { listen } from "../loopback.ts";

export interface LogServer {
  port: number;
  stop(): void;
}

/** The kubelet's endpoint from which the API server fetches a pod's log. `logOf` takes `namespace/name`. */
export async function startLogServer(tls: KeyPair, logOf: (pod: string) => string[] | undefined): Promise<LogServer> {
  const server = createServer(tls, (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", "https://127.0.0.1");
    const lines = logOf(pathname.match(/^\/containerLogs\/([^/]+\/[^/]+)\//)?.[1] ?? "");
    if (!lines) return void response.writeHead(404).end("the container's log is gone");
    const tail = lines.slice(-Number(searchParams.get("tailLines") ?? lines.length));
    const log = Buffer.from(tail.map((line) => `${line}\n`).join(""));
    response.end(log.subarray(0, Number(searchParams.get("limitBytes") ?? log.length)));
  });
  return { port: await listen(server), stop: () => server.close().closeAllConnections() };
}
