import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { openSync, readFileSync, writeFileSync } from "node:fs";
import { Agent, type IncomingMessage, request } from "node:http";
import { Agent as TlsAgent, request as tlsRequest } from "node:https";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { CLI_FILE } from "../test/support/cli.ts";
import { eventually } from "../test/support/eventually.ts";
import { hasEnded, scratchFolder, spawnOwned } from "../test/support/processes.ts";

export interface Serve {
  origin: string;
  /** The admin's. */
  token: string;
  /** A GET, or with a body a POST. Throws unless the answer is 200. */
  ask(path: string, body?: object): Promise<string>;
  /** Returns its peak resident memory, and the errors that it logged. */
  stop(): Promise<{ megabytes: number; errors: string[] }>;
}

/** The built `fleetroll serve`, with no flags for Node, on the home in `folder`. */
export async function startServe(
  tls?: { cert: string; key: string; ca: string },
  folder = scratchFolder(),
): Promise<Serve> {
  const token = randomBytes(24).toString("hex");
  const [logFile, peakFile] = [join(folder, "log"), join(folder, "peak")];
  const command = [CLI_FILE, "serve", "--listen", "127.0.0.1:0", "--home", join(folder, "home")];
  for (const part of tls ? (["cert", "key"] as const) : []) {
    writeFileSync(join(folder, part), tls?.[part] ?? "");
    command.push(`--tls-${part}`, join(folder, part));
  }
  const child = spawnOwned(process.execPath, ["--require", resolve("bench/peak-memory.cjs"), ...command], {
    env: { HOME: folder, FLEETROLL_TOKEN: token, PEAK_MEMORY_FILE: peakFile },
    stdio: ["ignore", "ignore", openSync(logFile, "w")],
  });
  const log = (): string => readFileSync(logFile, "utf8");
  await eventually(() => log().includes("Listening on") || hasEnded(child));
  const origin = /Listening on ([^,]+)/.exec(log())?.[1];
  if (!origin) throw new Error(`serve did not start:\n${log()}`);
  // With a timeout, the agent drops an idle connection before the server does.
  const agent = new (tls ? TlsAgent : Agent)({ keepAlive: true, timeout: 60_000, ca: tls?.ca });

  return {
    origin,
    token,
    async ask(path, body): Promise<string> {
      const headers = { authorization: `Bearer ${token}` };
      const response = await new Promise<IncomingMessage>((answered, failed) => {
        const call = (tls ? tlsRequest : request)(
          origin + path,
          { agent, headers, method: body ? "POST" : "GET" },
          answered,
        );
        call.on("error", failed).end(body && JSON.stringify(body));
      });
      const content = await text(response);
      if (response.statusCode !== 200) throw new Error(`${path} answered ${response.statusCode}: ${content}`);
      return content;
    },
    async stop(): Promise<{ megabytes: number; errors: string[] }> {
      agent.destroy();
      if (hasEnded(child)) throw new Error(`serve ended by itself:\n${log().slice(-2000)}`);
      child.kill("SIGTERM");
      await once(child, "exit");
      const errors = log()
        .split("\n")
        .filter((line) => line.includes('"level":"error"'));
      return { megabytes: (Number(readFileSync(peakFile, "utf8")) * 1024) / 1e6, errors };
    },
  };
}
