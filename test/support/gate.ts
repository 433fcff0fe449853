import { connect, createServer, type Socket } from "node:net";
import { listen } from "./loopback.ts";

/** Stands between the product and a loopback server, so that a test can take that server away. */
export interface Gate {
  port: number;
  /** Cuts the open connections, and resets each new one. */
  close(): void;
  /** Open connections fall silent; new ones are accepted and never answered. */
  hang(): void;
  /** Lets new connections through again. Those that hung are cut. */
  open(): void;
  /** How many connections have come in, in any state. */
  connections(): number;
  /** How many bytes the server has sent through it. */
  bytesFromServer(): number;
  stop(): void;
}

export async function startGate(targetPort: number): Promise<Gate> {
  const sockets = new Set<Socket>();
  let state: "open" | "closed" | "hanging" = "open";
  let connections = 0;
  let bytesFromServer = 0;

  function track(socket: Socket): Socket {
    sockets.add(socket);
    return socket.on("error", () => socket.destroy()).on("close", () => sockets.delete(socket));
  }

  function forward(from: Socket, to: Socket): void {
    from.on("data", (chunk) => state === "open" && to.write(chunk));
    from.on("close", () => state === "open" && to.end());
  }

  function cutAll(): void {
    for (const socket of sockets) socket.destroy();
  }

  // It keeps listening while closed, so that no other test's server can take its port.
  const server = createServer({ noDelay: true }, (client) => {
    connections++;
    track(client);
    if (state === "closed") client.resetAndDestroy();
    else if (state === "hanging") client.resume();
    else {
      const upstream = track(connect({ host: "127.0.0.1", port: targetPort, noDelay: true }));
      forward(client, upstream);
      forward(upstream, client);
      upstream.on("data", (chunk) => {
        bytesFromServer += chunk.length;
      });
    }
  });

  return {
    port: await listen(server),
    close() {
      state = "closed";
      cutAll();
    },
    hang() {
      state = "hanging";
    },
    open() {
      if (state === "hanging") cutAll();
      state = "open";
    },
    connections: () => connections,
    bytesFromServer: () => bytesFromServer,
    stop() {
      server.close();
      cutAll();
    },
  };
}
