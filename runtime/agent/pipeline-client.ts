import { UserError } from "../../shared/errors.ts";
import { parseJson, readBody } from "../../shared/http/body.ts";
import { HttpClient } from "../../shared/http/client.ts";
import { chooseProxy } from "../../shared/http/proxy.ts";
import { describeFailure } from "../../shared/http/request.ts";
import { EXCHANGE_PATH, MAX_LONG_POLL_MS, pollResponseSchema } from "../../shared/model/agent/protocol.ts";
import { errorReplySchema } from "../../shared/model/api/routes.ts";
import { VERSION } from "../../shared/product.ts";
import { excerpt, trimEnd } from "../../shared/text/wording.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { withDeadline } from "../../shared/time/deadline.ts";
import type { AgentDependencies } from "./agent.ts";
import type { AgentConfig } from "./config.ts";

const CONNECT_TIMEOUT_MS = 20 * SECOND;
const LIMITS = { timeoutMs: MAX_LONG_POLL_MS + 15 * SECOND, maxBodyBytes: 6_000_000 };

export interface PipelineClient extends Pick<AgentDependencies, "poll"> {
  close(): void;
}

/** Keeps its connection alive, or else resumes the TLS session, to keep an idle agent's traffic low. */
export function createPipelineClient({ server, cluster, token, trust, env }: AgentConfig): PipelineClient {
  const url = chooseProxy(server, undefined, env);
  const proxy = url && { url, trust };
  const http = new HttpClient({ server, trust, proxy, resumeTls: true, connectTimeoutMs: CONNECT_TIMEOUT_MS });
  const path = trimEnd(server.pathname, "/") + EXCHANGE_PATH.replace(":cluster", cluster);
  const headers = {
    authorization: `Bearer ${token}`,
    "content-type": "application/json",
    "user-agent": `fleetroll/${VERSION}`,
  };

  return {
    async poll(poll) {
      try {
        return await withDeadline(LIMITS.timeoutMs, undefined, async (signal) => {
          const response = await http.send({ method: "POST", path, headers, body: JSON.stringify(poll) }, signal);
          const body = parseJson(await readBody(response, LIMITS.maxBodyBytes));
          const parsed = response.status === 200 ? pollResponseSchema.safeParse(body).data : undefined;
          return parsed ?? { problem: describeError(response.status, body, server.host) };
        });
      } catch (error) {
        if (error instanceof UserError) throw error;
        http.reconnect();
        return { problem: describeFailure(error, server, url, LIMITS) };
      }
    },
    close: () => http.close(),
  };
}

/** Throws a `UserError` if retrying cannot help. */
function describeError(status: number, body: unknown, host: string): string {
  const error = errorReplySchema.safeParse(body).data?.error;
  if (!error && status === 429) return `${host} is throttling. On AWS, raise the stack's agentConcurrency`;
  if (!error && status >= 500) return `${host} answered ${status}. See the pipeline's log`;
  if (!error) return `${host} answered ${status}, and not as fleetroll does. On AWS, --server is the stack's AgentUrl`;
  if (error.code === "unauthorized")
    throw new UserError(`${host}: ${excerpt(error.message)}. Check FLEETROLL_TOKEN and --cluster.`);
  if (error.code === "conflict") throw new UserError(`${host}: ${error.message}`);
  return `${host} answered ${status}: ${excerpt(error.message)}`;
}
