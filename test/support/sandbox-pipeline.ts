import { onTestFinished } from "vitest";
import { sandboxWorld } from "../../cli/commands/demo.ts";
import { type Home, memoryHome } from "../../runtime/embedded/home/home.ts";
import { createHandlerContext, createPipeline, type Outside, type Pipeline } from "../../runtime/embedded/pipeline.ts";
import type { ClusterSetup, SandboxCluster } from "../../sandbox/cluster.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { type VirtualTimeline, virtualTimeline } from "../../sandbox/timeline.ts";
import type { Api, Input, Output } from "../../shared/model/api/operations.ts";
import { type Status, statusSchema } from "../../shared/model/api/views.ts";
import { resourceSchema } from "../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../shared/time/clock.ts";
import { AccessDenied, confined, confinedApi } from "./confined.ts";

/** A Monday, at noon in UTC. */
export const START = Date.parse("2027-01-04T12:00:00Z");
const SWEEP_MS = MINUTE;

/** One home with the real handlers and real SQLite. Each may do only what its policy on AWS would allow. */
export class SandboxHome {
  readonly home: Home;
  readonly api: Api;
  /** A test may replace its parts, then `restart`. */
  readonly outside: Outside;
  readonly errors: unknown[] = [];
  pipeline: Pipeline | undefined;
  readonly #report = (error: unknown): void => void this.errors.push(error);

  constructor(fleet: SandboxFleet, home = memoryHome(fleet.timeline)) {
    this.outside = sandboxWorld(fleet);
    this.home = home;
    this.api = confinedApi(createHandlerContext(this.home, this.outside), "tester", this.#report);
  }

  /** As a new process would. */
  async restart(): Promise<void> {
    await this.stop();
    // One for each handler, as in a warm Lambda function, so that it parses a record once. The queue cannot be kept
    // too: each message has its own, which holds back that message's timer.
    const tables = {};
    this.pipeline = createPipeline(this.home, this.outside, {
      onError: this.#report,
      contextFor: (message, context) => {
        const own = confined(context, message.type, this.#report);
        tables[message.type] ??= own.table;
        return { ...own, table: tables[message.type] };
      },
    });
    await this.pipeline.resume();
  }

  async stop(): Promise<void> {
    await this.pipeline?.dispatcher.stop();
    this.pipeline?.close();
    this.pipeline = undefined;
  }

  apply(documents: object[], run?: Input<"apply">["run"]): Promise<Output<"apply">> {
    return this.api.apply({ resources: documents.map((document) => resourceSchema.parse(document)), run });
  }

  async status(upgrade: string): Promise<Status> {
    return statusSchema.parse(await this.api.status({ upgrade }));
  }
}

/** Simulated clusters and the homes that work on them, on one clock that moves only when a test says so. */
export class SandboxWorld {
  readonly timeline: VirtualTimeline;
  readonly fleet: SandboxFleet;
  readonly #homes: SandboxHome[] = [];
  #sweepAt: number;

  constructor(start = START) {
    this.timeline = virtualTimeline(start);
    this.fleet = new SandboxFleet(this.timeline);
    this.#sweepAt = start + SWEEP_MS;
  }

  async addHome(opened?: Home): Promise<SandboxHome> {
    const home = new SandboxHome(this.fleet, opened);
    this.#homes.push(home);
    await home.restart();
    return home;
  }

  /** Makes a cluster, and imports it into every home so far. */
  async addCluster(setup: Omit<ClusterSetup, "timeline">, labels?: Record<string, string>): Promise<SandboxCluster> {
    const cluster = this.fleet.add(setup);
    const credential = this.fleet.credentialOf(setup.name);
    for (const { api } of this.#homes) await api.importCluster({ name: setup.name, credential, labels });
    return cluster;
  }

  async runFor(ms: number): Promise<void> {
    const end = this.timeline.now() + ms;
    while (await this.#step(end));
  }

  /** Stops at the first moment at which the pipelines are at rest and the condition holds. */
  async runUntil(condition: () => unknown, withinMs = 2 * HOUR): Promise<void> {
    const end = this.timeline.now() + withinMs;
    await this.#settle();
    while (!(await condition())) {
      if (!(await this.#step(end))) throw new Error(`This never came to hold: ${condition}`);
    }
  }

  async close(): Promise<void> {
    for (const each of this.#homes) {
      await each.stop();
      await each.home.close();
    }
    const denied = this.#homes.flatMap(({ errors }) => errors).find((error) => error instanceof AccessDenied);
    if (denied) throw denied;
  }

  /** An error in a handler fails the test. */
  async #settle(): Promise<void> {
    await Promise.all(this.#homes.map(({ pipeline }) => pipeline?.dispatcher.drain()));
    const [error] = this.#homes.flatMap(({ errors }) => errors.splice(0));
    if (error) throw error;
  }

  async #step(end: number): Promise<boolean> {
    await this.#settle();
    if (this.timeline.now() >= end) return false;
    const messages = await Promise.all(this.#homes.map(({ home, pipeline }) => pipeline && home.queue.nextVisibleAt()));
    this.timeline.advanceTo(
      Math.min(end, this.#sweepAt, ...[this.timeline.nextAt(), ...messages].map((at) => at ?? end)),
    );
    if (this.timeline.now() >= this.#sweepAt) {
      this.#sweepAt += SWEEP_MS;
      for (const { pipeline } of this.#homes) pipeline?.dispatcher.wake({ type: "sweep" });
    }
    await this.#settle();
    return true;
  }
}

/** A world with one home, closed when the test ends. */
export async function useSandbox(
  start?: number,
): Promise<{ world: SandboxWorld; home: SandboxHome; ended(upgrade: string, withinMs?: number): Promise<Status> }> {
  const world = new SandboxWorld(start);
  onTestFinished(() => world.close());
  const home = await world.addHome();
  return {
    world,
    home,
    async ended(upgrade, withinMs) {
      await world.runUntil(async () => (await home.api.status({ upgrade, summary: true })).ended, withinMs);
      return home.status(upgrade);
    },
  };
}
