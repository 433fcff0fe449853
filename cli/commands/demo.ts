import { apiFor } from "../../functions/api/api.ts";
import { memoryHome } from "../../runtime/embedded/home/home.ts";
import { createHandlerContext, type Outside } from "../../runtime/embedded/pipeline.ts";
import { stageDemo } from "../../sandbox/demo-fleet.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { realTimeline } from "../../sandbox/timeline.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { say } from "../output/messages.ts";
import { type Format, printStatuses } from "../output/statuses.ts";
import { exitCodeOf, Follower } from "../watch/follow.ts";
import { workHere } from "../watch/work-here.ts";

export function outsideOf(fleet: SandboxFleet): Outside {
  return {
    clock: fleet.timeline,
    connect: (credential) => fleet.connect(credential),
    web: {
      readChannel: async (url) => fleet.readChannel(url),
      request: async ({ host }) => ({ problem: `${host} is not part of the sandbox` }),
    },
  };
}

export async function demo({ output }: { output?: Format }): Promise<number> {
  const fleet = new SandboxFleet(realTimeline());
  const { clusters, resources, budget } = stageDemo(fleet);
  say(
    `This fleet of ${clusters.size} clusters is simulated. The pipeline that upgrades it is the real one.`,
    "No cluster of yours is contacted, and nothing is written to disk.",
    "",
  );
  const outside = outsideOf(fleet);
  const home = memoryHome(outside.clock);
  const api = apiFor(createHandlerContext(home, outside), "demo");
  for (const [name, labels] of clusters)
    await api.importCluster({ name, labels, credential: fleet.credentialOf(name) });
  await api.apply({ resources });

  const follower = new Follower();
  const work = workHere(home, outside, follower, () => true);
  const until = ({ ended, counts }: Status): boolean => {
    if (counts.Blocked && !counts.Running && !counts.Pending) {
      follower.display.note(
        "In this simulation, the store's owner now loosens the budget. The rollout notices by itself.",
      );
      budget.release();
    }
    return ended;
  };
  const followed = await follower.follow(api, { upgrades: ["demo"], until, beforeLook: () => true });
  await work.end(followed.how);
  await printStatuses(followed.statuses, output, "trouble");
  await home.close();
  say("", "That fleet was simulated. To see what would happen to a real cluster: fleetroll plan -f plans.yaml");
  return exitCodeOf(followed);
}
