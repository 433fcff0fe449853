import { getRequestListener } from "@hono/node-server";
import { Hono, type MiddlewareHandler } from "hono";
import { serveAgents } from "../../../functions/agent/handler.ts";
import { apiFor } from "../../../functions/api/api.ts";
import { serveApi } from "../../../functions/api/http/app.ts";
import { bearerAuthenticator, Sessions, storedEndedSessions } from "../../../functions/api/http/authenticator.ts";
import { hashNamed } from "../../../functions/api/tokens.ts";
import { HomeFault } from "../../../shared/adapters/sqlite/faults.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import { bearerOf, type Caller, type HttpEnv, refuse } from "../../../shared/http/server.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import type { OrderId } from "../../../shared/model/api/orders.ts";
import { type Event, isWorrying } from "../../../shared/model/records/event.ts";
import { FIRST_ADMIN } from "../../../shared/secrets/tokens.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { finishesWithin } from "../../../shared/time/deadline.ts";
import { log } from "../../process.ts";
import type { Home } from "../home/home.ts";
import { createHandlerContext, type Outside, startRunner } from "../pipeline.ts";
import { dashboardAddress, serveDashboard, signInLink } from "./dashboard.ts";
import { FleetMetrics } from "./fleet-metrics.ts";
import { type Endpoint, KEEP_ALIVE_MS, listen } from "./listener.ts";
import { LongPolls } from "./long-polls.ts";
import { NodeMonitor, TICK_MS } from "./node-monitor.ts";
import { busyMeter, openFileLimit } from "./resources.ts";
import { Scheduler } from "./scheduler.ts";
import { failureLog, Metrics } from "./telemetry.ts";

/** Well within the 10 s that container runtimes allow. Whatever is cut off resumes at the next start. */
const GRACE_MS = 5 * SECOND;

export interface Service {
  url: URL;
  /** A link that signs one browser in as the first admin, with an operator's rights. */
  newLink(lastsMs: number): string;
  stop(): Promise<void>;
}

function recordRequests(metrics: Metrics, onError: (error: unknown) => void): MiddlewareHandler<HttpEnv> {
  return async (exchange, next) => {
    const timer = metrics.requests.startTimer();
    await next();
    if (exchange.error instanceof HomeFault) onError(exchange.error);
    const { method } = exchange.req;
    const { status } = exchange.res;
    const { operation = "other", caller } = exchange.var;
    const ms = Math.round(timer({ operation, status }) * SECOND);
    // Successful GETs are mostly polling. A path is never logged, since somebody may have put a token in it.
    if (method !== "GET" || status >= 400) log("info", "request", { method, operation, status, by: caller?.name, ms });
  };
}

/** The pipeline and the HTTP API in one process. The caller has the home's lock. */
export async function startService(
  home: Home,
  outside: Outside,
  endpoint: Endpoint,
  adminToken: string,
): Promise<Service> {
  const metrics = new Metrics();
  const logFailure = failureLog(outside.clock, log);
  const onEvent = ({ message, at: _at, ...event }: Event): void => {
    metrics.events.inc({ type: event.type });
    log(isWorrying(event) ? "warn" : "info", message, event);
  };
  const context: HandlerContext = { ...createHandlerContext(home, outside), onEvent };
  const longPolls = new LongPolls();
  const proofOf = (name: string): Promise<string | undefined> => hashNamed(context.table, adminToken, name);
  const sessions = new Sessions(context, proofOf, storedEndedSessions(context));
  const onError = (error: unknown): void => logFailure("A request has failed", error);

  const app = new Hono<HttpEnv>();
  // Before the other middleware: long polls would swamp the log and the metrics, and need no browser's headers.
  serveAgents(app, context, {
    host: longPolls.host,
    keepAliveMs: KEEP_ALIVE_MS,
    onRefusal: (cluster, message) => log("warn", `An agent was refused: ${message}`, { cluster }),
    onError,
  });
  app.use(recordRequests(metrics, onError));
  const authenticator = { ...bearerAuthenticator(context.table, adminToken, sessions), onError };
  const fleetMetrics = new FleetMetrics(context);
  app.get("/metrics", async (exchange) => {
    const caller = bearerOf(exchange) === undefined ? undefined : await authenticator.callerOf(exchange);
    if (caller && "refused" in caller) return refuse(exchange, { code: "unauthorized", message: caller.refused });
    const text = await metrics.text(context.clock, home.queue, await fleetMetrics.collect(caller !== undefined));
    return exchange.body(text, 200, { "Content-Type": metrics.registry.contentType, "Cache-Control": "no-store" });
  });
  serveDashboard(app);
  const apiOf = ({ name, role, session }: Caller, order?: OrderId): Api => {
    const api = apiFor(context, name, role, order);
    // Whoever has the home's own token knows where the home is. Nobody else is told a path.
    const path = session && name === FIRST_ADMIN ? home.path : undefined;
    return { ...api, whoAmI: async (input) => ({ ...(await api.whoAmI(input)), home: path }) };
  };
  serveApi(app, apiOf, authenticator);
  const { server, url } = await listen(endpoint, getRequestListener(app.fetch));
  const dashboardUrl = outside.dashboardUrl ?? dashboardAddress(url);
  context.dashboardUrl = dashboardUrl;

  const scheduler = new Scheduler();
  const scheduled: Outside = {
    ...outside,
    dashboardUrl,
    connect: (credential) => scheduler.scheduled(outside.connect(credential)),
  };
  const runner = startRunner(home, scheduled, {
    pace: () => scheduler.beforeHandler(),
    onEvent,
    onHandled: ({ type }) => metrics.messages.inc({ handler: type }),
    onError(error, message): void {
      metrics.errors.inc({ handler: message?.type ?? "none" });
      logFailure("A handler has failed, and is tried again", error, { ...message });
    },
  });
  const monitor = new NodeMonitor(context, {
    connect: outside.connect,
    // The other half is for rollouts, agents and the API.
    maxConnections: Math.floor(openFileLimit() / 2),
    rolling: runner.rolling,
    isBusy: busyMeter(),
    onPolling: (clusters, roundMs) =>
      log("info", "Too many clusters or nodes to watch, so these are polled in turn", {
        clusters,
        roundSeconds: Math.round(roundMs / SECOND),
      }),
    onError: (error) => logFailure("A check for changed nodes has failed", error),
  });
  const ticking = setInterval(() => void monitor.tick(), TICK_MS);
  return {
    url,
    newLink: (lastsMs) => signInLink(url, sessions.invite({ name: FIRST_ADMIN, role: "admin" }, lastsMs)),
    async stop(): Promise<void> {
      clearInterval(ticking);
      monitor.close();
      longPolls.close();
      await Promise.all([
        finishesWithin(GRACE_MS, new Promise((resolve) => server.close(resolve))),
        runner.stop(GRACE_MS),
      ]);
      server.closeAllConnections();
      context.clients.close();
    },
  };
}
