import type { WebAnswer, WebProblem, WebRequest } from "../../shared/http/request.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { AlertmanagerModel } from "../support/alertmanager-model.ts";
import type { FinalState } from "./checker/contract.ts";
import type { Worker } from "./worker.ts";
import type { World } from "./world.ts";

// An Upgrade's hooks, the servers that they call, and what goes wrong with them.

const [RECEIVER, ALERTMANAGER] = ["cmdb.sandbox.invalid", "alerts.sandbox.invalid"];
const LOST: WebProblem = { problem: "it did not answer", lost: true };

export const HOOK_FAULTS = ["hookRefused", "hookAnswerLost", "crashAfterHook", "hookJobFails"];

/** The silence outlasts a seed's quiet time, so one that is left over does not lapse unseen. */
export const HOOKS = [
  { name: "begin", when: "beforeCluster", http: { url: `https://${RECEIVER}/begin` }, timeout: "40s" },
  { name: "prepare", when: "beforeCluster", job: { image: "example.com/prepare:1" }, timeout: "90s" },
  {
    name: "quiet",
    silence: { url: `https://${ALERTMANAGER}`, matchers: ["cluster=$(CLUSTER)", "upgrade=$(UPGRADE)"] },
    timeout: "45m",
  },
  { name: "end", when: "afterCluster", http: { url: `https://${RECEIVER}/end` }, timeout: "40s" },
  { name: "smoke", when: "afterCluster", job: { image: "example.com/smoke:1" }, timeout: "90s" },
];

export function randomHooks({ random }: World): object[] {
  return random.chance(0.5) ? HOOKS : HOOKS.filter(() => random.chance(0.6));
}

export function scheduleHookFaults(world: World): void {
  const { random, clusters, faults } = world;
  world.hookFaultRate = random.pick([0, 0.05, 0.2, 0.6]);
  world.cleanups.push(() => {
    world.hookFaultRate = 0;
  });
  for (const cluster of clusters.filter(() => random.chance(0.2))) {
    const script = cluster.script({
      step: "hook",
      times: random.pick([1, 2, 6]),
      ...random.pick([{ exitCode: 1 }, { hold: true }]),
    });
    faults.record("hookJobFails", cluster.name);
    world.cleanups.push(script.remove);
  }
}

/** One pipeline's receiver and Alertmanager. */
export class HookServers {
  readonly #world: World;
  readonly #pipeline: string;
  readonly #alertmanager: AlertmanagerModel;

  constructor(world: World, pipeline: string) {
    this.#world = world;
    this.#pipeline = pipeline;
    this.#alertmanager = new AlertmanagerModel(() => world.timeline.now());
  }

  silences(): FinalState["silences"] {
    return this.#alertmanager
      .active()
      .map(({ matchers: [cluster, upgrade] }) => ({ cluster: cluster.value, upgrade: upgrade.value }));
  }

  /** Undefined for another host. */
  request(worker: Worker, url: URL, intended: WebRequest): Promise<WebAnswer | WebProblem> | undefined {
    if (url.host !== RECEIVER && url.host !== ALERTMANAGER) return undefined;
    const { timeline, sabotage } = this.#world;
    const request = sabotage.request?.(intended) ?? intended;
    const sentAt = timeline.now();
    return worker.call(async () => {
      // The real client has given up by then.
      if (timeline.now() - sentAt > (request.timeoutMs ?? 15 * SECOND)) {
        if (url.host === RECEIVER) this.#deliver(request, sentAt, false, false);
        return LOST;
      }
      const [refused, lost] = [this.#occurs("hookRefused", worker), this.#occurs("hookAnswerLost", worker)];
      if (url.host === RECEIVER) this.#deliver(request, sentAt, !refused, !refused && !lost);
      const plain = { status: refused ? 503 : 204, headers: {}, body: "" };
      const answer = url.host === RECEIVER || refused ? plain : this.#alertmanager.request(url, request);
      this.#world.trace?.detail(
        `${worker.name} ${request.method ?? "GET"} ${url} ${request.body ?? ""}: ${answer.status}`,
      );
      if (this.#world.random.chance(0.2) && this.#occurs("crashAfterHook", worker)) worker.die();
      return lost ? LOST : answer;
    });
  }

  #deliver({ body }: WebRequest, handledSince: number, accepted: boolean, answered: boolean): void {
    const { checker, timeline } = this.#world;
    checker.hookCalled({
      pipeline: this.#pipeline,
      handledSince,
      at: timeline.now(),
      accepted,
      answered,
      ...JSON.parse(body),
    });
  }

  #occurs(name: string, worker: Worker): boolean {
    const { random, faults, hookFaultRate } = this.#world;
    const occurs = hookFaultRate > 0 && random.chance(hookFaultRate);
    if (occurs) faults.record(name, worker.name);
    return occurs;
  }
}
