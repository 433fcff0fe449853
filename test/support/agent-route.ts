import { Hono } from "hono";
import { onTestFinished } from "vitest";
import { REAL_WORLD } from "../../cli/session.ts";
import { serveAgents } from "../../functions/agent/handler.ts";
import { memoryHome } from "../../runtime/embedded/home/home.ts";
import { createHandlerContext } from "../../runtime/embedded/pipeline.ts";
import { LongPolls } from "../../runtime/embedded/serve/long-polls.ts";
import { AgentClient } from "../../shared/agent/agent-client.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { confined, confinedApi } from "./confined.ts";

/** The pipeline's end of the exchange, with no handler running. Each part may do only what it may on AWS. */
export function useAgentRoute({ clock = systemClock, hosting = undefined, keepAliveMs = undefined } = {}) {
  const home = memoryHome(clock);
  const context = createHandlerContext(home, { ...REAL_WORLD, clock });
  const [app, longPolls, errors] = [new Hono(), new LongPolls(), []];
  const report = (error) => void errors.push(error);
  const host = hosting ? (_cluster, work) => work(hosting, () => false) : longPolls.host;
  serveAgents(app, confined(context, "agent", report), { host, keepAliveMs, onRefusal() {}, onError: report });
  const open = new Set();
  onTestFinished(async () => {
    longPolls.close();
    await Promise.all(open);
    await home.close();
    if (errors.length > 0) throw errors[0];
  });
  return {
    context,
    home,
    api: confinedApi(context, "tester", report),
    clientFor: async (name) =>
      new AgentClient(confined(context, "step-cluster", report), await context.table.get(CLUSTER, keys.cluster(name))),
    async post(name, token, body) {
      const request = {
        method: "POST",
        headers: { authorization: `Bearer ${token}` },
        body: typeof body === "string" ? body : JSON.stringify(body),
      };
      const answering = app.request(`/v1/agents/${name}/exchange`, request);
      open.add(answering);
      const response = await answering;
      const connection = response.headers.get("connection") ?? undefined;
      return { status: response.status, connection, ...(await response.json()) };
    },
  };
}
