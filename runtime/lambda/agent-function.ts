import { Hono } from "hono";
import { handle } from "hono/aws-lambda";
import { type Desk, LAMBDA_HOSTING } from "../../functions/agent/desk.ts";
import { serveAgents } from "../../functions/agent/route.ts";
import { messageOf } from "../../shared/errors.ts";
import { type HttpEnv, refuse } from "../../shared/http/server.ts";
import type { Telemetry } from "./telemetry.ts";
import type { UrlFunction } from "./url-function.ts";

/** Open to the internet, so it has the agents' route and nothing else of the API. */
export function agentFunction(telemetry: Telemetry, desk: Desk): UrlFunction {
  const { logger } = telemetry;
  const app = new Hono<HttpEnv>();
  serveAgents(app, desk, {
    host: (_cluster, work) => work(LAMBDA_HOSTING, () => false),
    onRefusal: (cluster, message) => logger.warn(`An agent was refused: ${message}`, { cluster }),
    onError: (error) => logger.error(`An agent's request has failed: ${messageOf(error)}`),
  });
  app.notFound((http) => refuse(http, { code: "not-found", message: "This address serves only agents." }));
  const answer = handle(app);
  return (event, invocation) => {
    telemetry.begin(invocation);
    return answer(event);
  };
}
