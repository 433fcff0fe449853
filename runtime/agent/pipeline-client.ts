import type { SecureContext } from "node:tls";
import { UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import { Pool } from "../../shared/http/http1.ts";
import { chooseProxy } from "../../shared/http/proxy.ts";
import { causeOf, readBodyUpTo } from "../../shared/http/request.ts";
import { EXCHANGE_PATH, MAX_LONG_POLL_MS, pollResponseSchema } from "../../shared/model/agent/protocol.ts";
import { errorReplySchema } from "../../shared/model/api/routes.ts";
import { VERSION } from "../../shared/product.ts";
import { excerpt, trimEnd } from "../../shared/text/wording.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { formatDuration } from "../../shared/time/duration.ts";
import type { AgentDependencies } from "./agent.ts";

const DIAL_MS = 20 * SECOND;
const REQUEST_MS = MAX_LONG_POLL_MS + 15 * SECOND;
const MAX_MAIL_BYTES = 6_000_000;

export interface AgentConfig {
  server: URL;
  cluster: string;
  token: string;
  trust: SecureContext;
  env: NodeJS.ProcessEnv;
}

export interface PipelineClient extends Pick<AgentDependencies, "poll"> {
  close(): void;
}

function problemIn(status: number, body: string, host: string): string {
  const error = errorReplySchema.safeParse(parseJson(body)).data?.error;
  if (!error && status === 429) return `${host} is throttling. On AWS, raise the stack's agentConcurrency`;
  if (!error && status >= 500) return `${host} answered ${status}. See the pipeline's log`;
  if (!error) return `${host} answered ${status}, and not as fleetroll does. On AWS, --server is the stack's AgentUrl`;
  if (error.code === "unauthorized")
    throw new UserError(`${host}: ${excerpt(error.message)}. Check FLEETROLL_TOKEN and --cluster.`);
  if (error.code === "conflict") throw new UserError(`${host}: ${error.message}`);
  return `${host} answered ${status}: ${excerpt(error.message)}`;
}

/** The agent's way to the pipeline. It keeps a connection while it can, and otherwise resumes the TLS session. */
export function createPipelineClient({ server, cluster, token, trust, env }: AgentConfig): PipelineClient {
  const proxy = chooseProxy(server, undefined, env);
  const pool = new Pool({ server, insecure: false, trust, proxy: proxy && { url: proxy, trust }, resume: {} }, DIAL_MS);
  const target = trimEnd(server.pathname, "/") + EXCHANGE_PATH.replace(":cluster", cluster);
  const peer = `${server.host}${proxy ? ` (through the proxy ${proxy.host})` : ""}`;

  async function post(body: string): Promise<{ status: number; text: string } | { problem: string }> {
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(), REQUEST_MS);
    const headers = {
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      "user-agent": `fleetroll/${VERSION}`,
    };
    try {
      const response = await pool.send({ method: "POST", target, headers, body }, stop.signal);
      return { status: response.statusCode ?? 0, text: (await readBodyUpTo(response, MAX_MAIL_BYTES)) ?? "" };
    } catch (error) {
      pool.dropIdle();
      return {
        problem: `${peer} ${stop.signal.aborted ? `did not answer within ${formatDuration(REQUEST_MS)}` : causeOf(error)}`,
      };
    } finally {
      clearTimeout(timer);
    }
  }

  return {
    async poll(poll) {
      const answer = await post(JSON.stringify(poll));
      if ("problem" in answer) return answer;
      const mail = answer.status === 200 ? pollResponseSchema.safeParse(parseJson(answer.text)).data : undefined;
      return mail ?? { problem: problemIn(answer.status, answer.text, server.host) };
    },
    close: () => pool.destroy(),
  };
}
