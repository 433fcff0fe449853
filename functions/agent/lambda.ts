import { Hono } from "hono";
import { handle } from "hono/aws-lambda";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { vaultContext } from "../../runtime/lambda/state.ts";
import type { UrlFunction } from "../../runtime/lambda/url-function.ts";
import { messageOf } from "../../shared/errors.ts";
import { type HttpEnv, refuse } from "../../shared/http/server.ts";
import { LAMBDA_POLL_POLICY } from "./exchange.ts";
import { serveAgents } from "./handler.ts";

const environment = loadEnvironment("agent");
const { logger } = environment.telemetry;

// Open to the internet, so it has the agents' route and nothing of the API.
const app = new Hono<HttpEnv>();
serveAgents(app, vaultContext(environment), {
  host: (_cluster, work) => work(LAMBDA_POLL_POLICY, () => false),
  onRefusal: (cluster, message) => logger.warn(`An agent was refused: ${message}`, { cluster }),
  onError: (error) => logger.error(`An agent's request has failed: ${messageOf(error)}`),
});
app.notFound((http) => refuse(http, { code: "not-found", message: "This address serves only agents." }));
const answer = handle(app);

export const handler: UrlFunction = (event, invocation) => {
  environment.telemetry.begin(invocation);
  return answer(event);
};
