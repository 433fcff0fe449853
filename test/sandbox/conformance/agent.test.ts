// A cluster shows and does through its agent exactly what it does directly.
import { onTestFinished } from "vitest";
import { Agent } from "../../../runtime/agent/agent.ts";
import { Signals } from "../../../shared/agent/signals.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { useAgentRoute } from "../../support/agent-route.ts";
import { eventually } from "../../support/eventually.ts";
import { sandboxWorld } from "./sandbox-world.ts";
import { conformanceSuite } from "./suite.ts";

function relayed(direct, world) {
  const route = useAgentRoute();
  const opening = route.api.importAgent({ name: "ship" }).then(async ({ token }) => {
    const agent = new Agent({
      cluster: {
        read: direct.read,
        act: (action, expiresAt) => direct.act(action, world.now() + expiresAt - Date.now()),
      },
      watched: { watch: () => () => {} },
      // One that the cluster refuses could not say where it is, and would be given no call.
      poll: (poll) => route.post("ship", token, { ...poll, uid: "uid", problem: undefined }),
      ...{ clock: systemClock, random: Math.random, log() {} },
      signals: new Signals((ms, ring) => clearTimeout.bind(null, setTimeout(ring, ms))),
    });
    void agent.run();
    stop = () => agent.stop();
    await eventually(async () => (await route.api.listClusters({})).items[0].status.reason === undefined);
    return route.clientFor("ship");
  });
  let stop = () => {};
  onTestFinished(() => opening.then(() => stop()));
  return {
    ...direct,
    read: async (read) => (await opening).read(read),
    act: async (action, expiresAt) => (await opening).act(action, Date.now() + expiresAt - world.now()),
  };
}

conformanceSuite(() => {
  const world = sandboxWorld();
  return {
    ...world,
    connect: () => relayed(world.connect(), world),
    connectAsNodeReader: async () => relayed(await world.connectAsNodeReader(), world),
    connectAsStranger: () => relayed(world.connectAsStranger(), world),
  };
});
