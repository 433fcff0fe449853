import { apiFor } from "../../functions/api/api.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { Reply, UserAct } from "./checker/contract.ts";
import type { Home } from "./home.ts";

function perform(home: Home, api: Api, act: UserAct): Promise<unknown> {
  const { world } = home;
  const { kind, ...input } = act;
  if (act.kind === "delete") return api.delete({ kind: act.what, name: act.name });
  if (act.kind !== "import") return api[kind](input);
  const throughAgent = world.agents?.import(home, api, act.cluster, act.labels);
  if (throughAgent) return throughAgent;
  return api.importCluster({
    name: act.cluster,
    labels: act.labels,
    credential: world.fleet.credentialOf(act.cluster),
  });
}

/** Somebody who calls one home's real API, one call after another. Each call is a process, which may crash. */
export class User {
  readonly home: Home;
  #last: Promise<unknown> = Promise.resolve();

  constructor(home: Home) {
    this.home = home;
  }

  does(act: UserAct): Promise<Reply> {
    const reply = this.#last.then(() => this.#call(act));
    this.#last = reply;
    return reply;
  }

  /** As anybody would whose command was cut off. */
  async insists(act: UserAct): Promise<void> {
    while ((await this.does(act)) === "unknown") {
      await new Promise<void>((resolve) => this.home.world.scheduler.after(1000, resolve));
    }
  }

  async #call(act: UserAct): Promise<Reply> {
    const { home } = this;
    const { world } = home;
    const worker = home.newWorker("api");
    const over = world.checker.userBegins(home.name, act);
    world.trace?.note(`${home.name} user: ${JSON.stringify(act)}`);
    const reply = await new Promise<Reply>((resolve) => {
      worker.onCrash = () => resolve("unknown");
      perform(home, apiFor(home.contextOf(worker), "user"), act).then(
        () => resolve("acknowledged"),
        (error) => {
          if (error instanceof UserError) world.trace?.note(`${home.name} user is told: ${error.message}`);
          else world.sawError(`${worker.name}, at ${act.kind},`, error);
          resolve(error instanceof UserError ? "refused" : "unknown");
        },
      );
    });
    worker.dead = true;
    world.trace?.note(`${home.name} user: ${act.kind} is ${reply}`);
    over(reply);
    return reply;
  }
}
