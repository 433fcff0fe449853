import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { listen } from "../../support/loopback.ts";
import { released, TO } from "./tools.ts";

export const PROGRAMS = ["kubeadm", "kubelet", "kubectl"];

export interface Mirror {
  port: number;
  /** The digest of each program. */
  digests: Record<string, string>;
  /** Each as `200 /v1.34.3/bin/linux/amd64/kubeadm`. */
  answers: string[];
  stop(): void;
}

/** Serves the target's programs on loopback, laid out as Kubernetes publishes them. */
export async function startMirror(): Promise<Mirror> {
  const files = new Map<string, Buffer>();
  const digests: Record<string, string> = {};
  for (const program of PROGRAMS) {
    const [path, content] = [`/${TO}/bin/linux/amd64/${program}`, readFileSync(released(TO, program))];
    digests[program] = createHash("sha256").update(content).digest("hex");
    files.set(path, content).set(`${path}.sha256`, Buffer.from(digests[program]));
  }
  const answers: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    const file = files.get(url);
    response.statusCode = file ? 200 : 404;
    answers.push(`${response.statusCode} ${url}`);
    response.end(file);
  });
  return { port: await listen(server), digests, answers, stop: () => server.close().closeAllConnections() };
}
