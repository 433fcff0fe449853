import { apiFor } from "../../functions/api/api.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { Reply, UserCommand } from "./checker/contract.ts";
import type { Home } from "./home.ts";

function perform(home: Home, api: Api, command: UserCommand): Promise<unknown> {
  const { world } = home;
  const { kind, ...input } = command;
  if (command.kind === "delete") return api.delete({ kind: command.what, name: command.name });
  if (command.kind !== "import") return api[kind](input);
  const throughAgent = world.agents?.import(home, api, command.cluster, command.labels);
  if (throughAgent) return throughAgent;
  return api.importCluster({
    name: command.cluster,
    labels: command.labels,
    credential: world.fleet.credentialOf(command.cluster),
  });
}

/** Somebody who calls one home's real API, one call after another. Each call is a process, which may crash. */
export class User {
  readonly home: Home;
  #last: Promise<unknown> = Promise.resolve();

  constructor(home: Home) {
    this.home = home;
  }

  run(command: UserCommand): Promise<Reply> {
    const reply = this.#last.then(() => this.#call(command));
    this.#last = reply;
    return reply;
  }

  /** Repeats the command for as long as it gets no answer. */
  async runUntilAnswered(command: UserCommand): Promise<void> {
    while ((await this.run(command)) === "unknown") {
      await new Promise<void>((resolve) => this.home.world.scheduler.after(1000, resolve));
    }
  }

  async #call(command: UserCommand): Promise<Reply> {
    const { home } = this;
    const { world } = home;
    const worker = home.newWorker("api");
    const over = world.checker.commandBegins(home.name, command);
    world.trace?.note(`${home.name} user: ${JSON.stringify(command)}`);
    const reply = await new Promise<Reply>((resolve) => {
      worker.onCrash = () => resolve("unknown");
      perform(home, apiFor(home.contextOf(worker), "user"), command).then(
        () => resolve("acknowledged"),
        (error) => {
          if (error instanceof UserError) world.trace?.note(`${home.name} user is told: ${error.message}`);
          else world.sawError(`${worker.name}, at ${command.kind},`, error);
          resolve(error instanceof UserError ? "refused" : "unknown");
        },
      );
    });
    worker.dead = true;
    world.trace?.note(`${home.name} user: ${command.kind} is ${reply}`);
    over(reply);
    return reply;
  }
}
