import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join, resolve } from "node:path";
import { DAY, SECOND } from "../../shared/time/clock.ts";
import { CLI_FILE } from "../../test/support/cli.ts";
import { listen } from "../../test/support/loopback.ts";
import { scratchFolder, spawnOwned } from "../../test/support/processes.ts";
import type { Serve } from "../serve.ts";

/** IP and TCP, with timestamps. Each segment is taken to have an acknowledgement of its own. */
const [HEADER_BYTES, SEGMENT_BYTES, PACKETS_TO_OPEN_AND_CLOSE] = [52, 1400, 7];
const BETWEEN_REQUESTS_MS = 20 * SECOND;

export interface IdleFigures {
  megabytes: number;
  megabytesADay: number;
  requestsADay: number;
}

/** Starts the built agent behind a relay that counts its traffic. Both of the results stop it. */
export async function startIdleAgent(
  serve: Serve,
  kubeconfig: string,
  ca: string,
): Promise<{ stop(): Promise<number>; figures(since: number): Promise<IdleFigures> }> {
  const { token } = JSON.parse(await serve.ask("/v1/agents", { name: "idle" }));
  const passed: { at: number; bytes: number }[] = [];
  const count = (bytes: number, packets: number): unknown =>
    passed.push({ at: Date.now(), bytes: bytes + packets * HEADER_BYTES });
  const relay = createServer((client) => {
    const upstream = connect(Number(new URL(serve.origin).port), "127.0.0.1");
    count(0, PACKETS_TO_OPEN_AND_CLOSE);
    for (const socket of [client, upstream])
      socket.on("error", () => {}).on("data", ({ length }) => count(length, 2 * Math.ceil(length / SEGMENT_BYTES)));
    client.pipe(upstream).pipe(client);
  });
  const PEAK_MEMORY_FILE = join(scratchFolder(), "peak");
  const command = [
    "agent",
    "--server",
    `https://127.0.0.1:${await listen(relay)}`,
    "--cluster",
    "idle",
    "--kubeconfig",
    kubeconfig,
  ];
  const child = spawnOwned(
    process.env.AGENT_NODE ?? process.execPath,
    ["--require", resolve("bench/peak-memory.cjs"), CLI_FILE, ...command],
    {
      env: { FLEETROLL_TOKEN: token, FLEETROLL_CA: ca, PEAK_MEMORY_FILE },
      stdio: ["ignore", "ignore", "inherit"],
    },
  );

  /** Returns its peak memory in MB. */
  async function stop(): Promise<number> {
    child.kill("SIGTERM");
    await once(child, "exit");
    relay.close();
    return (Number(readFileSync(PEAK_MEMORY_FILE, "utf8")) * 1024) / 1e6;
  }

  async function figures(since: number): Promise<IdleFigures> {
    const megabytes = await stop();
    // Whole periods only, from the start of one request to the start of another.
    const starts = passed.filter(
      ({ at }, index) => at >= since && at - (passed[index - 1]?.at ?? 0) > BETWEEN_REQUESTS_MS,
    );
    const [first, last] = [starts[0], starts.at(-1)];
    if (!first || !last || first === last) throw new Error("The agent has not come to rest.");
    const bytes = passed.slice(passed.indexOf(first), passed.indexOf(last)).reduce((sum, each) => sum + each.bytes, 0);
    const days = (last.at - first.at) / DAY;
    return { megabytes, megabytesADay: bytes / 1e6 / days, requestsADay: (starts.length - 1) / days };
  }

  return { stop, figures };
}
