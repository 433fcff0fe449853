import { randomBytes } from "node:crypto";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { serveApi } from "../../functions/api/http/app.ts";
import { authenticateBrowser, Sessions } from "../../functions/api/http/authenticator.ts";
import { serveDashboard, signInLink } from "../../runtime/embedded/serve/dashboard.ts";
import { type Endpoint, endpointOf, listen } from "../../runtime/embedded/serve/listener.ts";
import { untilSignal } from "../../runtime/process.ts";
import { KEY_BYTES, keyVault } from "../../shared/adapters/vault.ts";
import { messageOf, UserError } from "../../shared/errors.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { bearerOf, type Caller, type HttpEnv, refuse } from "../../shared/http/server.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { OrderId } from "../../shared/model/api/orders.ts";
import { quoted } from "../../shared/text/wording.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { print, say } from "../output/print.ts";
import { type PipelineFlags, type Session, warnIfIdle, withSession } from "../session.ts";

export function loopbackEndpoint(address: string): Endpoint {
  const endpoint = endpointOf({ listen: address });
  if (endpoint.host !== undefined && isLoopback(endpoint.host)) return endpoint;
  throw new UserError(
    `--listen ${quoted(address)} is open to other machines, and this dashboard is only for yours. Give a port alone, such as 7601.`,
  );
}

/** Whether the request comes from another site's page, including by DNS rebinding. */
function isForeign(url: URL, origin: string | undefined): boolean {
  return !isLoopback(hostOf(url)) || (origin !== undefined && origin !== url.origin);
}

/**
 * The dashboard on loopback, in front of a pipeline's API. The browser never sees the pipeline's credentials. It signs
 * in by a one-time link, and a new link is printed after each use.
 */
export async function startLocalDashboard(session: Session, endpoint: Endpoint): Promise<{ close(): void }> {
  const { api, metered, home, server: remote } = session;
  const { name, role, version } = await api.whoAmI({});
  // The key lives only in this process, so its sessions end with it.
  const ended = new Set<string>();
  const sessions = new Sessions({ vault: keyVault(randomBytes(KEY_BYTES)), clock: systemClock }, async () => "", {
    has: (id) => ended.has(id),
    add: ({ id }) => ended.add(id),
  });
  const printLink = (heading: string): void => {
    say(heading);
    print(signInLink(url, sessions.invite({ name, role }, Number.POSITIVE_INFINITY)));
  };
  const app = new Hono<HttpEnv>();
  app.use(async (exchange, next) =>
    isForeign(new URL(exchange.req.url), exchange.req.header("Origin"))
      ? refuse(exchange, { code: "forbidden", message: "This answers only its own page, on loopback." })
      : next(),
  );
  serveDashboard(app);
  const apiOf = (caller: Caller, order?: OrderId): Api => ({
    ...(order ? session.apiForOrder(order) : api),
    whoAmI: async () => ({ name, role: caller.role, version, metered, home: home?.path, server: remote }),
  });
  serveApi(app, apiOf, {
    callerOf: async (exchange) =>
      (await authenticateBrowser(sessions, exchange, bearerOf(exchange) ?? "")) ?? {
        refused: "This dashboard takes no token. Open the newest link in the terminal that runs it.",
      },
    describeMissingRole: (needed) => `This needs the role ${needed}, which the dashboard does not have.`,
    openSession: (caller) =>
      sessions.open(caller).then((opened) => {
        printLink("A browser has signed in. For another:");
        return opened;
      }),
    endSession: (caller) => sessions.end(caller),
    onError: (error) => say(`error: ${messageOf(error)}`),
  });
  const { server, url } = await listen(endpoint, getRequestListener(app.fetch));
  printLink("Open the dashboard by this link, which works once. Ctrl-C stops it.");
  return { close: () => server.close().closeAllConnections() };
}

export function ui(options: PipelineFlags & { listen: string }): Promise<void> {
  const endpoint = loopbackEndpoint(options.listen);
  return withSession(options, "existing", async (session) => {
    const stopping = untilSignal();
    warnIfIdle(session);
    const front = await startLocalDashboard(session, endpoint);
    await stopping;
    front.close();
  });
}
