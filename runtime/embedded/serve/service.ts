import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { serveAgents } from "../../../functions/agent/route.ts";
import { apiFor } from "../../../functions/api/api.ts";
import { type Authenticator, serveApi } from "../../../functions/api/http/app.ts";
import { bearerAuthenticator } from "../../../functions/api/http/bearer.ts";
import { Sessions, storedEndedSessions } from "../../../functions/api/http/sessions.ts";
import { hashNamed } from "../../../functions/api/tokens.ts";
import { HomeFault } from "../../../shared/adapters/sqlite/faults.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import type { HttpEnv } from "../../../shared/http/server.ts";
import { type Event, isWorrying } from "../../../shared/model/records/event.ts";
import { FIRST_ADMIN } from "../../../shared/secrets/tokens.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { finishesWithin } from "../../../shared/time/deadline.ts";
import type { Home } from "../home/home.ts";
import { contextOf, type Outside } from "../pipeline.ts";
import { startRunner } from "../runner.ts";
import { serveDashboard, signInLink } from "./dashboard.ts";
import { type FailureLog, failureLog } from "./failure-log.ts";
import { type Endpoint, KEEP_ALIVE_MS, listen } from "./listener.ts";
import { log } from "./log.ts";
import { LongPolls } from "./long-polls.ts";
import { Metrics } from "./metrics.ts";
import { NodeWatches } from "./node-watches.ts";
import { Pacer } from "./pacer.ts";

/** Well within the 10 s that container runtimes allow. Whatever is cut off is taken up again at the next start. */
const GRACE_MS = 5 * SECOND;
const WATCH_REFRESH_MS = 2 * SECOND;

export interface Service {
  url: URL;
  /** It signs one browser in as the first admin, with an operator's rights. */
  newLink(lastsMs: number): string;
  stop(): Promise<void>;
}

function appOf(
  context: HandlerContext,
  home: Home,
  metrics: Metrics,
  authenticator: Omit<Authenticator, "onError">,
  { logFailure, longPolls }: { logFailure: FailureLog; longPolls: LongPolls },
): Hono<HttpEnv> {
  const onError = (error: unknown): void => logFailure("A request has failed", error);
  const app = new Hono<HttpEnv>();
  // Ahead of the log, the metrics and the browser's headers, all of which its held requests would swamp.
  serveAgents(app, context, {
    host: longPolls.host,
    keepAliveMs: KEEP_ALIVE_MS,
    onRefusal: (cluster, message) => log("warn", `An agent was refused: ${message}`, { cluster }),
    onError,
  });
  app.use(async (exchange, next) => {
    const timer = metrics.requests.startTimer();
    await next();
    if (exchange.error instanceof HomeFault) onError(exchange.error);
    const [operation = "other", by, status] = [
      exchange.get("operation"),
      exchange.get("caller")?.name,
      exchange.res.status,
    ];
    const ms = Math.round(timer({ operation, status }) * SECOND);
    // Polling would drown the rest. A path is never logged, since somebody may have put a token in it.
    if (exchange.req.method !== "GET" || status >= 400)
      log("info", "request", { method: exchange.req.method, operation, status, by, ms });
  });
  app.get("/metrics", async (exchange) =>
    exchange.body(await metrics.text(context, home.queue), 200, { "Content-Type": metrics.registry.contentType }),
  );
  serveDashboard(app);
  serveApi(app, ({ name, role }) => apiFor(context, name, role), { ...authenticator, onError });
  return app;
}

/** The pipeline and the HTTP API in one process. The caller holds the home's lock. */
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
  const context: HandlerContext = { ...contextOf(home, outside), onEvent };
  const longPolls = new LongPolls();
  const sessions = new Sessions(
    context,
    (name) => hashNamed(context.table, adminToken, name),
    storedEndedSessions(context),
  );
  const app = appOf(context, home, metrics, bearerAuthenticator(context.table, adminToken, sessions), {
    logFailure,
    longPolls,
  });
  const { server, url } = await listen(endpoint, getRequestListener(app.fetch));
  const pacer = new Pacer();
  const paced: Outside = { ...outside, connect: (credential) => pacer.paced(outside.connect(credential)) };
  const runner = startRunner(home, paced, {
    pace: () => pacer.toStart(),
    onEvent,
    onHandled: ({ type }) => metrics.messages.inc({ handler: type }),
    onError(error, message): void {
      metrics.errors.inc({ handler: message?.type ?? "none" });
      logFailure("A handler has failed, and is tried again", error, { ...message });
    },
  });
  const watches = new NodeWatches(context, (error) => logFailure("A watch has failed", error));
  const refreshing = setInterval(() => void watches.refresh(), WATCH_REFRESH_MS);
  return {
    url,
    newLink: (lastsMs) => signInLink(url, sessions.invite({ name: FIRST_ADMIN, role: "admin" }, lastsMs)),
    async stop(): Promise<void> {
      clearInterval(refreshing);
      watches.close();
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
